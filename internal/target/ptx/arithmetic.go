package ptx

import (
	"strconv"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

func (w *writer) laneWise(in *ir.Instr) {
	result, last := in.Results[0], in.Args[len(in.Args)-1]
	lanes := make([]string, result.Type.Lanes)
	done := map[[3]string]string{} // Lanes with the same operands share a result.
	for i := range lanes {
		var x [3]string
		for a, v := range in.Args {
			x[a] = w.lane(v, i)
		}
		if lanes[i] = done[x]; lanes[i] != "" {
			continue
		}
		switch t := last.Type.Elem; {
		case in.Op == ir.Bitcast:
			lanes[i] = x[0]
		case in.Op == ir.Convert:
			lanes[i] = w.convert(t, result.Type.Elem, x[0])
		case (in.Op == ir.Div || in.Op == ir.Rem) && t.IsInteger():
			lanes[i] = w.divide(in.Op, last, x[0], x[1])
		case in.Op == ir.Or && t == tensor.Uint32 && masksThenSets(in):
			const andThenOr = "0xEA" // the truth table
			masked := in.Args[0].Def.Args
			lanes[i] = w.compute(bits32, "lop3.b32", w.lane(masked[0], i), w.lane(masked[1], i), x[1], andThenOr)
		default:
			lanes[i] = w.arithmetic(in.Op, t, x[:len(in.Args)]...)
		}
		if w.arch >= Hopper && in.FeedsFaultyExtreme() {
			lanes[i] = w.hide(lanes[i])
		}
		done[x] = lanes[i]
	}
	w.values[result.ID] = lanes
}

// masksThenSets reports whether an Or is x&mask | bits for two constants, of which ptxas would make two instructions.
func masksThenSets(or *ir.Instr) bool {
	and := or.Args[0]
	return and.Is(ir.And) && and.Def.Args[1].Is(ir.Const) && or.Args[1].Is(ir.Const)
}

// hide returns a word that ptxas cannot trace: it does not know that a count of groups is below 2³¹.
func (w *writer) hide(x string) string {
	return w.compute(bits32, "xor.b32", x, w.compute(bits32, "shr.u32", w.compute(bits32, "mov.u32", "%nctaid.x"), "31"))
}

// The instructions that need only a type. A stated rounding keeps ptxas from contracting.
var (
	floatInstructions = map[ir.Op]string{
		ir.Add: "add.rn.", ir.Sub: "sub.rn.", ir.Mul: "mul.rn.", ir.Div: "div.rn.", ir.FMA: "fma.rn.",
		ir.Neg: "neg.", ir.Abs: "abs.", ir.Sqrt: "sqrt.rn.",
		ir.Exp2Estimate: "ex2.approx.ftz.", ir.RecipEstimate: "rcp.approx.ftz.", ir.RsqrtEstimate: "rsqrt.approx.ftz.",
	}
	integerInstructions = map[ir.Op]string{
		ir.Add: "add.", ir.Sub: "sub.", ir.Mul: "mul.lo.", ir.MulHi: "mul.hi.", ir.Min: "min.", ir.Max: "max.",
	}
	roundings = map[ir.Op]string{ir.Floor: "cvt.rmi.", ir.Ceil: "cvt.rpi.", ir.Trunc: "cvt.rzi.", ir.RoundEven: "cvt.rni."}
)

// arithmetic computes one lane from operands of type t.
func (w *writer) arithmetic(op ir.Op, t tensor.DType, x ...string) string {
	switch {
	case op == ir.Select:
		return w.choose(t, x[0], x[1], x[2])
	case op.IsComparison():
		return w.compare(op, t, x[0], x[1])
	case op == ir.And || op == ir.Or || op == ir.Xor || op == ir.Not:
		return w.compute(classOf(t), string(op)+"."+bitsOf(t), x...)
	case op == ir.ToHalf:
		return w.compute(bits32, "cvt.u32.u16", w.compute(bits16, "cvt.rn.f16.f32", x[0]))
	case op == ir.FromHalf:
		return w.compute(bits32, "cvt.f32.f16", w.compute(bits16, "cvt.u16.u32", x[0]))
	case t.IsFloat():
		return w.float(op, t, x)
	}
	return w.integer(op, t, x)
}

func (w *writer) choose(t tensor.DType, condition, x, y string) string {
	if t != tensor.Bool {
		return w.compute(classOf(t), "selp."+bitsOf(t), x, y, condition)
	}
	differ := w.compute(predicate, "xor.pred", x, y)
	return w.compute(predicate, "xor.pred", y, w.compute(predicate, "and.pred", differ, condition))
}

func (w *writer) compare(op ir.Op, t tensor.DType, x, y string) string {
	switch {
	case t == tensor.Bool && op == ir.Eq:
		return w.compute(predicate, "not.pred", w.compare(ir.Ne, t, x, y))
	case t == tensor.Bool:
		return w.compute(predicate, "xor.pred", x, y)
	case t.IsFloat() && op == ir.Ne:
		op = "neu"
	}
	return w.compute(predicate, "setp."+string(op)+"."+typeOf(t), x, y)
}

func (w *writer) float(op ir.Op, t tensor.DType, x []string) string {
	c, name := classOf(t), typeOf(t)
	switch {
	case floatInstructions[op] != "":
		return w.compute(c, floatInstructions[op]+name, x...)
	case roundings[op] != "":
		return w.compute(c, roundings[op]+name+"."+name, x...)
	case op != ir.Min && op != ir.Max:
		w.fail("%s does not take %v", op, t)
		return ""
	case t == tensor.Float32 && w.arch >= Ampere:
		return w.compute(c, string(op)+".NaN.f32", x...)
	}
	unordered := w.compute(predicate, "setp.nan."+name, x...)
	return w.choose(t, unordered, w.constant(t, 1<<(t.Bits()-1)-1), w.compute(c, string(op)+"."+name, x...))
}

func (w *writer) integer(op ir.Op, t tensor.DType, x []string) string {
	c, width := classOf(t), strconv.Itoa(t.Bits())
	switch op {
	case ir.Neg:
		return w.compute(c, "neg.s"+width, x...)
	case ir.Abs:
		if !t.IsSigned() {
			return x[0]
		}
		// ptxas takes the result of abs to be positive, which that of the least integer is not.
		sign := w.compute(c, "shr.s"+width, x[0], strconv.Itoa(t.Bits()-1))
		return w.compute(c, "sub.s"+width, w.compute(c, "xor.b"+width, x[0], sign), sign)
	case ir.Shl, ir.Shr:
		count := w.compute(bits32, "and.b32", w.convert(t, tensor.Uint32, x[1]), strconv.Itoa(t.Bits()-1))
		if op == ir.Shl {
			return w.compute(c, "shl.b"+width, x[0], count)
		}
		return w.compute(c, "shr."+typeOf(t), x[0], count)
	case ir.PopCount:
		return w.convert(tensor.Uint32, t, w.compute(bits32, "popc.b"+width, x...))
	case ir.LeadingZeros:
		return w.convert(tensor.Uint32, t, w.compute(bits32, "clz.b"+width, x...))
	}
	if integerInstructions[op] == "" {
		w.fail("%s does not take %v", op, t)
	}
	return w.compute(c, integerInstructions[op]+typeOf(t), x...)
}

// divide defines the quotients that the hardware leaves open: by 0, and of the least integer by -1.
func (w *writer) divide(op ir.Op, divisor *ir.Value, x, y string) string {
	t := divisor.Type.Elem
	result := w.compute(classOf(t), string(op)+"."+typeOf(t), x, y)
	if bits, ok := divisor.Constant(); ok && ir.IntOf(t, bits) > 0 {
		return result
	}
	if t.IsSigned() {
		byMinusOne := "0"
		if op == ir.Div {
			byMinusOne = w.integer(ir.Neg, t, []string{x})
		}
		result = w.choose(t, w.compare(ir.Eq, t, y, "-1"), byMinusOne, result)
	}
	return w.choose(t, w.compare(ir.Eq, t, y, "0"), "0", result)
}

func (w *writer) convert(from, to tensor.DType, x string) string {
	types := typeOf(to) + "." + typeOf(from)
	switch {
	case from == to, from.IsInteger() && to.IsInteger() && from.Bits() == to.Bits():
		return x
	case to == tensor.Bool:
		return w.compare(ir.Ne, from, x, w.constant(from, 0))
	case from == tensor.Bool:
		return w.choose(to, x, w.constant(to, ir.Eval(ir.Convert, from, to, 1, 0, 0)), "0")
	case from.IsFloat() && to.IsInteger():
		result := w.compute(classOf(to), "cvt.rzi."+types, x)
		if from.Bits() == 32 && to.Bits() == 32 {
			return result
		}
		return w.choose(to, w.compare(ir.Ne, from, x, x), "0", result) // The wide forms turn NaN into the top bit.
	case to.IsFloat() && from != tensor.Float32:
		return w.compute(classOf(to), "cvt.rn."+types, x)
	}
	return w.compute(classOf(to), "cvt."+types, x)
}
