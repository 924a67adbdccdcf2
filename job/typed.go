package job

import (
	"context"
	"reflect"
	"unsafe"

	"github.com/weft/weft/internal/userkernel"
)

// TransientOf is [Graph.Transient] for count elements of a type that is made of numbers, arrays and structs.
// [Graph.Func] then gives the buffer only as a []T.
func TransientOf[T any](g *Graph, name string, count int) *Buffer {
	element := reflect.TypeFor[T]()
	if !isElement(element) {
		g.fail("the buffer %q holds %v; its elements must be made of numbers, arrays and structs", name, element)
	} else if most := maxTransientBytes / int(element.Size()); count < 0 || count > most {
		g.fail("the buffer %q has %d elements; it must have from 0 to %d", name, count, most)
	}
	b := g.Transient(name, count*int(element.Size()))
	b.element = element
	return b
}

func isElement(t reflect.Type) bool { return userkernel.IsPlain(t) && t.Size() > 0 }

// Func is [Graph.Host] with typed slices. run takes a context.Context and then a slice for each use, and returns an error:
//
//	g.Func("total", func(_ context.Context, values []float32, sum []float64) error { … }, values.Read(), sum.Create())
func (g *Graph) Func(name string, run any, uses ...Use) *Job {
	f := reflect.ValueOf(run)
	if f.Kind() != reflect.Func || f.IsNil() || !takesUses(f.Type(), len(uses)) {
		g.fail("job %q: its function is a %T; it must take a context.Context and %d slices of numbers, arrays or structs, "+
			"and return an error", name, run, len(uses))
		return g.Host(name, nil, uses...)
	}
	for i, u := range uses {
		switch element := f.Type().In(1 + i).Elem(); {
		case u.buffer == nil: // Host reports it.
		case u.buffer.element != nil && u.buffer.element != element:
			g.fail("job %q: it takes %q as []%v, and that holds %v", name, u.buffer.name, element, u.buffer.element)
		case u.buffer.size%int(element.Size()) != 0:
			g.fail("job %q: it takes %q as []%v, and that has %d bytes", name, u.buffer.name, element, u.buffer.size)
		}
	}
	return g.Host(name, func(ctx context.Context, data [][]byte) error {
		arguments := []reflect.Value{reflect.ValueOf(ctx)}
		for i, bytes := range data {
			element := f.Type().In(1 + i).Elem()
			start := unsafe.Pointer(unsafe.SliceData(bytes))
			arguments = append(arguments, reflect.SliceAt(element, start, len(bytes)/int(element.Size())))
		}
		err, _ := f.Call(arguments)[0].Interface().(error)
		return err
	}, uses...)
}

func takesUses(f reflect.Type, uses int) bool {
	if f.NumIn() != 1+uses || f.In(0) != reflect.TypeFor[context.Context]() || f.IsVariadic() {
		return false
	}
	for i := range uses {
		if slice := f.In(1 + i); slice.Kind() != reflect.Slice || !isElement(slice.Elem()) {
			return false
		}
	}
	return f.NumOut() == 1 && f.Out(0) == reflect.TypeFor[error]()
}
