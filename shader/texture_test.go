package shader_test

import (
	"encoding/json"
	"errors"
	"image"
	"image/color"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/job"
	"github.com/weft/weft/shader"
	"github.com/weft/weft/tensor"
)

const textures = "testdata/textures/"

// textureEntry returns the module of one entry point of textures.hlsl.
func textureEntry(t *testing.T, entry string) []byte {
	path := textures + entry + ".spv"
	if *update && !updated[path] {
		updated[path] = true
		code := compile(t, textures+"textures.hlsl", shader.Options{Compiler: "slangc", Entry: entry})
		require.NoError(t, os.WriteFile(path, code, 0o644))
	}
	return require.Must(os.ReadFile(path))
}

// textureCase is as write.py has it.
type textureCase struct {
	Name, Entry, Data string
	Texture           weft.Texture
	Sampler           weft.Sampler
}

func textureCases(t *testing.T) (cases []textureCase, tensors map[string]*tensor.Tensor) {
	require.NoError(t, json.Unmarshal(require.Must(os.ReadFile(textures+"cases.json")), &cases))
	tensors, _, err := tensor.LoadSafetensors(textures + "cases.safetensors")
	require.NoError(t, err)
	for i, c := range cases {
		cases[i].Texture.Data = tensors[c.Data].Bytes()
	}
	return cases, tensors
}

func zerosLike(x *tensor.Tensor) *tensor.Tensor {
	return require.Must(tensor.Zeros(x.DType(), x.Shape()...))
}

func near(t *testing.T, got, want *tensor.Tensor, tolerance float64) {
	t.Helper()
	values := require.Must(got.Float64s())
	for i, y := range require.Must(want.Float64s()) {
		if x := values[i]; x != y && !(math.Abs(x-y) <= tolerance) && !(math.IsNaN(x) && math.IsNaN(y)) {
			t.Fatalf("element %d of %v is %v, want %v", i, want.Shape(), x, y)
		}
	}
}

func TestTextureCases(t *testing.T) {
	const (
		probes     = 16
		probeWords = 20
	)
	cases, tensors := textureCases(t)
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		kernels := map[string]*weft.Kernel{}
		for _, c := range cases {
			if kernels[c.Entry] == nil {
				kernels[c.Entry] = newKernel(t, d, textureEntry(t, c.Entry), weft.KernelOptions{})
			}
			t.Run(c.Name, func(t *testing.T) {
				k := kernels[c.Entry]
				got := zerosLike(tensors[c.Name])
				args := weft.Args{"t0": c.Texture, "results": got.Bytes()}
				if c.Sampler != "" {
					args["probes"] = tensors[c.Data+" probes"]
					args["s0"] = c.Sampler
					require.NoError(t, k.Run(t.Context(), k.Groups(probes), args))
					near(t, got, tensors[c.Name], 1e-6)
					return
				}
				values := make([]byte, 4*probeWords*probes)
				for i := range probes {
					copy(values[4*probeWords*i:], tensors[c.Name+" values"].Bytes()[16*i:][:16])
				}
				written := make([]byte, c.Texture.Bytes())
				c.Texture.Data = written
				args["probes"] = values
				args["u0"] = c.Texture
				require.NoError(t, k.Run(t.Context(), k.Groups(probes), args))
				near(t, got, tensors[c.Name], 0)
				equal(t, "the written bytes", written, tensors[c.Name+" written"].Bytes())
			})
		}
	})
}

func TestTexturesAreConvertedOnTheHost(t *testing.T) {
	cases, tensors := textureCases(t)
	d := wefttest.Open(t, "cpu")
	for _, c := range cases {
		if c.Sampler != "" {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			// What is read from a format must go into it, and come out, unchanged.
			k := newKernel(t, d, textureEntry(t, c.Entry), weft.KernelOptions{Formats: map[string]string{"u0": c.Name}})
			want := require.Must(tensors[c.Name].Reshape(2, 8, 4))
			kept := require.Must(tensor.FromBytes(want.DType(), want.Shape(), slices.Clone(want.Bytes())))
			args := weft.Args{"t0": c.Texture, "u0": kept, "probes": []byte{}, "results": []byte{}}
			require.NoError(t, k.Run(t.Context(), [3]int{0, 1, 1}, args))
			near(t, kept, want, 0)
		})
	}
}

