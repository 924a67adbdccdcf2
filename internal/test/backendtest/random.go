package backendtest

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/tensor"
)

// random compares kernels that keep more values alive than there are registers with the reference device.
func (s suite) random() {
	for seed := range 6 {
		s.part(fmt.Sprint("seed", seed), func(s suite) {
			const items = 70
			b := s.builder()
			out, in := newTable(b, items), b.Buffer(true)
			g := generator{Builder: b, Rand: rand.New(rand.NewPCG(3, uint64(seed))), suite: s, input: in}
			var want []byte
			l := forItems(b, items, func(item *ir.Value) {
				g.item = item
				for range 16 + 16*seed {
					g.live = append(g.live, g.fresh(g.anyType()))
				}
				g.statements(120, 3)
				for i, v := range g.live {
					if v.Type.Elem.IsFloat() {
						v = b.Add(v, b.Float(v.Type, 0)) // Min and Max may give either zero.
					}
					offset := out.bytes
					out.add(fmt.Sprint("value ", i, ", ", v.Type), item, v, func(row int) uint64 { return word(want[offset:], sizeOf(v.Type), row) })
				}
			})
			checker := s
			checker.device = reference.New(s.caps)
			input := pattern(4 * (inputWords + slices.Max(s.Lanes)))
			want = checker.execute(l, make([]byte, out.bytes), input)[0]
			s.check(out, l, input)
		})
	}
}

const inputWords = 256

// generator writes random code whose results are exact on any device: its floats are whole numbers, so none is subnormal.
type generator struct {
	*ir.Builder
	*rand.Rand
	suite suite
	input *ir.Memory
	item  *ir.Value
	live  values
}

func pick[T any](g *generator, from []T) T { return from[g.IntN(len(from))] }

func (g *generator) anyType() ir.Type {
	return pick(g, g.suite.types()).WithLanes(pick(g, g.suite.Lanes))
}

func (g *generator) fresh(t ir.Type) *ir.Value {
	index := g.OpInt(ir.And, g.OpInt(ir.Add, g.item, g.IntN(inputWords)), inputWords-1)
	v := g.Load(at(g.input, ir.I32), t.Lanes, index, nil)
	if t.Elem == tensor.Bool {
		return g.OpInt(ir.Lt, v, 0)
	} else if t.Elem.IsFloat() {
		v = g.OpInt(ir.Shr, v, 26)
	}
	return g.Convert(v, t.Elem)
}

// existing returns a live value as type t, preferring one that has it already.
func (g *generator) existing(t ir.Type) *ir.Value {
	v := pick(g, g.live)
	for try := 0; try < 20 && v.Type != t; try++ {
		v = pick(g, g.live)
	}
	if v.Type.Lanes != t.Lanes {
		v = g.Splat(g.Extract(v, g.IntN(v.Type.Lanes)), t.Lanes)
	}
	return g.Convert(v, t.Elem)
}

// update returns a value that depends on x.
func (g *generator) update(x *ir.Value) *ir.Value {
	t := x.Type
	switch g.IntN(8) {
	case 0:
		other := g.anyType().WithLanes(t.Lanes)
		return g.Select(g.Op(ir.Ne, g.existing(other), g.existing(other)), x, g.fresh(t))
	case 1:
		return g.Select(g.existing(ir.Bool.WithLanes(t.Lanes)), x, g.existing(t))
	}
	ops := []ir.Op{ir.Add, ir.Sub, ir.Mul, ir.Xor, ir.Add, ir.Sub, ir.Xor, ir.Or, ir.Min, ir.Max, ir.Not, ir.Neg, ir.Abs, ir.Floor}
	if t.Elem.IsInteger() {
		ops = append(ops, ir.Div, ir.Rem, ir.MulHi, ir.Shl, ir.Shr, ir.PopCount)
	} else {
		ops = append(ops, ir.FMA, ir.FMA)
	}
	op := pick(g, slices.DeleteFunc(ops, func(op ir.Op) bool { return !op.Takes(t.Elem) }))
	args := values{x, g.existing(t), g.existing(t)}[:op.Arity()]
	g.Rand.Shuffle(len(args), func(i, j int) { args[i], args[j] = args[j], args[i] })
	if t.Elem.IsInteger() {
		return g.Add(g.Op(op, args...), g.existing(t)) // keeps the values from decaying to zero
	}
	return g.Op(op, args...)
}

func (g *generator) statements(count, depth int) {
	for range count {
		if depth > 0 && g.IntN(25) == 0 {
			g.nest(depth - 1)
			continue
		}
		i := g.IntN(len(g.live))
		g.live[i] = g.update(g.live[i])
	}
}

// nest writes a branch or loop that carries about half of the live values.
func (g *generator) nest(depth int) {
	outer, chosen := g.live, g.Perm(len(g.live))[:len(g.live)/2]
	gather := func() (carried values) {
		for _, i := range chosen {
			carried = append(carried, g.live[i])
		}
		return carried
	}
	scatter := func(carried values) {
		g.live = slices.Clone(outer)
		for k, i := range chosen {
			g.live[i] = carried[k]
		}
	}
	body := func(carried values) values {
		g.Pin()
		scatter(carried)
		g.statements(15, depth)
		return gather()
	}
	start, turns, one := gather(), g.OpInt(ir.And, g.existing(ir.I32), 3), g.Builder.Int(ir.I32, 1)
	switch g.IntN(3) {
	case 0:
		scatter(g.IfElse(g.OpInt(ir.Lt, turns, 2), func() values { return body(start) }, func() values { return body(start) }))
	case 1:
		scatter(g.For(g.Builder.Int(ir.I32, 0), turns, one, start, func(_ *ir.Value, carried values) values { return body(carried) }))
	default:
		scatter(g.While(append(start, turns), func(carried values) (*ir.Value, values) {
			left := carried[len(chosen)]
			return g.Op(ir.Lt, one, left), append(body(carried), g.Sub(left, one))
		}))
	}
}
