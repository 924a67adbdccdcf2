// Package precision is automatic mixed precision, as one pass over the loops of a graph.
//
// A layer is a product or an attention of float32 operands. The pass gives layers 16-bit operands, and the
// same type to the activations that lie between layers. It changes no arithmetic: loops compute in float32
// whatever a tensor's type, and round only what reaches memory. All else stays float32, and two analyses say what that is:
//
//   - Backwards (needs.go), what must be exact: indices, sizes, coordinates and angles.
//   - Forwards (ranges.go), what may not fit: masks, positions, sums, squares and exponentials.
package precision

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/tensor"
)

// Level names a precision as users do. The empty one is Float32.
type Level string

// The levels.
const (
	Float32  Level = "float32"
	TF32     Level = "tf32"
	Float16  Level = "float16"
	BFloat16 Level = "bfloat16"
)

// Validate returns an error unless l is a level.
func (l Level) Validate() error {
	switch l {
	case "", Float32, TF32, Float16, BFloat16:
		return nil
	}
	return fault.Invalidf("the precision is %q; it must be float32, tf32, float16 or bfloat16", string(l))
}

var narrowTypes = map[Level]tensor.DType{Float16: tensor.Float16, BFloat16: tensor.BFloat16}

// pass is the state of one call of Reduce.
type pass struct {
	narrow   tensor.DType
	trains   bool     // some parameter is replaced
	values   []*value // each after those that it reads
	byTensor map[*loop.Tensor]*value
}

// Reduce changes, in place, the tensors that outputs are computed from. The outputs keep their types.
func Reduce(outputs []*loop.Tensor, level Level) {
	if level == "" || level == Float32 {
		return
	}
	p := &pass{narrow: narrowTypes[level], byTensor: map[*loop.Tensor]*value{}}
	for _, x := range outputs {
		out := p.visit(x)
		out.isOutput = true
		if source := x.Def.(*loop.Mapping).Body; source.Kind == loop.Element {
			p.byTensor[source.Tensor].isOutput = true
		}
	}
	p.findNeeds()
	if level == TF32 {
		p.allowTF32()
	} else {
		p.narrowLayers()
	}
}

// allowTF32 changes no type: it leaves the rounding to the schedule.
func (p *pass) allowTF32() {
	for _, v := range p.values {
		switch def := v.Def.(type) {
		case *loop.Product:
			def.AllowTF32 = v.isLayer
		case *loop.Attention:
			def.AllowTF32 = v.isLayer
		}
	}
}

// narrowLayers retypes the layers' operands and what lies between them, from the inputs forwards.
func (p *pass) narrowLayers() {
	for _, v := range p.values {
		if v.isLayer {
			p.narrowOperands(v)
		}
		v.span = p.spanOf(v)
		v.isStatistic = !v.isOperand && p.isStatistic(v)
		if v.isOperand && v.mayNarrow() {
			// The layer would round it anyway, so whatever follows may count on its range.
			v.span = max(min(v.span, activation), parameter)
		}
		if v.mayNarrow() && (v.isOperand || v.span == activation && v.feedsLayer) {
			p.retype(v.Tensor)
		}
	}
}

// mayNarrow reports whether all of v's readers can take it in 16 bits.
func (v *value) mayNarrow() bool {
	switch v.Def.(type) {
	case *loop.Mapping, *loop.Product, *loop.Attention, *loop.Part:
		return v.Type == tensor.Float32 && v.need == anyPrecision && !v.isOutput && !v.isInStep
	}
	return false
}

// retype gives x the narrow type. Its readers need no change, since elements are widened as they are read.
func (p *pass) retype(x *loop.Tensor) {
	if operandsOf(x) != nil { // A layer's sums stay float32.
		sums := loop.New(x.Type, x.Shape, x.Def)
		sums.Name = x.Name
		x.Def = loop.Copy(sums).Def
	}
	x.Type = p.narrow
}

// narrowOperands has a layer read 16-bit tensors.
func (p *pass) narrowOperands(layer *value) {
	for _, operand := range operandsOf(layer.Tensor) {
		element, _, isRead := (*operand).Read()
		if isRead && element.Tensor.Type != p.narrow {
			narrowed := p.narrowCopy(p.byTensor[element.Tensor])
			*operand = loop.Replacing(element, narrowed.At(element.Index...)).Expr(*operand)
		}
	}
	switch def := layer.Def.(type) {
	case *loop.Product:
		def.Operand = p.narrow
	case *loop.Attention:
		def.Operand = p.narrow
	case *loop.Backward:
		def.Attention.Operand = p.narrow
	}
}

// narrowCopy returns the 16-bit copy of a value that keeps its own type. That of a weight is made only once.
func (p *pass) narrowCopy(v *value) *loop.Tensor {
	if v.narrowed != nil {
		return v.narrowed
	}
	v.narrowed = loop.Copy(v.Tensor)
	v.narrowed.Type = p.narrow
	// A layer has chosen the layout of what it reads. That of weights is the schedule's to choose.
	_, isMapping := v.Def.(*loop.Mapping)
	if !v.isConstant && (isMapping || sym.EqualAll(v.Strides, sym.Strides(v.Shape))) {
		v.narrowed.Strides = v.Strides
	}
	return v.narrowed
}
