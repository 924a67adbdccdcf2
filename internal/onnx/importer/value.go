package importer

import (
	"encoding/binary"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// maxKnown is the most elements that the host computes for one tensor.
const maxKnown = 64

// value is a tensor or, with a zero Elem, a sequence. An absent optional is nil.
type value struct {
	node.Type
	name string

	// At most one of these is set, and then the host knows the elements.
	data     []byte       // a constant
	symbolic []*loop.Expr // computed from sizes

	step       *step // that computes it; nil for inputs and for the model's constants
	home       *region
	isInput    bool // of the model
	isSpectrum bool // of a real signal

	items  []*value // of a sequence
	ragged *ragged  // in their place, if the run computes how many there are
	prefix prefix   // of a cached tensor
}

func constant(name string, t tensor.DType, shape []int, data []byte) *value {
	if data == nil {
		data = []byte{}
	}
	return &value{Type: node.Type{Elem: t, Shape: sym.Consts(shape...)}, name: name, data: data}
}

// known returns the value with the given elements, each of the widened form of t.
func known(t tensor.DType, shape []int, elements ...*loop.Expr) *value {
	if slices.ContainsFunc(elements, func(e *loop.Expr) bool { return e.Kind != loop.Literal }) {
		return &value{Type: node.Type{Elem: t, Shape: sym.Consts(shape...)}, symbolic: elements}
	}
	var data []byte
	for _, e := range elements {
		data = binary.LittleEndian.AppendUint64(data, ir.Narrow(t, e.Bits))[:len(data)+t.Bytes(1)]
	}
	return constant("", t, shape, data)
}

func scalar(t tensor.DType, x float64) *value { return known(t, nil, loop.Float(t, x)) }

// numbers returns an int64 tensor of sizes.
func numbers(shape []int, sizes ...sym.Expr) *value {
	elements := make([]*loop.Expr, len(sizes))
	for i, size := range sizes {
		elements[i] = loop.Number(tensor.Int64, size)
	}
	return known(tensor.Int64, shape, elements...)
}

func isTensor(v *value) bool { return v != nil && v.Elem != 0 }

func allTensors(values []*value) bool {
	return !slices.ContainsFunc(values, func(v *value) bool { return !isTensor(v) })
}

func (v *value) rank() int { return len(v.Shape) }

func (v *value) count() sym.Expr { return sym.Product(v.Shape) }

func (v *value) isKnown() bool { return v.data != nil || v.symbolic != nil }

func (v *value) isSmall() bool {
	n, ok := v.count().Int()
	_, isFixed := sym.Ints(v.Shape)
	return ok && isFixed && n <= maxKnown && !loop.IsPacked(v.Elem)
}

// elements returns the elements of a value that the host knows.
func (v *value) elements() []*loop.Expr {
	if v.symbolic != nil {
		return v.symbolic
	}
	count, _ := v.count().Int()
	flat := loop.NewConstant(v.Elem, []int{count}, v.data)
	elements := make([]*loop.Expr, count)
	for i := range elements {
		elements[i] = flat.At(sym.Const(i))
	}
	return elements
}

// number returns the one element of a constant.
func (v *value) number() (float64, bool) {
	if v == nil || v.data == nil || !v.count().Is(1) {
		return 0, false
	}
	return floatOf(v.elements()[0]), true
}

func (v *value) is(x float64) bool {
	n, ok := v.number()
	return ok && n == x
}

func floatOf(literal *loop.Expr) float64 {
	return ir.FloatOf(tensor.Float64, literal.Convert(tensor.Float64).Bits)
}

// sizeOf returns an integer element as a size, if it is one.
func sizeOf(e *loop.Expr) (sym.Expr, bool) {
	switch {
	case !e.Type.IsInteger():
	case e.Kind == loop.Literal && (e.Type != tensor.Uint64 || e.Bits < 1<<63):
		return sym.Const(int(e.Convert(tensor.Int64).Bits)), true
	case e.Kind == loop.IndexValue:
		return e.Index[0], true
	}
	return sym.Expr{}, false
}

func ones(n int) []sym.Expr { return slices.Repeat(sym.Consts(1), n) }
