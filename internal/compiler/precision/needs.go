package precision

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

// need is how exact a value's readers need it. It passes back through element-wise work, as far as the nearest products.
type need uint8

const (
	anyPrecision  need = iota
	exactElements      // it is stored as float32
	exactOperands      // and if it is a product, so are its operands
)

// shallowestLayer is the least depth of a layer. Shallower products transform coordinates or colours,
// and are too short for a matrix instruction.
const shallowestLayer = 8

// findNeeds chooses the layers, from the outputs backwards.
func (p *pass) findNeeds() {
	for _, v := range slices.Backward(p.values) {
		v.isLayer = p.isLayer(v)
		passesNeed := v.Type.IsFloat() && operandsOf(v.Tensor) == nil
		for _, read := range v.reads {
			read.feedsLayer = read.feedsLayer || v.feedsLayer || v.isLayer
			if passesNeed {
				read.need = max(read.need, v.need)
			}
		}
		walker := loop.Walker{Visit: p.noteNeeds}
		for _, e := range v.exprs {
			walker.Expr(e)
		}
		if !v.isLayer {
			continue
		}
		for _, operand := range operandsOf(v.Tensor) {
			if read := p.readBy(*operand); read != nil {
				read.isOperand = true
			}
		}
	}
}

// noteNeeds passes what an operation needs on to the tensors that its arguments read.
func (p *pass) noteNeeds(e *loop.Expr) {
	needed := needOf(e)
	if needed == anyPrecision {
		return
	}
	e.Walk(func(part *loop.Expr) {
		if part.Kind == loop.Element && part.Type.IsFloat() {
			read := p.byTensor[part.Tensor]
			read.need = max(read.need, needed)
		}
	})
}

// needOf returns what an operation needs of its arguments, if a small error in them can make a large one in its result.
func needOf(e *loop.Expr) need {
	if len(e.Args) == 0 || !e.Args[0].Type.IsFloat() {
		return anyPrecision
	}
	switch e.Op {
	case ir.Convert:
		if e.Type.IsInteger() {
			return exactOperands
		}
	case ir.Floor, ir.Ceil, ir.Trunc, ir.RoundEven:
		return exactOperands
	case ir.Eq, ir.Ne: // as in finding where a maximum lies
		isTestOfOne := e.Args[0].Key() == e.Args[1].Key() || e.Args[1].Kind == loop.Literal
		if !isTestOfOne {
			return exactElements
		}
	}
	switch e.Func {
	case maths.Sin, maths.Cos, maths.Tan, maths.FMod:
		return exactElements
	}
	return anyPrecision
}

// readBy returns the value that an operand reads, or nil if the operand is computed.
func (p *pass) readBy(operand *loop.Expr) *value {
	element, _, isRead := operand.Read()
	if !isRead {
		return nil
	}
	return p.byTensor[element.Tensor]
}

// isLayer reports whether v is a product or an attention that can take 16-bit operands, and may gain by it.
func (p *pass) isLayer(v *value) bool {
	if v.need == exactOperands || v.isInStep || v.isConstant {
		return false
	}
	for _, operand := range operandsOf(v.Tensor) {
		read := p.readBy(*operand)
		isPlain := read != nil && read.Type == tensor.Float32 && !read.isSpectrum
		if !isPlain && !(*operand).Contains(loop.Quantised) {
			return false
		}
	}
	switch def := v.Def.(type) {
	case *loop.Product:
		isShallow := sym.AtMost(sym.Count(def.Depth), sym.Const(shallowestLayer-1))
		// Converting a matrix in each run takes longer than multiplying a vector by it.
		convertsMatrix := len(def.Rows) == 0 && p.isGiven(def.B) || len(def.Columns) == 0 && p.isGiven(def.A)
		return def.Operand == tensor.Float32 && !def.Exact && !isShallow && !convertsMatrix
	case *loop.Attention:
		// Likewise, each step of decoding would convert the whole cache.
		convertsCache := p.isCache(def.K) || def.Query.Size.Is(1) && p.isGiven(def.K)
		return def.Operand == tensor.Float32 && !convertsCache
	case *loop.Backward:
		return def.Attention.Operand == tensor.Float32
	}
	return false
}

// isGiven reports whether an operand reads memory that the caller gives in each run.
func (p *pass) isGiven(operand *loop.Expr) bool {
	read := p.readBy(operand)
	if read == nil {
		return false
	}
	input, isInput := read.Def.(*loop.Input)
	return isInput && !input.Fixed
}

// isCache reports whether keys outlive the run, in their declared type.
func (p *pass) isCache(keys *loop.Expr) bool {
	read := p.readBy(keys)
	if read == nil {
		return false
	}
	_, isUpdated := read.Def.(*loop.Update)
	return isUpdated || read.isOutput
}