func TestStoresAndAtomicsOnEachKindOfTexture(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		k := newKernel(t, d, module(t, textures+"stores.hlsl", "slang"), weft.KernelOptions{})
		row := tensor.Vector[uint32](1, 2, 3)
		rows := require.Must(tensor.Zeros(tensor.Int64, 2, 3, 1))
		plane := require.Must(tensor.Zeros(tensor.Uint32, 2, 2))
		planes := require.Must(tensor.Zeros(tensor.Float16, 3, 1, 2, 2))
		volume := require.Must(tensor.FromSlice([]float64{1, 1, 1, 1, 2, 2, 2, 2}, 2, 2, 2, 1))
		err := k.Run(t.Context(), [3]int{1, 1, 1}, weft.Args{"u0": row, "u1": rows, "u2": plane, "u3": planes, "u4": volume})
		if !errors.Is(err, weft.ErrOutOfRange) {
			require.NoError(t, err)
		}
		wefttest.Holds(t, row, []float64{49, 50, 51}, 3)
		wefttest.Holds(t, rows, []float64{-300, -301, -302, -310, -311, -312}, 2, 3, 1)
		wefttest.Holds(t, plane, []float64{15, 30, 30, 60}, 2, 2)
		wefttest.Holds(t, planes, []float64{0, 3, 1, 3, 2, 3, 3, 3, 4, 3, 5, 3}, 3, 1, 2, 2)
		wefttest.Holds(t, volume, []float64{1, 2, 11, 12, 102, 103, 112, 113}, 2, 2, 2, 1)
	})
}

func halving(t *testing.T, d *weft.Device) *weft.Kernel {
	return newKernel(t, d, module(t, textures+"halve.comp", "glslang"), weft.KernelOptions{})
}

// ramp returns 4 by 4 pixels, whose red rises across and whose green rises downward.
func ramp() *image.NRGBA {
	picture := image.NewNRGBA(image.Rect(-2, 5, 2, 9))
	for i := range 16 {
		picture.SetNRGBA(i%4-2, i/4+5, color.NRGBA{R: uint8(20 * (i % 4)), G: uint8(40 * (i / 4)), B: 7, A: 100})
	}
	return picture
}

var halvedRamp = []uint8{10, 20, 7, 100, 50, 20, 7, 100, 10, 100, 7, 100, 50, 100, 7, 100}

func TestPicturesAreTextures(t *testing.T) {
	k := halving(t, wefttest.Open(t, "cpu"))
	bounds := image.Rect(3, 3, 5, 5)
	plain := image.NewNRGBA(bounds)
	grey := image.NewGray(bounds)
	deep := image.NewNRGBA64(bounds)
	for _, smaller := range []image.Image{plain, grey, deep} {
		args := weft.Args{"larger": ramp(), "larger.sampler": weft.Sampler("linear"), "smaller": smaller}
		require.NoError(t, k.Run(t.Context(), [3]int{1, 1, 1}, args))
	}
	equal(t, "8 bits", plain.Pix, halvedRamp)
	equal(t, "grey", grey.Pix, []uint8{10, 50, 10, 50})
	equal(t, "16 bits", deep.Pix, table(32, func(i int) uint8 { return halvedRamp[i/2] }))

	// Black and white average to half the light, which on the sRGB curve is 188.
	stripes := &image.Gray{Pix: []uint8{0, 255}, Stride: 2, Rect: image.Rect(0, 0, 2, 1)}
	mean := image.NewGray(image.Rect(0, 0, 1, 1))
	require.NoError(t, k.Run(t.Context(), [3]int{1, 1, 1}, weft.Args{
		"larger": weft.Texture{Format: "R8G8B8A8_UNORM_SRGB", Data: stripes}, "larger.sampler": weft.Sampler("linear"),
		"smaller": weft.Texture{Format: "DXGI_FORMAT_B8G8R8A8_UNORM_SRGB", Data: mean},
	}))
	equal(t, "sRGB", mean.Pix, []uint8{188})
}

