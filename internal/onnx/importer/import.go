// Package importer turns an ONNX model into a graph of operator nodes.
//
// Sizes stay symbolic, and arithmetic on shapes is done here, on the host.
// Where the graph's structure depends on a size or on a small input, the
// importer takes it from one run's inputs and notes what it assumed; the
// Result then says which other runs it serves.
package importer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/tensor"
)

var (
	// ErrUnsupported is wrapped by the refusal of a valid model.
	ErrUnsupported = backend.ErrUnsupported
	// ErrInput is wrapped by the refusal of a run's inputs.
	ErrInput = errors.New("wrong input")
	// ErrNeedsInputs says that the model cannot be imported without Options.Example.
	ErrNeedsInputs = errors.New("the model's structure depends on its inputs")
)

// Options say what is known of the inputs.
type Options struct {
	// Sizes fixes symbolic sizes by name, and MaxSizes bounds them.
	Sizes, MaxSizes map[string]int
	// Example, if not nil, holds the inputs of a run that the result must serve.
	Example map[string]*tensor.Tensor
	// Cached names inputs that grow in place, each with the output that is its next
	// value. The example needs only their types and shapes, in which a size may be OpenSize.
	Cached map[string]string
	// Findings are what earlier attempts at the example's run have found.
	Findings Findings
	// ForGPU chooses among forms that give the same values.
	ForGPU bool

	arguments map[string]node.Type // of Splice
}

// Import returns the model's graph. Its constants point into the model's files.
func Import(m *format.Model, o Options) (*Result, error) {
	if err := checkSupport(m); err != nil {
		return nil, err
	}
	if err := checkExpansion(m); err != nil {
		return nil, err
	}
	if err := checkOptions(m, o); err != nil {
		return nil, err
	}
	fixed := newRefinement()
	care := caution{general: o.Findings.general}
	for {
		b := newBuilder(m, o, fixed)
		b.caution = care
		more, err := b.attempt()
		switch {
		case errors.Is(err, fault.ErrInternal):
			return nil, err
		case err != nil && b.result.takesUsualCases && !b.speculated && !errors.Is(err, ErrUnsupported):
			care.general = true
			continue
		case o.Example == nil && (more != nil || err != nil && b.guessed):
			return nil, surveyed(m, o, ErrNeedsInputs)
		case o.Example == nil && errors.Is(err, ErrUnsupported) && !b.isPastLimits:
			return nil, surveyed(m, o, err)
		case err != nil && b.speculated: // The guess may be to blame.
			care.guessesNothing = true
			continue
		case err != nil && o.Example != nil && b.dependsOnExample():
			return nil, fmt.Errorf("%w (with inputs %s)", err, describeInputs(o))
		case err != nil:
			return nil, err
		case more == nil:
			return b.result, nil
		}
		fixed.add(*more)
	}
}

// A refinement names the sizes, and the inputs, to take from the example.
// Raised as a panic, it starts the import again with more of them.
type refinement struct {
	sizes, inputs map[string]bool
	found         map[string]int // the values of sizes that the example leaves open
}

// A failure is raised as a panic, and ends the import.
type failure struct{ error }

// builder is one attempt at an import.
type builder struct {
	model   *format.Model
	options Options
	fixed   refinement
	result  *Result
	names   map[*sym.Var]string // the inputs' symbolic sizes

	top         *region
	capacity    *sym.Var          // of the cached inputs' buffers
	pastLength  sym.Expr          // of the cached inputs
	open        map[*sym.Var]bool // sizes of cached inputs that the graph has yet to tell
	randomInput *value            // once a node has drawn from it

	knownRoots map[rootsKey]*value // of Fourier transforms

	caution
	asked      map[*format.Node]int // how many questions each node has asked
	told       map[sym.Key][]int    // the answers so far
	speculated bool                 // whether an answer is a guess
	survey     *survey              // nil in a real import

	current       *call // for messages
	guessed       bool  // whether a choice rests on the example or, without one, on typical inputs
	conversions   int
	rotationCount int  // in all the tables of Fourier transforms
	isPastLimits  bool // on the count and the nesting of nodes
	depth         int
}

func newBuilder(m *format.Model, o Options, fixed refinement) *builder {
	b := &builder{
		model: m, options: o, fixed: fixed, result: newResult(),
		names: map[*sym.Var]string{}, asked: map[*format.Node]int{}, told: map[sym.Key][]int{},
		knownRoots: map[rootsKey]*value{},
	}
	b.result.general = o.Findings.general
	return b
}

func (b *builder) dependsOnExample() bool {
	return b.guessed || len(b.fixed.sizes)+len(b.fixed.inputs) > 0
}

// edgeNode stands for the work on a model's inputs and outputs. It is the same in each import, as it may ask questions.
var edgeNode = &format.Node{Operator: "Cache", Name: "cache"}

