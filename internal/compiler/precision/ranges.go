package precision

import (
	"encoding/binary"
	"math"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

// span says how large a value can be. Most operations give the greatest span of their arguments.
type span uint8

const (
	unexamined span = iota // a constant that has not been searched yet
	parameter              // a constant of moderate size, such as a bias
	activation             // about as large as a layer's operands and results
	unbounded
)

// mildestMask is the magnitude from which a number is taken for a mask: BERT adds -10000 to hidden scores.
const mildestMask = 10000

// spanOf returns the span of v, given those of all that it reads.
func (p *pass) spanOf(v *value) span {
	if v.isLayer {
		return activation
	}
	switch def := v.Def.(type) {
	case *loop.Constant:
		return unexamined
	case *loop.Part:
		return p.byTensor[def.Of].span
	case *loop.Input:
		if def.Fixed {
			return parameter
		}
		if def.Parameter && p.narrow == tensor.BFloat16 { // Its range cannot be known, and with bfloat16 need not be.
			return unexamined
		}
	case *loop.Mapping:
		if v.isConstant && v.isOperand {
			return parameter
		}
		spans := map[sym.Key]span{}
		def.Body.Walk(func(e *loop.Expr) { spans[e.Key()] = p.spanOfPart(e, spans) })
		return spans[def.Body.Key()]
	}
	return unbounded
}

// isStatistic holds only in a training step in bfloat16. That type has float32's range, so a normalised
// activation fits whatever the statistics are, and the backward pass keeps every one.
func (p *pass) isStatistic(v *value) bool {
	def, isMapping := v.Def.(*loop.Mapping)
	if !p.trains || p.narrow != tensor.BFloat16 || !isMapping {
		return false
	}
	isSum := def.Body.Kind == loop.Fold && def.Body.Op == ir.Add
	found := false
	for _, read := range v.reads {
		switch {
		case read.isStatistic || isSum && read.span == activation && isFarSmaller(v.Tensor, read.Tensor):
			found = true
		case read.span == activation || read.span == unbounded:
			return false
		}
	}
	return found
}

// isFarSmaller tells a normalisation's sums from those of a depthwise convolution or a pooling.
func isFarSmaller(x, y *loop.Tensor) bool {
	const assumedSize, ratio = 64, 16
	count := func(t *loop.Tensor) int { return t.Count().Eval(func(*sym.Var) int { return assumedSize }) }
	return count(x) <= count(y)/ratio
}

// spanOfPart returns the span of e, given those of its arguments.
func (p *pass) spanOfPart(e *loop.Expr, spans map[sym.Key]span) span {
	if e.Type == tensor.Bool {
		return parameter
	}
	if e.Type != tensor.Float32 {
		return unbounded
	}
	widest := parameter
	for _, arg := range e.Args {
		widest = max(widest, spans[arg.Key()])
	}
	switch {
	case e.Kind == loop.Literal:
		return spanOfNumber(ir.FloatOf(e.Type, e.Bits))
	case e.Kind == loop.Element:
		return p.spanOfElement(e)
	case e.Kind == loop.IndexValue:
		return unbounded
	case e.Func == maths.Sigmoid || e.Func == maths.Tanh || e.Func == maths.Erf:
		return min(widest, activation)
	case widest == activation && amplifies(e, spans):
		return unbounded
	}
	return widest
}

// amplifies reports whether an operation on activations can give far more than they are.
func amplifies(e *loop.Expr, spans map[sym.Key]span) bool {
	switch {
	case e.Kind == loop.Function:
		return true
	case e.Kind == loop.Fold:
		term := e.Args[0]
		isDepthwiseLayer := e.Op == ir.Add && term.Op == ir.Mul && spans[term.Args[1].Key()] == parameter
		return e.Op != ir.Max && e.Op != ir.Min && !isDepthwiseLayer
	case e.Op == ir.Mul:
		return e.Args[0].Key() == e.Args[1].Key()
	case e.Op == ir.Div:
		return spans[e.Args[1].Key()] != parameter
	}
	return false
}

func spanOfNumber(x float64) span {
	if math.Abs(x) >= mildestMask && !math.IsInf(x, 0) { // Every float type holds the infinities.
		return unbounded
	}
	return parameter
}

// spanOfElement searches a constant when it is first read. Tables that are only looked up in are not searched.
func (p *pass) spanOfElement(e *loop.Expr) span {
	v := p.byTensor[e.Tensor]
	if v.isStatistic {
		return parameter
	}
	if v.span != unexamined {
		return v.span
	}
	if v.Type != tensor.Float32 || loop.IsComputed(sym.Dot(e.Index, v.Strides)) {
		return unbounded
	}
	constant, isConstant := v.Def.(*loop.Constant)
	if !isConstant {
		return parameter
	}
	v.span = parameter
	for data := constant.Data; len(data) >= 4 && v.span == parameter; data = data[4:] {
		number := math.Float32frombits(binary.LittleEndian.Uint32(data))
		v.span = spanOfNumber(float64(number))
	}
	return v.span
}
