package shader_test

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
)

const direct3D = "testdata/direct3d/"

func bytecode(name string) []byte { return require.Must(os.ReadFile(direct3D + name)) }

// direct3DArgs returns the same arguments each time, for a source in direct3D.
func direct3DArgs(source string) weft.Args {
	random := rand.New(rand.NewPCG(1, 2))
	reals := func(n int) []float32 { return table(n, func(int) float32 { return random.Float32() }) }
	integers := func(n int) []uint32 { return table(n, func(int) uint32 { return random.Uint32() }) }
	filled := func(t weft.Texture) weft.Texture {
		t.Data = reals(t.Bytes() / 4)
		return t
	}
	switch source {
	case "flow":
		return weft.Args{"from": integers(74), "to": integers(4 * 74)}
	case "arithmetic":
		return weft.Args{
			"Settings": reals(32), "reals": reals(4 * 32), "integers": integers(4 * 32),
			"realResults": reals(32 * 32), "integerResults": integers(32 * 32),
		}
	case "buffers":
		return weft.Args{
			"Settings": []uint32{7}, "particles": integers(5 * 45), "words": integers(4 * 48),
			"moved": integers(5 * 47), "copied": integers(3 * 48), "totals": integers(10),
		}
	}
	return weft.Args{
		"picture": filled(weft.Texture{Format: "rgba32f", Width: 12, Height: 9, Levels: 3}),
		"depths":  filled(weft.Texture{Format: "r32f", Width: 5, Height: 4, Layers: 3}),
		"sky":     filled(weft.Texture{Format: "rgba32f", Width: 4, Height: 4, Layers: 6}),
		"volume":  filled(weft.Texture{Format: "rgba32f", Width: 3, Height: 4, Depth: 5}),
		"result":  filled(weft.Texture{Format: "rgba32f", Width: 16, Height: 8}),
		"counts":  weft.Texture{Format: "r32ui", Width: 2, Height: 2, Data: integers(4)},
		"places":  reals(2 * 16), "sizes": integers(16),
		"smooth": weft.Sampler("linear,wrap"), "nearer": weft.Sampler("linear,compare=less"),
	}
}

func runDirect3D(t *testing.T, k *weft.Kernel, source string) weft.Args {
	args := direct3DArgs(source)
	if err := k.Run(t.Context(), [3]int{2, 1, 1}, args); err != nil {
		wefttest.Refused(t, err, weft.ErrOutOfRange) // The reference device tells, and has run to the end.
	}
	return args
}

func sameResults(t *testing.T, got, want weft.Args) {
	t.Helper()
	for key, value := range got {
		other := want[key]
		if texture, ok := value.(weft.Texture); ok {
			value = texture.Data
			other = other.(weft.Texture).Data
		}
		switch values := value.(type) {
		case []uint32:
			equal(t, key, values, other.([]uint32))
		case []float32:
			for i, y := range other.([]float32) {
				if !(math.Abs(float64(values[i]-y)) <= 1e-5*max(math.Abs(float64(y)), 1)) {
					t.Fatalf("%s[%d] is %v, want %v", key, i, values[i], y)
				}
			}
		}
	}
}

func throughSlang(t *testing.T, source string) (*weft.Kernel, weft.Args) {
	k := newKernel(t, wefttest.Open(t, "cpu"), module(t, direct3D+source+".hlsl", "slang"), weft.KernelOptions{})
	return k, runDirect3D(t, k, source)
}

func TestDXBCGivesWhatItsSourceDoes(t *testing.T) {
	for _, source := range []string{"flow", "arithmetic", "buffers", "textures"} {
		t.Run(source, func(t *testing.T) {
			slang, want := throughSlang(t, source)
			wefttest.Each(t, func(t *testing.T, d *weft.Device) {
				for _, model := range []string{"cs_5_0", "cs_5_1"} {
					k := newKernel(t, d, bytecode(source+"."+model+".cso"), weft.KernelOptions{})
					sameResults(t, runDirect3D(t, k, source), want)
					sameReflection(t, k.KernelInfo, slang.KernelInfo)
				}
			})
		})
	}
}

