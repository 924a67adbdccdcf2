package backendtest

import (
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

var laneWiseOps = []ir.Op{
	ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Rem, ir.MulHi, ir.Min, ir.Max, ir.Neg, ir.Abs, ir.FMA, ir.Sqrt, ir.Floor, ir.Ceil,
	ir.Trunc, ir.RoundEven, ir.And, ir.Or, ir.Xor, ir.Not, ir.Shl, ir.Shr, ir.PopCount, ir.LeadingZeros,
	ir.Eq, ir.Ne, ir.Lt, ir.Le, ir.ToHalf, ir.FromHalf, ir.Exp2Estimate, ir.RecipEstimate, ir.RsqrtEstimate,
}

func isEstimate(op ir.Op) bool {
	return op == ir.Exp2Estimate || op == ir.RecipEstimate || op == ir.RsqrtEstimate
}

// edges returns the values of a type at which targets tend to go wrong. The
// first few are also tried as constants, for which targets have special forms.
func edges(t tensor.DType) (values []uint64, constants int) {
	switch {
	case t == tensor.Bool:
		return []uint64{0, 1}, 2
	case t.IsFloat():
		for _, x := range []float64{
			0, -3, math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 0.49999997, 1.0 / 3,
			1 + 0x1p-11, 1 + 0x3p-11, 1 + 0x1p-24, 1 + 0x1p-52, 8388607.5, 0x1p52 - 0.5, 65504, 65520, 0x1p-24, 0x1p-25, 0x3p-25, 1e-7,
			0x1p31, -0x1p31, 0x1p31 - 128, 3e9, 0x1p32, 0x1p63, -0x1p63, 1.5e19, 0x1p64, math.MaxFloat32, -1e300, 0x1p-126, -1e-40, 5e-324,
		} {
			values = append(values, ir.FloatBits(t, x))
		}
		return values, 4
	}
	top := int64(1) << (t.Bits() - 1)
	for _, x := range []int64{
		0, -1, 7, 8, -6, top, 33, 0x1234567890ab, 1, 2, 3, 31, 32, 63, 64, 255, -7, top - 1, top + 1, top + 129, 1<<24 + 1, 1<<24 + 3,
		0x7c00, 0x83ff, 0x17e00, 1 << 31, 1<<32 - 1, 1<<53 + 1, 1<<60 + 1<<36 + 1, top + top>>24 + 1, -0x5a5a5a5a12345679,
	} {
		values = append(values, uint64(x)<<(64-t.Bits())>>(64-t.Bits()))
	}
	return values, 8
}

// crossed returns three operands whose first two pair every value with every other, in a whole number of vectors.
func crossed(values []uint64, lanes int) (operands [3][]uint64) {
	n := len(values)
	for i := range (n*n + lanes - 1) / lanes * lanes {
		operands[0] = append(operands[0], values[i%n])
		operands[1] = append(operands[1], values[i/n%n])
		operands[2] = append(operands[2], values[(i*5+i/n*3)%n])
	}
	return operands
}

// operand is a value with what it holds in each row.
type operand struct {
	*ir.Value
	rows []uint64
}

func loadOperands(b *ir.Builder, from *ir.Memory, t ir.Type, item *ir.Value, rows ...[]uint64) []operand {
	operands := make([]operand, len(rows))
	for i := range rows {
		access := ir.Access{Memory: from, Elem: t.Elem, Offset: i * len(rows[0])}
		operands[i] = operand{b.Load(access, t.Lanes, b.OpInt(ir.Mul, item, t.Lanes), nil), rows[i]}
	}
	return operands
}

func (s suite) laneWise() {
	for _, t := range s.types() {
		for _, lanes := range s.Lanes {
			s.part(t.WithLanes(lanes).String(), func(s suite) { s.laneWiseOf(t.WithLanes(lanes)) })
		}
	}
}

func (s suite) laneWiseOf(t ir.Type) {
	values, constants := edges(t.Elem)
	rows := crossed(values, t.Lanes)
	b := s.builder()
	out, in := newTable(b, len(rows[0])/t.Lanes), b.Buffer(true)
	l := forItems(b, out.items, func(item *ir.Value) {
		x := loadOperands(b, in, t, item, rows[:]...)
		try := func(name string, op ir.Op, result *ir.Value, args ...operand) {
			out.addChecked(name, item, result, s.laneWiseCheck(op, result.Type.Elem, args))
		}
		for _, op := range laneWiseOps {
			if !op.Takes(t.Elem) || isEstimate(op) && !s.caps.Estimates {
				continue
			}
			try(string(op), op, b.Op(op, []*ir.Value{x[0].Value, x[1].Value, x[2].Value}[:op.Arity()]...), x[:op.Arity()]...)
			if op.Arity() != 2 {
				continue
			}
			for i, bits := range values[:constants] {
				c := operand{b.Bits(t, bits), slices.Repeat([]uint64{bits}, len(rows[0]))}
				try(fmt.Sprint(op, " by the constant ", show(t.Elem, bits)), op, b.Op(op, x[0].Value, c.Value), x[0], c)
				if i == 1 {
					try(fmt.Sprint(op, " of the constant ", show(t.Elem, bits)), op, b.Op(op, c.Value, x[0].Value), c, x[0])
				}
			}
		}
		cond := b.Op(ir.Lt, b.OpInt(ir.And, b.Add(b.OpInt(ir.Mul, item, t.Lanes), b.Iota(ir.I32.WithLanes(t.Lanes))), 7), b.Int(ir.I32, 3))
		out.add("select", item, b.Select(cond, x[0].Value, x[1].Value), func(row int) uint64 { return rows[min(row&7/3, 1)][row] })
		if t.Elem == tensor.Float32 { // A driver may think that the two conversions cancel.
			out.add("round to half and back", item, b.Op(ir.FromHalf, b.Op(ir.ToHalf, x[0].Value)), func(row int) uint64 {
				return ir.Widen(tensor.Float16, ir.Narrow(tensor.Float16, rows[0][row]))
			})
		}
		for _, to := range s.types() {
			if to.Elem != t.Elem {
				try("convert to "+to.String(), ir.Convert, b.Convert(x[0].Value, to.Elem), x[0])
			}
			if to.Elem != t.Elem && sizeOf(to) == sizeOf(t) {
				try("bitcast to "+to.String(), ir.Bitcast, b.Bitcast(x[0].Value, to.Elem), x[0])
			}
		}
	})
	s.check(out, l, pack(sizeOf(t), slices.Concat(rows[:]...)))
}

func (s suite) laneWiseCheck(op ir.Op, to tensor.DType, args []operand) func(int, uint64) string {
	from := args[0].Type.Elem
	flushes := s.FlushesSubnormals || isEstimate(op)
	return func(row int, got uint64) string {
		var exact, flushed [3]uint64
		for i, arg := range args {
			exact[i], flushed[i] = arg.rows[row], flush(from, arg.rows[row])
		}
		if agrees(op, from, to, exact, got, flushes) || flushes && agrees(op, from, to, flushed, got, true) {
			return ""
		}
		want := show(to, ir.Eval(op, from, to, exact[0], exact[1], exact[2])) + " from"
		for i := range args {
			want += " " + show(from, exact[i])
		}
		return want
	}
}

func agrees(op ir.Op, from, to tensor.DType, x [3]uint64, got uint64, flushes bool) bool {
	want := ir.Eval(op, from, to, x[0], x[1], x[2])
	var allowed uint64
	switch {
	case flushes && flush(to, got) == flush(to, want):
		return true
	case isEstimate(op):
		allowed = 4
	case op == ir.ToHalf && isNaN(from, x[0]):
		return got < 1<<16 && got&0x7fff > 0x7c00
	case !from.IsFloat():
	case (op == ir.Min || op == ir.Max) && ir.FloatOf(from, x[0]) == ir.FloatOf(from, x[1]):
		return got == x[0] || got == x[1] || flushes && flush(to, got) == flush(to, x[0]) || flushes && flush(to, got) == flush(to, x[1])
	}
	return distance(to, got, want) <= allowed
}

func (s suite) vectors() {
	const items = 5
	for _, lanes := range s.Lanes {
		if lanes == 1 {
			continue
		}
		b := s.builder()
		out := newTable(b, items)
		var inputs [][]byte
		l := forItems(b, items, func(item *ir.Value) {
			for _, t := range s.types() {
				rows := make([]uint64, items*lanes)
				for i := range rows {
					rows[i] = ir.Eval(ir.Convert, tensor.Float64, t.Elem, math.Float64bits(float64(i*i%7)*1.37*float64(i/lanes-1)), 0, 0)
				}
				inputs = append(inputs, pack(sizeOf(t), rows))
				tryVectors(out, item, loadOperands(b, b.Buffer(true), t.WithLanes(lanes), item, rows)[0])
			}
		})
		s.check(out, l, inputs...)
	}
}

func tryVectors(out *table, item *ir.Value, x operand) {
	b, t, lanes := out.b, x.Type, x.Type.Lanes
	var reversed []*ir.Value
	for lane := range lanes {
		reversed = append(reversed, b.Extract(x.Value, lanes-1-lane))
	}
	out.add("extract and pack "+t.String(), item, b.Pack(reversed...), func(row int) uint64 { return x.rows[row+lanes-1-2*(row%lanes)] })
	out.add("splat "+t.String(), item, b.Splat(reversed[0], lanes), func(row int) uint64 { return x.rows[row/lanes*lanes+lanes-1] })
	for bit := 1; lanes%(2*bit) == 0 && b.Kernel.Model == ir.Range && t.Elem != tensor.Bool; bit *= 2 {
		out.add(fmt.Sprint("swap ", t, " by ", bit), item, b.SwapLanes(x.Value, bit), func(row int) uint64 { return x.rows[row^bit] })
	}
	if t.Elem.IsInteger() {
		out.addInt("iota "+t.String(), item, b.Iota(t), func(row int) int { return row % lanes })
	}
	for _, op := range []ir.Op{ir.Add, ir.Mul, ir.Min, ir.Max, ir.And, ir.Or} {
		if !op.Takes(t.Elem) {
			continue
		}
		out.add(fmt.Sprint("reduce ", t, " by ", op), item, b.ReduceLanes(op, x.Value), func(row int) uint64 {
			partial := slices.Clone(x.rows[row*lanes:][:lanes])
			for n := lanes / 2; n > 0; n /= 2 {
				for i := range n {
					partial[i] = ir.Eval(op, t.Elem, t.Elem, partial[i], partial[i+n], 0)
				}
			}
			return partial[0]
		})
	}
}

// maths checks that the target's instructions add up to the elementary functions. Package maths tests their accuracy.
func (s suite) maths() {
	lanes := slices.Max(s.Lanes)
	if s.caps.Model == ir.Threads {
		lanes = 1
	}
	for _, t := range s.types() {
		if !t.Elem.IsFloat() {
			continue
		}
		var values []uint64
		for _, x := range []float64{0, math.Copysign(0, -1), 1e-9, -0.3, 0.7, 1, -2, 3.3, -11.5, 25, 0x1p27, math.Inf(1), math.Inf(-1), math.NaN()} {
			values = append(values, ir.FloatBits(t.Elem, x))
		}
		rows := crossed(values, lanes)
		b := s.builder()
		out, in := newTable(b, len(rows[0])/lanes), b.Buffer(true)
		l := forItems(b, out.items, func(item *ir.Value) {
			x := loadOperands(b, in, t.WithLanes(lanes), item, rows[:2]...)
			for _, f := range []maths.Func{maths.Exp, maths.Log, maths.Sin, maths.Tanh, maths.Erf, maths.Sigmoid, maths.Rsqrt} {
				out.addChecked(fmt.Sprint(f, " ", t), item, maths.Call(b, f, x[0].Value), mathsCheck(f, x[:1]))
			}
			for _, f := range []maths.Func{maths.Pow, maths.Atan2, maths.FMod} {
				out.addChecked(fmt.Sprint(f, " ", t), item, maths.Call(b, f, x[0].Value, x[1].Value), mathsCheck(f, x))
			}
		})
		s.check(out, l, pack(sizeOf(t), slices.Concat(rows[:2]...)))
	}
}

func mathsCheck(f maths.Func, args []operand) func(int, uint64) string {
	t, allowed := args[0].Type.Elem, uint64(8)
	if f == maths.Pow && t == tensor.Float64 {
		allowed = 512 // math.Pow itself loses that much
	}
	return func(row int, got uint64) string {
		var x []float64
		for _, arg := range args {
			x = append(x, ir.FloatOf(t, arg.rows[row]))
		}
		want := ir.FloatBits(t, maths.Eval(f, x...))
		if distance(t, flush(t, got), flush(t, want)) <= allowed {
			return ""
		}
		return fmt.Sprint(show(t, want), " from ", x)
	}
}
