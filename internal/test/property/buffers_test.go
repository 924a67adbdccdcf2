package property

import (
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// withFewBuffers checks graphs on a reference device that refuses any kernel with more than limit buffers.
func withFewBuffers(t *testing.T, limit int, draw func(*rapid.T) *builder) {
	caps := reference.GPU()
	unlimited := exec.NewDevice(reference.New(caps))
	caps.MaxBuffers = limit
	limited := exec.NewDevice(reference.New(caps))
	rapid.Check(t, func(t *rapid.T) { draw(t).checkScheduled(limited, unlimited) })
	require.NoError(t, limited.Close())
	require.NoError(t, unlimited.Close())
}

func TestRandomGraphsKeepToALimitOnBuffers(t *testing.T) {
	withFewBuffers(t, 6, func(t *rapid.T) *builder { return randomGraph(t, true) })
}

func TestWideGraphsKeepToALimitOnBuffers(t *testing.T) {
	withFewBuffers(t, 8, wideGraph)
}

func TestWideExpressionsKeepToALimitOnBuffers(t *testing.T) {
	withFewBuffers(t, 8, wideFormula)
}

// wideGraph draws one that would bind many more than eight buffers if it were fused freely.
func wideGraph(t *rapid.T) *builder {
	b := newBuilder(t, true)
	rows := b.size(sym.Const(200))
	columns := sym.Const(pick(b, 1, 8, 17))
	b.values = append(b.values, b.source(pick(b, tensor.Float32, tensor.Float16), 1, rows, columns))
	for range 1 + b.below(2) {
		b.try(pick(b, wideJoin, wideSum, wideEpilogue, wideSiblings, wideOutputs), b.values[len(b.values)-1])
		b.try(steps[b.below(len(steps))], b.values[len(b.values)-1])
	}
	b.graph.AddOutputs(b.values[len(b.values)-1].Value)
	return b.watched()
}

func (b *builder) width() int { return 7 + b.below(24) }

func wideJoin(b *builder, x value) value {
	need(len(x.Shape) == 2)
	var more []value
	for range b.width() {
		more = append(more, b.source(x.Elem, x.bound, pick(b, sym.Const(1), sym.Const(3), x.Shape[0]), x.Shape[1]))
	}
	return b.move(op.Join{}, x, more...)
}

func wideSum(b *builder, x value) value {
	need(x.Elem.IsFloat())
	for range b.width() {
		x = b.apply(x.bound+0.125, op.Add{}, x, b.source(x.Elem, 0.125, x.Shape...))
	}
	return x
}

func wideEpilogue(b *builder, x value) value { return wideSum(b, b.layer(x)) }

func (b *builder) layer(x value) value {
	need(len(x.Shape) == 2 && x.Elem.IsFloat())
	depth, fixed := x.Shape[1].Int()
	need(fixed)
	return b.apply(x.bound, op.Gemm{}, x, b.constant(x.Elem, 1/b.spread(x.Shape[1]), depth, 4))
}

// wideSiblings makes layers whose weights are concatenated at initialisation.
func wideSiblings(b *builder, x value) value {
	y := b.layer(x)
	for range 5 {
		scores := b.apply(y.bound*x.bound*2, op.Gemm{TransB: true}, y, b.layer(x))
		y = b.apply(scores.bound*x.bound*b.spread(x.Shape[0]), op.Gemm{}, scores, b.layer(x))
	}
	return y
}

// wideOutputs makes outputs that share work, and so would be one kernel.
func wideOutputs(b *builder, x value) value {
	need(x.Elem.IsFloat())
	shared := b.apply(x.bound, op.Abs{}, x)
	var outputs []value
	for range 6 {
		outputs = append(outputs, b.apply(x.bound+1, op.Add{}, shared, b.source(x.Elem, 1, x.Shape...)))
	}
	for _, y := range outputs {
		b.graph.AddOutputs(y.Value)
	}
	return x
}

// wideFormula draws one operator that reads many tensors: by itself, as a product's operand, or in a scatter.
func wideFormula(t *rapid.T) *builder {
	b := newBuilder(t, true)
	length := b.size(sym.Const(*mostElements / 8))
	var inputs []value
	for range 24 {
		inputs = append(inputs, b.source(tensor.Int32, 1, length))
	}
	form := b.below(3)
	seed := uint64(b.below(1 << 20))
	rule := func(c *lower.Context) []*loop.Tensor {
		e := expressions{rand.New(rand.NewPCG(seed, 0)), c.Inputs, length} // A rule runs more than once.
		return []*loop.Tensor{e.tensor(form)}
	}
	b.graph.AddOutputs(b.apply(1, lower.Formula{Name: "Wide", Rule: rule}, inputs...).Value)
	return b.watched()
}

// expressions draws integer expressions over vectors of one length. Many of their
// reads are in range only under a condition, which the reference device checks.
type expressions struct {
	*rand.Rand
	vectors []*loop.Tensor
	length  sym.Expr
}

func (e expressions) tensor(form int) *loop.Tensor {
	const depth = 4
	shape := []sym.Expr{e.length}
	switch form {
	case 0:
		return loop.Map(tensor.Int32, shape, func(i []sym.Expr) *loop.Expr { return e.draw(depth, i[0]) })
	case 1:
		return loop.Contract(tensor.Int32, shape, shape, func(i, k []sym.Expr) (a, b *loop.Expr) {
			return e.draw(depth-2, i[0]).Add(e.draw(depth-2, k[0])), e.draw(depth-1, k[0])
		})
	}
	return loop.Updated(e.vectors[0], shape, nil, func(self *loop.Tensor, i, _ []sym.Expr) []loop.Write {
		when := e.draw(depth-2, i[0]).Lt(e.draw(depth-2, i[0]))
		return []loop.Write{{Index: i, Value: self.At(i...).Add(e.draw(depth-1, i[0])), When: when}}
	})
}

func (e expressions) draw(depth int, i sym.Expr) *loop.Expr {
	vector := e.vectors[e.IntN(len(e.vectors))]
	if depth == 0 {
		return vector.At(i)
	}
	x := e.draw(depth-1, i)
	switch e.IntN(5) {
	case 0: // A condition on the index.
		next := i.AddInt(1)
		return loop.If(loop.Below(next, e.length), e.draw(depth-1, next), x)
	case 1: // A condition on data, and a gather that needs it.
		inRange := x.Ge(x.Like(0)).And(x.Lt(loop.Number(x.Type, e.length)))
		return loop.If(inRange, e.draw(depth-1, loop.AsIndex(x, e.length)), e.draw(depth-1, i))
	case 2: // A sum whose length is data.
		count := loop.ClampedIndex(x, e.length)
		return loop.Sum([]sym.Expr{count}, func(r []sym.Expr) *loop.Expr {
			return e.draw(depth-1, r[0]).Add(vector.At(i))
		})
	}
	return x.Sub(e.draw(depth-1, i))
}