func sameReflection(t *testing.T, got, want weft.KernelInfo) {
	t.Helper()
	byName := func(a, b weft.Binding) int { return strings.Compare(a.Name, b.Name) }
	sorted := func(info weft.KernelInfo) []weft.Binding {
		return slices.SortedFunc(slices.Values(info.Bindings), byName)
	}
	if got.GroupSize != want.GroupSize || !slices.Equal(sorted(got), sorted(want)) {
		t.Errorf("the reflection is\n%+v, want\n%+v", got, want)
	}
}

func TestDirect3DTakesBytecodeItself(t *testing.T) {
	_, want := throughSlang(t, "buffers")
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		k, err := d.NewKernel(bytecode("buffers.cs_5_1.cso"), weft.KernelOptions{Native: true})
		if d.Adapter().Backend != "d3d12" {
			wefttest.Refused(t, err, weft.ErrUnsupported, "except on d3d12")
			return
		}
		require.NoError(t, err)
		sameResults(t, runDirect3D(t, wefttest.Closing(t, k), "buffers"), want)
	})
}

func TestDXIL(t *testing.T) {
	slang, want := throughSlang(t, "buffers")
	code := bytecode("buffers.dxil")
	sameReflection(t, require.Must(weft.Reflect(code, weft.KernelOptions{})), slang.KernelInfo)
	_, err := weft.Reflect(bytecode("textures.dxil"), weft.KernelOptions{})
	wefttest.Refused(t, err, weft.ErrUnsupported, `"picture" is not supported in DXIL`)

	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		k, err := d.NewKernel(code, weft.KernelOptions{})
		switch {
		case d.Adapter().Backend != "d3d12":
			wefttest.Refused(t, err, weft.ErrUnsupported, "DXIL", "d3d12", "dxc -spirv")
		case err != nil && os.Getenv("WINEPREFIX") != "": // Wine 8 has no shader model 6.
			wefttest.Refused(t, err, weft.ErrUnsupported, "newer shader model")
		default:
			require.NoError(t, err)
			sameResults(t, runDirect3D(t, wefttest.Closing(t, k), "buffers"), want)
		}
	})
}

func TestDXBCTakesItsGroupsFromABuffer(t *testing.T) {
	_, want := throughSlang(t, "flow")
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		k := newKernel(t, d, bytecode("flow.cs_5_0.cso"), weft.KernelOptions{})
		args := direct3DArgs("flow")
		to := newBuffer(t, d, words(args["to"].([]uint32)...))
		list := newList(t, d)
		from := newBuffer(t, d, words(args["from"].([]uint32)...))
		require.NoError(t, list.DispatchIndirect(k, newBuffer(t, d, words(2, 1, 1)).All(), weft.Args{"t0": from, "u0": to}))
		require.NoError(t, list.End())
		require.NoError(t, list.Run(t.Context()))
		got := make([]byte, to.Size())
		require.NoError(t, to.Read(0, got))
		equal(t, "to", got, words(want["to"].([]uint32)...))
	})
}

func TestDXBCChecksItsArguments(t *testing.T) {
	d := wefttest.Open(t, "cpu")
	code := bytecode("arithmetic.cs_5_0.cso")
	args := direct3DArgs("arithmetic")
	args["Settings"] = make([]float32, 31)
	err := newKernel(t, d, code, weft.KernelOptions{}).Run(t.Context(), [3]int{1, 1, 1}, args)
	wefttest.Refused(t, err, weft.ErrInvalid, `"Settings"`, "declares 128")

	_, err = d.NewKernel(code, weft.KernelOptions{Constants: map[string]any{"n": 1}})
	wefttest.Refused(t, err, weft.ErrInvalid, "no constants to set")
	_, err = d.NewKernel(code[:len(code)-4], weft.KernelOptions{})
	wefttest.Refused(t, err, weft.ErrInvalid, "cut short")
	code[len(code)/2]++
	_, err = d.NewKernel(code, weft.KernelOptions{})
	wefttest.Refused(t, err, weft.ErrInvalid, "checksum is wrong")
}
