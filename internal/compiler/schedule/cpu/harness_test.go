package cpu_test

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/cpu"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

type value = *node.Value

// model builds a graph and random inputs for it.
type model struct {
	testing.TB
	random *rand.Rand
	graph  node.Graph
	inputs []*tensor.Tensor
	sizes  map[int]sym.Expr
}

func (m *model) data(t tensor.DType, shape []int) []byte {
	count := 1
	for _, n := range shape {
		count *= n
	}
	var data []byte
	for len(data) < t.Bytes(count) {
		bits := m.random.Uint64()
		if t.IsFloat() {
			bits = ir.Narrow(t, ir.FloatBits(ir.Scalar(t).Elem, m.random.NormFloat64()))
		}
		data = binary.LittleEndian.AppendUint64(data, bits)[:len(data)+t.Bytes(1)]
	}
	return data
}

// input adds an input. A size of -n is symbolic, and n in this run.
func (m *model) input(t tensor.DType, shape ...int) value {
	sizes := sym.Consts(shape...)
	for i, n := range shape {
		if n < 0 {
			if _, ok := m.sizes[n]; !ok {
				m.sizes[n] = sym.NewSize("n").Expr()
			}
			sizes[i], shape[i] = m.sizes[n], -n
		}
	}
	x, err := tensor.FromBytes(t, shape, m.data(t, shape))
	if err != nil {
		m.Fatal(err)
	}
	m.inputs = append(m.inputs, x)
	return m.graph.AddInput("x", node.Type{Elem: t, Shape: sizes}).Value
}

func (m *model) constant(t tensor.DType, shape ...int) value {
	return m.graph.AddConstant("w", t, shape, m.data(t, shape))
}

// valuesOf returns the elements of a float32 constant.
func (m *model) valuesOf(constant value) []float64 {
	data := constant.Node.Op.(node.Constant).Data
	return require.Must(require.Must(tensor.FromBytes(f32, []int{len(data) / 4}, data)).Float64s())
}

// set changes an element of a float32 input.
func (m *model) set(input, at int, x float64) {
	binary.LittleEndian.PutUint32(m.inputs[input].Bytes()[4*at:], math.Float32bits(float32(x)))
}

func (m *model) apply(op any, inputs ...value) value {
	results, err := lower.Add(&m.graph, &node.Node{Op: op, Inputs: inputs})
	if err != nil {
		m.Fatal(err)
	}
	return results[0]
}

func newModel(t testing.TB, build func(*model) value) *model {
	m := &model{TB: t, random: rand.New(rand.NewPCG(1, 2)), sizes: map[int]sym.Expr{}}
	m.graph.AddOutputs(build(m))
	return m
}

func (m *model) compile(driver backend.Driver, options exec.Options) *exec.Program {
	opened, err := driver.Open(0, backend.Options{})
	if err != nil {
		m.Fatal(err)
	}
	device := exec.NewDevice(opened)
	m.Cleanup(func() { _ = device.Close() })
	program, err := exec.Compile(device, &m.graph, options)
	if err != nil {
		m.Fatal(err)
	}
	m.Cleanup(program.Close)
	return program
}

func (m *model) run(driver backend.Driver, options exec.Options) []float64 {
	outputs, err := m.compile(driver, options).Run(m.Context(), m.inputs, exec.RunOptions{})
	if err != nil {
		m.Fatal(err)
	}
	values, err := outputs[0].Float64s()
	if err != nil {
		m.Fatal(err)
	}
	return values
}

// pretended returns the reference device, with its checks of every access, as if it were some processor.
func pretended(lanes, registers, threads int, dot ir.Op, tiles []ir.TileProduct) backend.Driver {
	return reference.Driver{Caps: &ir.Capabilities{
		Model:           ir.Range,
		VectorLanes:     lanes,
		Vectors64:       lanes > 4,
		VectorRegisters: registers,
		Multiprocessors: threads,
		CacheBytes:      [3]int{32 << 10, 32 << 10, 1 << 20}, // Small, so that small products have several blocks.
		ByteDot:         dot,
		TileProducts:    tiles,
		TileRegisters:   8,
	}}
}

var processors = map[string]backend.Driver{
	"cpu":         cpu.Driver{},
	"AVX2":        pretended(8, 16, 1, "", nil),
	"NEON":        pretended(4, 32, 3, ir.DotS8S8, nil),
	"AMX":         pretended(16, 32, 16, ir.DotU8S8, ir.AMXProducts()),
	"interpreted": cpu.Driver{Interpret: true},
}

// agree holds the schedules of all the processors to the plain one.
func agree(t *testing.T, cases map[string]func(*model) value) { agreeWithin(t, 1e-5, cases) }

// agreeWithin is agree with a bound on the relative error of float32.
func agreeWithin(t *testing.T, tolerance float64, cases map[string]func(*model) value) {
	for name, build := range cases {
		t.Run(name, func(t *testing.T) {
			m := newModel(t, build)
			tolerance := tolerance
			switch elem := m.graph.Outputs[0].Elem; {
			case elem == tensor.Float16:
				tolerance = 2e-3
			case elem == tensor.BFloat16:
				tolerance = 1e-2
			case elem.IsInteger():
				tolerance = 0
			}
			want := m.run(cpu.Driver{}, exec.Options{Plain: true})
			for device, driver := range processors {
				var difference, size float64
				for i, got := range m.run(driver, exec.Options{}) {
					difference = math.Hypot(difference, got-want[i])
					size = math.Hypot(size, want[i])
				}
				if size == 0 || !(difference <= tolerance*size) {
					t.Errorf("%s: the result is %g away from one of size %g", device, difference, size)
				}
			}
		})
	}
}
