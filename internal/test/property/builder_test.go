package property

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

var (
	mostElements = flag.Int("elements", 1500, "the most elements of a tensor in a random graph")
	patience     = flag.Duration("patience", 2*time.Minute, "how long one graph may take")
)

// value is a tensor of a random graph, with what is known of its numbers.
type value struct {
	*node.Value
	// bound is roughly the greatest magnitude of a float. It is kept small, so that one tolerance fits all.
	bound float64
	// exact says that no rounding went into it, so operators that jump may read it.
	exact bool
}

const largestBound = 8

// builder grows a random graph.
type builder struct {
	t        *rapid.T
	graph    node.Graph
	values   []value
	bounds   map[*node.Value]float64 // of the inputs
	runs     []sym.Values            // the symbolic sizes of each run
	symbolic bool
	random   *rand.Rand // for elements, which are too many to shrink
	coarsest tensor.DType
}

// below draws evenly, from bits. rapid's integers favour small values, which would leave few graphs large.
func (b *builder) below(n int) (choice int) {
	for range bits.Len(uint(n-1)) + 2 {
		if choice *= 2; rapid.Bool().Draw(b.t, "bit") {
			choice++
		}
	}
	return choice * n >> (bits.Len(uint(n-1)) + 2)
}

func (b *builder) oneIn(n int) bool     { return b.below(n) == n-1 }
func pick[T any](b *builder, of ...T) T { return of[b.below(len(of))] }

// numbers draws a number from low to high for each of n axes.
func (b *builder) numbers(n, low, high int) []int {
	return rapid.SliceOfN(rapid.IntRange(low, high), n, n).Draw(b.t, "numbers")
}

// largest returns the greatest value that a size has in any run.
func (b *builder) largest(size sym.Expr) (n int) {
	for _, sizes := range b.runs {
		n = max(n, sizes.Of(size))
	}
	return n
}

// length draws a size up to limit, favouring those at and next to the widths of vectors and tiles.
func (b *builder) length(limit int) int {
	sizes := []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 64, 65, 96, 127, 128, 130, 256, 300, 1024, 1100}
	fitting, _ := slices.BinarySearch(sizes, max(limit, 1)+1)
	return sizes[b.below(fitting)]
}

// size draws a size that keeps a tensor with the other sizes small enough. It may be symbolic.
func (b *builder) size(others ...sym.Expr) sym.Expr {
	limit := *mostElements / max(b.largest(sym.Product(others)), 1)
	if !b.symbolic || !b.oneIn(3) {
		return sym.Const(b.length(limit))
	}
	v := sym.NewSize(fmt.Sprint("n", len(b.runs[0])))
	for _, sizes := range b.runs {
		sizes[v] = b.length(limit)
	}
	if b.oneIn(16) {
		b.runs[1][v] = 0
	}
	b.graph.AddInput(v.Name, node.Type{Elem: tensor.Uint8, Shape: []sym.Expr{v.Expr()}}) // It tells each run the size.
	return v.Expr()
}

func (b *builder) shape(rank int) []sym.Expr {
	shape := []sym.Expr{}
	for left := rank - 1; left >= 0; left-- {
		shape = slices.Insert(shape, b.below(len(shape)+1), b.size(append(slices.Clone(shape), sym.Const(1<<(2*left)))...))
	}
	return shape
}

// elements returns random eighths of bound, or small integers.
func (b *builder) elements(t tensor.DType, bound float64, sizes ...int) *tensor.Tensor {
	count := 1
	for _, size := range sizes {
		count *= size
	}
	numbers := make([]float64, count)
	for i := range numbers {
		switch n := float64(b.random.IntN(16)); {
		case t == tensor.Bool:
			numbers[i] = math.Mod(n, 2)
		case t.IsFloat():
			numbers[i] = (n - 8) / 8 * bound
		case t.IsSigned():
			numbers[i] = n - 8
		default:
			numbers[i] = n
		}
	}
	x, err := tensor.FromSlice(numbers, sizes...)
	if err == nil {
		x, err = x.Convert(t)
	}
	b.check(err)
	return x
}

func (b *builder) check(err error) {
	if err != nil {
		b.t.Fatalf("%v\n%v", err, b)
	}
}

// source adds an input or a constant, with floats up to about bound.
func (b *builder) source(t tensor.DType, bound float64, shape ...sym.Expr) value {
	if b.largest(sym.Product(shape)) > 8**mostElements {
		panic(unsuitable{})
	}
	if sizes, fixed := sym.Ints(shape); fixed && len(b.values) > 0 && b.oneIn(2) {
		return b.constant(t, bound, sizes...)
	}
	in := b.graph.AddInput(b.newName(), node.Type{Elem: t, Shape: append([]sym.Expr{}, shape...)})
	b.bounds[in.Value] = nearestPower(bound)
	return value{in.Value, b.bounds[in.Value], true}
}

func (b *builder) constant(t tensor.DType, bound float64, sizes ...int) value {
	bound = nearestPower(bound)
	return value{b.graph.AddConstant(b.newName(), t, sizes, b.elements(t, bound, sizes...).Bytes()), bound, true}
}

func nearestPower(x float64) float64 { return math.Exp2(math.Round(math.Log2(x))) }

func (b *builder) newName() string { return fmt.Sprint("x", len(b.graph.Inputs)+len(b.graph.Nodes)) }