func (b *builder) attempt() (more *refinement, err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case refinement:
			more = &cause
		case failure:
			err = cause.error
		default:
			err = fmt.Errorf("%s: %w", b.current, fault.Internal(cause))
		}
	}()
	top := &region{builder: b}
	b.top = top
	b.open = map[*sym.Var]bool{}
	s := newScope(top, nil, b.model.Graph, b.model.Opsets)
	edge := &call{scope: s, node: edgeNode}
	inputs := edge.bindInputs()
	var outputs []*value
	var replaced map[int]replacement
	ended := catch(b, func(probe) bool { return true }, func() {
		outputs = s.outputs(b.model.Graph)
		failIfLost(outputs)
		b.current = edge
		outputs = edge.itemizeOutputs(outputs)
		replaced = edge.replaceCached(outputs)
	})
	if ended != nil {
		outputs = nil
		b.result.OutputNames = nil
	}
	if b.randomInput != nil {
		inputs = append(inputs, b.randomInput)
	}
	top.captures(outputs)
	g := top.emit(inputs, outputs)
	for i, outputName := range b.result.OutputNames {
		if g.Outputs[i].Node != nil {
			g.Outputs[i].Name = outputName
		}
		if r, ok := replaced[i]; ok {
			g.Outputs[i].Replaces = g.Inputs[slices.IndexFunc(g.Inputs, func(in *node.Input) bool { return in.Name == r.input })]
			g.Outputs[i].Appends = r.appends
		}
	}
	b.result.Graph = g
	return nil, nil
}

func (b *builder) refuse(kind error, text string, args ...any) {
	text = fmt.Sprintf(text, args...)
	if b.current != nil {
		text = fmt.Sprintf("%s: %s", b.current, text)
	}
	panic(failure{fmt.Errorf("%w: %s", kind, text)})
}

// check refuses the model as invalid unless ok.
func (b *builder) check(ok bool, text string, args ...any) {
	if !ok {
		b.refuse(format.ErrInvalid, text, args...)
	}
}

// bindInputs defines the model's inputs, and returns those that reach the graph.
func (c *call) bindInputs() (inputs []*value) {
	b, s := c.builder, c.scope
	if b.options.arguments != nil {
		return c.bindArguments()
	}
	ports, _ := b.model.Graph.Ports()
	symbols := map[string]*sym.Var{}
	for _, port := range itemized(ports, b.options.Example) {
		given := b.options.Example[port.Name]
		if port.Optional && given == nil {
			if s.constants[port.Name] == nil {
				s.values[port.Name], b.guessed = nil, true
			}
			continue
		}
		v := &value{Type: b.inputType(port, given, symbols), name: port.Name, home: s.region, isInput: true}
		expected := expectation{name: port.Name, Type: v.Type}
		if b.fixed.inputs[port.Name] && b.survey != nil {
			count := b.top.static(v.count())[0]
			v = known(v.Elem, b.top.static(v.Shape...), slices.Repeat([]*loop.Expr{loop.Int(v.Elem, 1)}, count)...)
		} else if b.fixed.inputs[port.Name] {
			if isPlaceholder(given) {
				b.refuse(ErrInput, "the model's structure depends on the value of %q, which a shape does not give", port.Name)
			}
			host, err := given.Host()
			if err != nil {
				panic(failure{fmt.Errorf("input %q: %w", port.Name, err)})
			}
			expected.data = append([]byte{}, host.Bytes()...)
			v = constant(port.Name, v.Elem, given.Shape(), expected.data)
		} else if _, isCached := b.options.Cached[port.Name]; isCached {
			var added []*value
			v, added = c.cached(v, GrowingAxis(b.model.Graph, port, b.options))
			inputs = append(inputs, added...)
		} else {
			inputs = append(inputs, v)
		}
		b.result.expected = append(b.result.expected, expected)
		s.values[port.Name] = v
	}
	c.bindSequences(ports)
	return inputs
}

// typicalSize stands for a symbolic size when there is no example.
const typicalSize = 8

func (b *builder) inputType(port format.Port, given *tensor.Tensor, symbols map[string]*sym.Var) node.Type {
	if given != nil {
		port.Elem = given.DType()
		if port.Dims == nil {
			port.Dims = slices.Repeat([]format.Dim{{Size: -1}}, len(given.Shape()))
		}
	} else if port.Elem == 0 || port.Dims == nil {
		panic(refinement{})
	}
	t := node.Type{Elem: port.Elem, Shape: make([]sym.Expr, len(port.Dims))}
	for axis, dim := range port.Dims {
		limit, isBounded := b.options.MaxSizes[dim.Name]
		if !isBounded {
			limit = sym.MaxSize
		}
		name, size := dim.Name, min(typicalSize, limit)
		if given != nil {
			size = given.Shape()[axis]
		} else if b.survey != nil && !b.fixed.inputs[port.Name] && !mayBeSetting(port) {
			size = min(b.survey.size, limit)
		}
		if size == OpenSize {
			t.Shape[axis] = b.openSize(port, axis)
			continue
		}
		// Models often give one name to sizes that need not agree.
		if known := symbols[name]; name == "" || known != nil && b.result.Sizes[known] != size {
			name = fmt.Sprintf("%s[%d]", port.Name, axis)
		}
		if symbols[name] == nil && dim.Size < 0 {
			symbols[name] = sym.NewBounded(name, 0, limit)
			b.result.Sizes[symbols[name]], b.names[symbols[name]] = size, name
		}
		switch fixed, isFixed := b.options.Sizes[dim.Name]; {
		case dim.Size >= 0:
			b.check(dim.Size <= sym.MaxSize, "input %q has the impossible size %d", port.Name, dim.Size)
			t.Shape[axis] = sym.Const(dim.Size)
		case isFixed:
			t.Shape[axis] = sym.Const(fixed)
		case b.fixed.sizes[name] || b.fixed.inputs[port.Name]:
			t.Shape[axis] = sym.Const(size)
		default:
			t.Shape[axis] = symbols[name].Expr()
		}
	}
	return t
}
