// Package graph builds computations from expressions, and compiles them for a device.
//
//	g := graph.New(dev)
//	x := g.Input("x", tensor.Describe(tensor.Float32, tensor.Dynamic))
//	program, err := g.Compile(x.Mul(x).Offset(1).Sqrt())
//	results, err := program.Run(ctx, tensor.Vector[float32](1, 2, 3))
//
// Result shapes are inferred, and operands broadcast as they do in numpy. No
// building call returns an error: the graph keeps its first, with the operator,
// the shapes and the caller's file and line, and Compile returns it.
//
// A Graph is for one goroutine at a time. A [Program] is safe for concurrent use.
package graph

import (
	"fmt"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/precision"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/runtime/lifetime"
	"github.com/weft/weft/tensor"
)

// Graph hands out expressions and compiles them. It holds nothing on the device, and so needs no Close.
type Graph struct {
	device    *weft.Device
	nodes     node.Graph // all that was built; each compilation takes what its outputs need
	inputs    []*source
	sources   map[*node.Value]*source
	symbols   map[string]*sym.Var
	scopes    []string
	policy    tensor.Policy
	precision precision.Level
	err       error
	shared    *exec.Shared // by the programs compiled from it
}

// source is an input or a parameter.
type source struct {
	value  *node.Value
	desc   tensor.Desc
	tensor *tensor.Tensor // nil for an input
}

// New returns an empty graph for a device.
func New(device *weft.Device) *Graph {
	g := &Graph{shared: &exec.Shared{}, device: device, sources: map[*node.Value]*source{}, symbols: map[string]*sym.Var{}}
	if err := g.core().Object().Check(); err != nil {
		g.fail(err)
	}
	return g
}

func (g *Graph) core() *lifetime.Device { return (*lifetime.Device)(g.device) }

// Err returns the first error in building the graph, or nil.
func (g *Graph) Err() error { return g.err }

// Fail makes err the graph's error, unless it has one, and returns an expression that stands for no
// value. It lets a function that builds layers refuse its arguments as the graph's own methods do.
func (g *Graph) Fail(err error) Expr {
	if err == nil {
		return g.failf("Fail was given no error")
	}
	return g.fail(err)
}

// fail keeps err if it is the first, and returns an expression that stands for no value.
func (g *Graph) fail(err error) Expr {
	if g.err == nil {
		g.err = fmt.Errorf("%s: %w", caller(), err)
	}
	return Expr{graph: g}
}

func (g *Graph) failf(format string, args ...any) Expr {
	return g.fail(fault.Invalidf(format, args...))
}

// caller returns the file and line of the outermost call into this package, or into nn.
// Frames further in can mislead: an inlined closure takes its caller's name.
func caller() (place string) {
	own := reflect.TypeFor[Graph]().PkgPath()
	layers := path.Join(path.Dir(own), "nn")
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers)])
	for calledInside, more := false, true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); calledInside {
			place = fmt.Sprintf("%s:%d", frame.File, frame.Line)
		}
		calledInside = strings.HasPrefix(frame.Function, own+".") || strings.HasPrefix(frame.Function, layers+".")
	}
	return place
}

// Input adds an input. Programs take their inputs in the order of these calls.
//
// A Dynamic size takes its value from the tensor given at each run. Axes with
// the same symbol must then agree. A layout in desc, and Owned, bind only in
// [Graph.Operator] and [Expr.Reinterpret]: a program takes packed tensors.
func (g *Graph) Input(name string, desc tensor.Desc) Expr {
	if err := desc.Validate(); err != nil {
		return g.failf("input %q: %v", name, err)
	}
	shape := sym.Consts(desc.Sizes...)
	for axis, size := range desc.Sizes {
		symbol := desc.Symbol(axis)
		switch {
		case size != tensor.Dynamic:
		case symbol == "":
			shape[axis] = sym.NewSize(fmt.Sprintf("%s.%d", name, axis)).Expr()
		case g.symbols[symbol] == nil:
			g.symbols[symbol] = sym.NewSize(symbol)
			fallthrough
		default:
			shape[axis] = g.symbols[symbol].Expr()
		}
	}
	x := g.addSource(name, node.Type{Elem: desc.Type, Shape: shape}, directml.CloneDesc(desc), nil)
	g.inputs = append(g.inputs, g.sources[x.value])
	return x
}

// InputCount returns how many inputs the graph has so far.
func (g *Graph) InputCount() int { return len(g.inputs) }

func (g *Graph) addSource(name string, t node.Type, desc tensor.Desc, x *tensor.Tensor) Expr {
	s := &source{g.nodes.AddInput(name, t).Value, desc, x}
	g.sources[s.value] = s
	return Expr{graph: g, value: s.value, layout: &s.desc}
}

// Parameter adds a tensor that stays on the device from run to run, and that
// [Expr.Assign] can update in place. x comes from [weft.Device.Upload] and stays
// the caller's, to read, to share with other graphs, and to close.
func (g *Graph) Parameter(name string, x *tensor.Tensor) Expr {
	if x == nil || !g.core().Holds(x) {
		return g.failf("parameter %q is not on the graph's device; Device.Upload puts it there", name)
	}
	for value, s := range g.sources {
		if s.tensor != nil && devicetensor.StorageOf(s.tensor) == devicetensor.StorageOf(x) {
			return g.failf("parameters %q and %q are one tensor; each needs its own, or else use the first expression again", value.Name, name)
		}
	}
	return g.addSource(name, directml.TypeOf(x.Desc()), x.Desc(), x)
}

// Constant adds a copy of a tensor. Whatever depends only on constants is computed once.
func (g *Graph) Constant(x *tensor.Tensor) Expr {
	host, err := x.Host()
	if err == nil {
		err = host.Desc().Validate()
	}
	if err != nil {
		return g.failf("constant: %v", err)
	}
	value := g.nodes.AddConstant(g.name(), host.DType(), host.Shape(), slices.Clone(host.Bytes()))
	return Expr{graph: g, value: value, layout: new(host.Desc())}
}

// Scope starts a name scope, which lasts until end is called. Operators are named
// after their scopes, as in "encoder/layer1", in errors and in profiles.
//
//	defer g.Scope("encoder")()
func (g *Graph) Scope(name string) (end func()) {
	outer := g.scopes
	g.scopes = append(slices.Clip(outer), name)
	return func() { g.scopes = outer }
}

func (g *Graph) name() string { return strings.Join(g.scopes, "/") }

// SetPrecision chooses the precision of float32 layers in the programs that [Graph.Compile] makes from
// now on. Inputs, parameters and outputs keep their types. For [Graph.Operator], see [weft.AllowHalfPrecision].
func (g *Graph) SetPrecision(p weft.Precision) {
	g.precision = precision.Level(p)
	if err := g.precision.Validate(); err != nil {
		g.fail(err)
	}
}

// SetPolicy chooses the layout of the expressions that are made from now on; nil
// means packed. A layout binds only where it can be seen: at the outputs of
// [Graph.Operator], and at [Expr.Reinterpret]. Elsewhere the compiler chooses.
func (g *Graph) SetPolicy(policy tensor.Policy) { g.policy = policy }
