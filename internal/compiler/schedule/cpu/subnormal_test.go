package cpu_test

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend/cpu"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/op"
)

func TestSubnormalWeightsAreZeroAndSubnormalDataIsNot(t *testing.T) {
	const subnormal, large = 0x1p-140, 0x1p100
	repeated := func(x float32, bytes int) []byte {
		return slices.Repeat(binary.LittleEndian.AppendUint32(nil, math.Float32bits(x)), bytes/4)
	}
	input := func(m *model, x float32, shape ...int) value {
		v := m.input(f32, shape...)
		data := m.inputs[len(m.inputs)-1].Bytes()
		copy(data, repeated(x, len(data)))
		return v
	}
	constant := func(m *model, x float32, shape ...int) value {
		return m.graph.AddConstant("w", f32, shape, repeated(x, len(m.data(f32, shape))))
	}
	for name, c := range map[string]struct {
		want  float64
		build func(*model) value
	}{
		"small weights": {0, func(m *model) value {
			return m.apply(op.Gemm{}, input(m, large, 4, 8), constant(m, subnormal, 8, 16))
		}},
		"large weights": {0, func(m *model) value {
			return m.apply(op.Gemm{}, input(m, large, 4, 512), constant(m, subnormal, 512, 256))
		}},
		"depthwise filter and bias": {0, func(m *model) value {
			filter, bias := constant(m, subnormal, 16, 1, 3, 3), constant(m, subnormal, 16)
			return m.apply(op.Convolution{GroupCount: 16}, input(m, large, 1, 16, 5, 5), filter, bias)
		}},
		"a filter that is computed": {0, func(m *model) value {
			filter := m.apply(op.Multiply{}, constant(m, 2, 16, 1, 3, 3), constant(m, subnormal, 16, 1, 1, 1))
			return m.apply(lower.Fitted{Op: op.Convolution{GroupCount: 16}}, input(m, large, 1, 16, 5, 5), filter)
		}},
		"bias added afterwards": {0, func(m *model) value {
			return m.apply(op.Add{}, m.apply(op.Gemm{}, input(m, 0, 4, 8), constant(m, 1, 8, 16)), constant(m, subnormal, 16))
		}},
		"batch normalisation": {0, func(m *model) value {
			tiny := m.apply(lower.Reshape{Shape: sym.Consts(1, 4, 1, 1)}, constant(m, subnormal, 4))
			return m.apply(op.BatchNormalization{}, input(m, large, 1, 4, 3, 3), tiny, constant(m, 1, 1, 4, 1, 1), tiny, tiny)
		}},
		"the smallest normal weights": {8 * large * 0x1p-126, func(m *model) value {
			return m.apply(op.Gemm{}, input(m, large, 4, 8), constant(m, 0x1p-126, 8, 16))
		}},
		"data into a layer": {8 * 2 * subnormal, func(m *model) value {
			return m.apply(op.Gemm{}, input(m, subnormal, 4, 8), constant(m, 2, 8, 16))
		}},
		"two inputs": {8 * large * subnormal, func(m *model) value {
			return m.apply(op.Gemm{}, input(m, large, 4, 8), input(m, subnormal, 8, 16))
		}},
		"a constant of no layer": {2 * subnormal, func(m *model) value {
			return m.apply(op.Add{}, input(m, subnormal, 16), constant(m, subnormal, 16))
		}},
	} {
		got := newModel(t, c.build).run(cpu.Driver{}, exec.Options{})
		if slices.Min(got) != c.want || slices.Max(got) != c.want {
			t.Errorf("%s: got %g to %g, want %g", name, slices.Min(got), slices.Max(got), c.want)
		}
	}
}
