package directml

import (
	"reflect"

	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/op"
)

// Built is how package graph hands a whole graph to the explicit layer, as one operator.
type Built struct {
	op.Operator // nil; it lends the interface's unexported method
	// Add appends the graph's nodes to g, and returns its outputs.
	Add func(g *node.Graph, inputs []*node.Value) ([]*node.Value, error)
}

// CloneOperator returns an operator that shares no slice or pointer with o. It is
// read long after the call that takes it, and its caller may use those again.
func CloneOperator(o op.Operator) op.Operator {
	unshare(reflect.ValueOf(&o).Elem())
	return o
}

func unshare(v reflect.Value) {
	switch kind := v.Kind(); {
	case !v.CanSet() || v.IsZero():
	case kind == reflect.Struct:
		for i := range v.NumField() {
			unshare(v.Field(i))
		}
	case kind == reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		for i := range v.Len() {
			unshare(v.Index(i))
		}
	case kind == reflect.Pointer || kind == reflect.Interface:
		copied := reflect.New(v.Elem().Type())
		copied.Elem().Set(v.Elem())
		if unshare(copied.Elem()); kind == reflect.Interface {
			copied = copied.Elem()
		}
		v.Set(copied)
	}
}