// partner returns a tensor that broadcasts to x: an earlier one if it can, for graphs that fork and join.
func (b *builder) partner(x value) value {
	fitting := slices.DeleteFunc(slices.Clone(b.values), func(y value) bool {
		return y.Elem != x.Elem || len(y.Shape) != len(x.Shape) ||
			!slices.EqualFunc(y.Shape, x.Shape, func(a, b sym.Expr) bool { return a.Is(1) || a.Equal(b) })
	})
	if len(fitting) > 0 && b.oneIn(2) {
		return pick(b, fitting...)
	}
	shape := slices.Clone(x.Shape[b.below(len(x.Shape)+1):])
	for axis := range shape {
		if b.oneIn(3) {
			shape[axis] = sym.Const(1)
		}
	}
	return b.source(x.Elem, 1, shape...)
}

// optional returns what make does, or an absent operand.
func (b *builder) optional(make func() value) value {
	if b.oneIn(2) {
		return make()
	}
	return value{}
}

// unsuitable unwinds a step that cannot be taken from its operand.
type unsuitable struct{}

func need(ok bool) {
	if !ok {
		panic(unsuitable{})
	}
}

// add applies an operator whose result is rounded, if it is a float.
func (b *builder) add(bound float64, operator any, declared node.Type, inputs ...value) value {
	n := &node.Node{Op: operator, Name: fmt.Sprint("y", len(b.graph.Nodes)), Declared: []node.Type{declared}}
	for _, x := range inputs {
		n.Inputs = append(n.Inputs, x.Value)
	}
	results, err := lower.Add(&b.graph, n)
	_, symbolic := errors.AsType[*lower.SymbolicError](err)
	need(!symbolic && !errors.Is(err, fault.ErrInvalid))
	b.check(err)
	y := value{results[0], bound, !results[0].Elem.IsFloat()}
	need(b.largest(sym.Product(y.Shape)) <= 2**mostElements)
	if tolerances[y.Elem] > tolerances[b.coarsest] {
		b.coarsest = y.Elem
	}
	if y.Elem.IsFloat() && bound > largestBound {
		return b.apply(1, op.Identity{ScaleBias: &op.ScaleBias{Scale: 1 / bound}}, y)
	}
	return y
}

func (b *builder) apply(bound float64, operator any, inputs ...value) value {
	return b.add(bound, operator, node.Type{}, inputs...)
}

// move applies an operator that only picks among the elements of x.
func (b *builder) move(operator any, x value, more ...value) value {
	y := b.apply(x.bound, operator, append([]value{x}, more...)...)
	y.exact = x.exact
	return y
}

// try takes a step, or leaves the graph as it was.
func (b *builder) try(s step, x value) {
	nodes := len(b.graph.Nodes)
	defer func() {
		if cause := recover(); cause == (unsuitable{}) {
			b.graph.Nodes = b.graph.Nodes[:nodes]
		} else if cause != nil {
			panic(cause)
		}
	}()
	b.values = append(b.values, s(b, x))
}

func newBuilder(t *rapid.T, symbolic bool) *builder {
	return &builder{
		t: t, symbolic: symbolic, bounds: map[*node.Value]float64{}, runs: []sym.Values{{}, {}},
		coarsest: tensor.Float64, random: rand.New(rand.NewPCG(1, 2)),
	}
}

// randomGraph draws a chain of steps, most of which read the step before.
func randomGraph(t *rapid.T, symbolic bool) *builder {
	b := newBuilder(t, symbolic)
	b.values = append(b.values, b.source(pick(b, elementTypes...), 1, b.shape(pick(b, 2, 4, 3, 4, 3, 1, 5, 0))...))
	for range 1 + b.below(10) {
		x := b.values[len(b.values)-1]
		if b.oneIn(6) {
			x = pick(b, b.values...)
		}
		b.try(steps[b.below(len(steps))], x)
	}
	b.graph.AddOutputs(b.values[len(b.values)-1].Value)
	for range b.below(3) {
		b.graph.AddOutputs(pick(b, b.values...).Value)
	}
	return b.watched()
}

// watched ends the tests if the graph takes too long. A hang cannot be shrunk, but it can be named.
func (b *builder) watched() *builder {
	listing := b.String()
	watchdog := time.AfterFunc(*patience, func() { panic("this graph hangs:\n" + listing) })
	b.t.Cleanup(func() { watchdog.Stop() })
	return b
}

// String lists the graph, for a failure's message.
func (b *builder) String() string {
	var text strings.Builder
	for _, in := range b.graph.Inputs {
		fmt.Fprintf(&text, "  input %s %v, strides %v, fixed %v", in.Name, in.Type, in.Strides, in.Fixed)
		if len(in.Shape) == 1 && in.Shape[0].Var() != nil {
			fmt.Fprintf(&text, ", of size %d and then %d", b.runs[0].Of(in.Shape[0]), b.runs[1].Of(in.Shape[0]))
		}
		text.WriteByte('\n')
	}
	for _, n := range b.graph.Nodes {
		fmt.Fprintf(&text, "  %s %v = %T", n.Name, n.Outputs[0].Type, n.Op)
		if _, constant := n.Op.(node.Constant); !constant {
			fmt.Fprintf(&text, "%+v", n.Op)
		}
		for _, x := range n.Inputs {
			if x == nil {
				x = &node.Value{Name: "-"}
			}
			text.WriteString(" " + x.Name)
		}
		text.WriteByte('\n')
	}
	for _, out := range b.graph.Outputs {
		fmt.Fprintf(&text, "  output %s, strides %v", out.Name, out.Strides)
		if out.Replaces != nil {
			text.WriteString(", replaces " + out.Replaces.Name)
		}
		text.WriteByte('\n')
	}
	return text.String()
}