func TestFormsOfATexture(t *testing.T) {
	k := halving(t, wefttest.Open(t, "cpu"))
	magenta := require.Must(tensor.FromSlice([]uint8{255, 0, 255, 255}, 1, 1, 4))
	pixel := &image.NRGBA{Pix: magenta.Bytes(), Stride: 4, Rect: image.Rect(0, 0, 1, 1)}
	word := require.Must(tensor.FromSlice([]uint32{0xfff003ff}, 1, 1))
	// Each of the first three has as many bytes as a texel, and must be converted all the same.
	for name, larger := range map[string]any{
		"to packed floats":   weft.Texture{Format: "r11f_g11f_b10f", Data: magenta},
		"to packed integers": weft.Texture{Format: "rgb10_a2", Data: magenta},
		"to another sign":    weft.Texture{Format: "rgba8_snorm", Data: magenta},
		"packed already":     weft.Texture{Format: "rgb10_a2", Data: word},
		"a pointer":          &weft.Texture{Data: magenta},
		"typed levels":       []*image.NRGBA{pixel},
	} {
		got := image.NewNRGBA(pixel.Rect)
		args := weft.Args{"larger": larger, "larger.sampler": weft.Sampler(""), "smaller": got}
		require.NoError(t, k.Run(t.Context(), [3]int{1, 1, 1}, args))
		equal(t, name, got.Pix, pixel.Pix)
	}
}

func TestMipLevelsInAJob(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		chain := wefttest.Closing(t, require.Must(d.NewTexture(weft.Texture{Levels: 3, Data: ramp()})))
		g := job.New(d)
		use := chain
		use.Data = g.Import("chain", chain.Data.(*weft.Buffer)).Write()
		k := halving(t, d)
		for n := range 2 {
			args := weft.Args{"larger": use.Level(n), "larger.sampler": weft.Sampler("linear"), "smaller": use.Level(n + 1)}
			g.Kernel("halve", k, [3]int{1, 1, 1}, args)
		}
		require.NoError(t, wefttest.Closing(t, require.Must(g.Compile(t.Context()))).Run(t.Context()))
		equal(t, "level 1", require.Must(chain.Level(1).Image()).(*image.NRGBA).Pix, halvedRamp)
		wefttest.Holds(t, require.Must(chain.Level(2).Tensor()), []float64{30, 60, 7, 100}, 1, 1, 4)
	})
}

func TestTexturesAreTensorsInAGraph(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		g := graph.New(d)
		x := g.Input("x", tensor.Describe(tensor.Float32, 4, 2, 1))
		smaller := g.Dispatch(halving(t, d), [3]int{1, 1, 1}, weft.Args{
			"larger": x.Add(x).Transpose(1, 0, 2), "larger.sampler": weft.Sampler("linear"),
			"smaller": weft.Texture{Format: "rg32f", Width: 2, Height: 1},
		})["smaller"]
		program := wefttest.Closing(t, require.Must(g.Compile(smaller.Add(smaller))))
		results, err := program.Run(t.Context(), require.Must(tensor.FromSlice([]float32{1, 2, 3, 4, 5, 6, 7, 8}, 4, 2, 1)))
		require.NoError(t, err)
		wefttest.Holds(t, results[0], []float64{10, 0, 26, 0}, 1, 2, 2)
	})
}

