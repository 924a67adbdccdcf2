// Package onnx runs ONNX models on a weft device.
//
// One loaded [Model] serves every batch size and length that the file allows,
// and many goroutines at once.
package onnx

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/compiler/precision"
	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/internal/onnx/importer"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/runtime/lifetime"
	"github.com/weft/weft/tensor"
)

// Errors of this package wrap these, or those of package weft, for errors.Is. An
// operator or type that weft lacks is [weft.ErrUnsupported].
var (
	// ErrFormat is a file that is no valid ONNX model.
	ErrFormat = format.ErrInvalid
	// ErrInput is an input that is missing, unknown, or of the wrong type or shape.
	ErrInput = importer.ErrInput
)

// Model is a loaded ONNX model. It is safe for concurrent use.
type Model struct {
	object   *lifetime.Object
	programs *programs
	random   *randomSource
	inputs   []Port
	outputs  []Port
}

// Port describes an input or an output of a model, as its file declares it.
type Port struct {
	Name string
	// Desc has the size tensor.Dynamic, and its symbol, on each axis that may vary.
	Desc tensor.Desc
	// AnyShape says that the file gives no shape, so that Desc has only a type.
	AnyShape bool
	// Optional says that a run may leave this input out.
	Optional bool
	// Sequence says that the port is a list of tensors, each of which Desc describes. See [ItemName].
	Sequence bool
	// Labels, or TextLabels if they are strings, name the columns of a classifier's probabilities.
	// The file declares such an output as one map for each sample, which a ZipMap node makes.
	Labels     []int64
	TextLabels []string
}

// An Option tells [Load] something about the inputs, or gives it a seed or a precision.
type Option func(*settings)

type settings struct {
	sizes, maxSizes map[string]int
	seed            *uint64
	precision       precision.Level
}

// WithSize fixes the symbolic size with the given name, which can make kernels faster.
func WithSize(name string, size int) Option { return func(s *settings) { s.sizes[name] = size } }

// WithMaxSize bounds the symbolic size with the given name. A run that exceeds it fails with [ErrInput].
func WithMaxSize(name string, size int) Option { return func(s *settings) { s.maxSizes[name] = size } }

// WithPrecision computes the model's float32 layers with less precision. Its inputs and outputs keep their types.
func WithPrecision(p weft.Precision) Option {
	return func(s *settings) { s.precision = precision.Level(p) }
}

// Load opens the model at path. Its error lists every operator and type that
// weft lacks. Once it has returned, nothing that is done to the model's files affects the model.
func Load(dev *weft.Device, path string, options ...Option) (*Model, error) {
	return load(dev, path, format.Open, options)
}

// LoadBytes is [Load] for a model in memory, such as one from go:embed. The model
// can have no external data. It keeps no reference to data.
func LoadBytes(dev *weft.Device, data []byte, options ...Option) (*Model, error) {
	return load(dev, "in memory", func(name string) (*format.Model, error) { return format.Parse(name, data) }, options)
}

func load(dev *weft.Device, name string, open func(string) (*format.Model, error), options []Option) (*Model, error) {
	s := settings{sizes: map[string]int{}, maxSizes: map[string]int{}}
	for _, option := range options {
		if option != nil {
			option(&s)
		}
	}
	if err := s.precision.Validate(); err != nil {
		return nil, err
	}
	m := &Model{random: newRandomSource(s.seed)}
	var err error
	m.object, err = (*lifetime.Device)(dev).NewObject("model", func(device *exec.Device) (func() error, error) {
		file, err := open(name)
		if err != nil {
			return nil, err
		}
		forGPU := device.Adapter().Caps.Model == ir.Threads
		m.programs = newPrograms(device, file, importer.Options{Sizes: s.sizes, MaxSizes: s.maxSizes, ForGPU: forGPU})
		m.programs.precision = s.precision
		if err := m.programs.importFirst(); err != nil {
			return nil, errors.Join(fmt.Errorf("%s: %w", name, err), file.Close())
		}
		return m.programs.close, nil
	})
	if err != nil {
		return nil, err
	}
	m.object.SetName(name)
	inputs, outputs := m.programs.file.Graph.Ports()
	m.inputs, m.outputs = describe(inputs, s.sizes), describe(outputs, s.sizes)
	return m, nil
}

func describe(declared []format.Port, fixed map[string]int) []Port {
	ports := make([]Port, len(declared))
	for i, p := range declared {
		desc := tensor.Describe(p.Elem, make([]int, len(p.Dims))...)
		for axis, dim := range p.Dims {
			if size, ok := fixed[dim.Name]; ok {
				desc.Sizes[axis] = size
			} else if desc.Sizes[axis] = dim.Size; dim.Size < 0 && dim.Name != "" {
				desc = desc.WithSymbol(axis, dim.Name)
			}
		}
		ports[i] = Port{
			Name: p.Name, Desc: desc, AnyShape: p.Dims == nil, Optional: p.Optional,
			Sequence: p.Sequence, Labels: p.Labels, TextLabels: p.TextLabels,
		}
	}
	return ports
}

// Inputs describes the model's inputs: those that a run must give, then the optional ones.
func (m *Model) Inputs() []Port { return clonePorts(m.inputs) }

// Outputs describes the model's outputs, in the file's order.
func (m *Model) Outputs() []Port { return clonePorts(m.outputs) }

func clonePorts(ports []Port) []Port {
	ports = slices.Clone(ports)
	for i := range ports {
		ports[i].Desc = directml.CloneDesc(ports[i].Desc)
		ports[i].Labels = slices.Clone(ports[i].Labels)
		ports[i].TextLabels = slices.Clone(ports[i].TextLabels)
	}
	return ports
}

// Run computes the model's outputs, as host tensors by name. The inputs may lie
// on the host or on the model's device. The first run compiles the model.
func (m *Model) Run(ctx context.Context, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	names, outputs, err := m.run(ctx, inputs, weft.RunOptions{})
	if err != nil {
		return nil, err
	}
	return byName(names, outputs), nil
}

func byName(names []string, outputs []*tensor.Tensor) map[string]*tensor.Tensor {
	named := make(map[string]*tensor.Tensor, len(outputs))
	for i, x := range outputs {
		named[names[i]] = x
	}
	return named
}

// RunWith is [Model.Run] for callers who keep outputs on the device, give their
// own memory for them, or want a profile. The results, and options.Into, are in
// the order of [Model.Outputs], with the items of a sequence in its place.
func (m *Model) RunWith(ctx context.Context, inputs map[string]*tensor.Tensor, options weft.RunOptions) (outputs []*tensor.Tensor, err error) {
	_, outputs, err = m.run(ctx, inputs, options)
	return outputs, err
}

func (m *Model) run(
	ctx context.Context, inputs map[string]*tensor.Tensor, options weft.RunOptions,
) (names []string, outputs []*tensor.Tensor, err error) {
	if inputs == nil {
		inputs = map[string]*tensor.Tensor{}
	}
	err = m.object.Do(func() error {
		random := m.random.forRun()
		return m.programs.attempt(ctx, importer.Options{Example: inputs}, func(v *variant) error {
			names = v.OutputNames
			outputs, err = v.run(ctx, m.object, random.supply(v.Result, inputs), options, 0)
			return err
		})
	})
	return names, outputs, m.explain(err)
}

func (m *Model) explain(err error) error {
	if err == nil || errors.Is(err, weft.ErrClosed) {
		return err
	}
	return fmt.Errorf("%v: %w", m.object, err)
}

// Close frees the model's memory. It fails while a run is under way.
func (m *Model) Close() error { return m.object.Close() }
