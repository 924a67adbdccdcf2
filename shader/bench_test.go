package shader_test

import (
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
)

// BenchmarkShaders runs the same modules on each device, and on the Vulkan driver
// as they are ("native"). LP_NUM_THREADS sets lavapipe's threads.
func BenchmarkShaders(b *testing.B) {
	for _, w := range []struct {
		name       string
		small, big int // sizes for a processor and for a GPU
		square     bool
	}{{"mandelbrot", 1024, 8192, true}, {"nbody", 2048, 1 << 17, false}, {"matmul", 256, 4096, true}} {
		var first []float32
		size := w.small
		if adapters, _ := weft.Adapters(); adapters[0].Kind == weft.Discrete {
			size = w.big
		}
		for _, side := range []string{"native", "vulkan", "cuda", "cpu"} {
			b.Run(w.name+"/"+side, func(b *testing.B) {
				d, err := weft.Open(weft.WithAdapter(map[bool]string{false: side, true: "vulkan"}[side == "native"]))
				if err != nil {
					b.Skip(err)
				}
				b.Cleanup(func() { require.NoError(b, d.Close()) })
				k := newKernel(b, d, module(b, "testdata/bench/"+w.name+".hlsl", "slang"), weft.KernelOptions{Native: side == "native"})
				groups, floats := k.Groups(size), 4*size
				if w.square {
					groups, floats = k.Groups(size, size), size*size
				}
				got := timeKernel(b, k, groups, size, floats)
				if first == nil {
					first = got
				}
				var difference, norm float64
				for i, x := range first {
					difference, norm = difference+math.Abs(float64(got[i]-x)), norm+math.Abs(float64(x))
				}
				if !(difference < 1e-2*norm) { // Points at the edge of the Mandelbrot set depend on rounding.
					b.Errorf("the results differ from the first side's by %v in %v", difference, norm)
				}
			})
		}
	}
}

func timeKernel(b *testing.B, k *weft.Kernel, groups [3]int, size, floats int) []float32 {
	random := rand.New(rand.NewPCG(1, 1))
	values := table(floats, func(int) float32 { return random.Float32() })
	data, err := binary.Append(nil, binary.LittleEndian, values)
	require.NoError(b, err)
	args := weft.Args{}
	for _, binding := range k.Bindings {
		if args[binding.Name] = [4]uint32{uint32(size), 256}; binding.Kind != weft.ConstantBuffer {
			args[binding.Name] = newBuffer(b, k.Device(), data)
		}
	}
	list := newList(b, k.Device())
	require.NoError(b, errors.Join(list.DispatchKernel(k, groups, args), list.End(), list.Run(b.Context())))
	for b.Loop() {
		require.NoError(b, list.Run(b.Context()))
	}
	require.NoError(b, args["result"].(*weft.Buffer).Read(0, data))
	_, err = binary.Decode(data, binary.LittleEndian, values)
	require.NoError(b, err)
	return values
}

func newBuffer(t testing.TB, d *weft.Device, data []byte) *weft.Buffer {
	buffer, err := d.NewBuffer(len(data), weft.DeviceMemory)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, buffer.Close()) })
	require.NoError(t, buffer.Write(0, data))
	return buffer
}

func newList(t testing.TB, d *weft.Device) *weft.CommandList {
	list, err := d.NewCommandList(weft.Reusable)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, list.Close()) })
	require.NoError(t, list.Begin())
	return list
}