func TestWrongTexturesAreRefused(t *testing.T) {
	d := wefttest.Open(t, "cpu")
	k := halving(t, d)
	zeros := func(t tensor.DType, shape ...int) *tensor.Tensor { return require.Must(tensor.Zeros(t, shape...)) }
	closed := require.Must(d.NewTexture(weft.Texture{Data: ramp()}))
	require.NoError(t, closed.Close())
	for want, change := range map[string]weft.Args{
		"needs a format and a width":      {"larger": []float32{1}},
		"1 to 4 channels":                 {"larger": zeros(tensor.Float32, 2, 2, 5)},
		"with some texels":                {"larger": zeros(tensor.Float32, 0, 2, 4)},
		"it is a 2-D texture":             {"larger": zeros(tensor.Float32, 2, 2, 2, 4)},
		"its format cannot be r32ui":      {"larger": weft.Texture{Format: "r32ui", Width: 1, Data: []uint32{0}}},
		`the format "BC1_UNORM"`:          {"larger": weft.Texture{Format: "BC1_UNORM", Data: ramp()}},
		"has 8 bytes, and its format":     {"larger": weft.Texture{Format: "rgba8", Width: 1, Data: []float32{0, 0}}},
		"has 16 bytes, and its format":    {"larger": weft.Texture{Format: "rgba8", Width: 5, Data: newBuffer(t, d, make([]byte, 16))}},
		"it can have from 1 to 3":         {"larger": weft.Texture{Levels: 4, Data: ramp()}},
		"not 1 from level 1 on":           {"larger": weft.Texture{Data: ramp()}.Level(1)},
		"level 1 is 4 by 4 by 1; it must": {"larger": []image.Image{ramp(), ramp()}},
		"it has no levels":                {"larger": []image.Image{}},
		"no format gives bool as floats":  {"larger": zeros(tensor.Bool, 2, 2)},
		"no format gives int64 as floats": {"larger": zeros(tensor.Int64, 2, 2)},
		"int32 cannot be converted":       {"larger": weft.Texture{Format: "r32f", Data: zeros(tensor.Int32, 2, 2)}},
		"closed":                          {"larger": closed},
		"it is nil":                       {"larger": (*image.Gray)(nil)},
		"cannot be changed":               {"smaller": image.NewYCbCr(image.Rect(0, 0, 2, 2), image.YCbCrSubsampleRatio444)},
		"a tensor for that level":         {"smaller": weft.Texture{Levels: 2, Data: ramp()}.Level(1)},
		`"cubic" is none of`:              {"larger.sampler": weft.Sampler("cubic")},
		`u is "round"`:                    {"larger.sampler": weft.Sampler("u=round")},
		"it is a sampler":                 {"larger.sampler": 1},
	} {
		args := weft.Args{"larger": ramp(), "larger.sampler": weft.Sampler("point"), "smaller": ramp()}
		for key, value := range change {
			args[key] = value
		}
		wefttest.Refused(t, k.Run(t.Context(), [3]int{1, 1, 1}, args), nil, want)
	}

	comparing := newKernel(t, d, textureEntry(t, "compare"), weft.KernelOptions{})
	args := weft.Args{"t0": ramp(), "s0": weft.Sampler("linear"), "probes": []byte{}, "results": []byte{}}
	wefttest.Refused(t, comparing.Run(t.Context(), [3]int{1, 1, 1}, args), weft.ErrInvalid, "compare=less")
}

func TestArraysOfResources(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		k := newKernel(t, d, module(t, textures+"arrays.hlsl", "slang"), weft.KernelOptions{Lengths: map[string]int{"tables": 3}})
		results := make([][2]uint32, 4)
		even, odd := tensor.Vector[uint32](0), tensor.Vector[uint32](0)
		require.NoError(t, k.Run(t.Context(), [3]int{1, 1, 1}, weft.Args{
			"terms[0]": uint32(100), "b1": uint32(200),
			"pictures[0]": tensor.Vector[float32](1, 2), "t1": tensor.Vector[float32](3, 4),
			"tables[0]": []uint32{1}, "t3": []uint32{0, 2}, "1002[2]": []uint32{0, 0, 3},
			"samplers[0]": weft.Sampler("wrap"), "s1": weft.Sampler("clamp"),
			"results[0][0]": &results[0], "u1": &results[1], "results[1][0]": &results[2], "u3": &results[3],
			"counts[0]": even, "u5": odd,
		}))
		equal(t, "results", results, [][2]uint32{{101, 1}, {202, 2}, {103, 3}, {201, 4}})
		wefttest.Holds(t, even, []float64{4}, 1)
		wefttest.Holds(t, odd, []float64{6}, 1)
	})
}

func TestAVariableHoldsAResource(t *testing.T) {
	k := newKernel(t, wefttest.Open(t, "cpu"), module(t, textures+"swaps.hlsl", "slang"), weft.KernelOptions{})
	var first, second [3]uint32
	require.NoError(t, k.Run(t.Context(), [3]int{1, 1, 1}, weft.Args{"first": &first, "second": &second, "turns": uint32(3)}))
	equal(t, "both", [][3]uint32{first, second}, [][3]uint32{{1, 0, 0}, {0, 2, 3}})
}
