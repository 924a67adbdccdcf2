package main

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/tensor"
)

const (
	shaders      = "../../shader/testdata/"
	affineShader = shaders + "features/affine.glslang.spv"
)

func TestDispatchWritesWritableBuffersAsTheyCame(t *testing.T) {
	out := filepath.Join(t.TempDir(), "new folder")
	args := []string{
		"dispatch", affineShader, "--out", out, "--bind", "0=" + saved(t, []uint32{1, 2, 3, 4, 5, 6}, 6),
		"--bind", "u1=" + saved(t, make([]int32, 6), 2, 3), "--bind", "push=" + saved(t, []uint32{10}), "--groups", "2,1,1",
	}
	stdout, _ := call(t, 0, args...)
	mentions(t, stdout, "u1", "int32")
	check := func() {
		wefttest.Holds(t, require.Must(tensor.LoadNPY(filepath.Join(out, "u1.npy"))), []float64{13, 16, 19, 22, 25, 28}, 2, 3)
		if files := require.Must(os.ReadDir(out)); len(files) != 1 {
			t.Errorf("the folder holds %v, want only the writable buffer", files)
		}
		require.NoError(t, os.RemoveAll(out))
	}
	check()
	_, stderr := call(t, 1, append(args, "--device", "reference")...)
	mentions(t, stderr, `thread [2 0 0] of group [1 0 0]: out of range: read of "from" at index 6`)
	check()
}

func TestDispatchConvertsWideArrays(t *testing.T) {
	out := t.TempDir()
	_, stderr := call(t, 0, "dispatch", affineShader, "--groups", "1", "--out", out,
		"--bind", "from="+saved(t, []float64{1, 2, 3, 4}, 4),
		"--bind", "to="+saved(t, make([]int64, 4), 2, 2),
		"--bind", "push="+saved(t, []int64{10}))
	mentions(t, stderr, "from float64 to uint32", "from int64 to uint32")
	wefttest.Holds(t, require.Must(tensor.LoadNPY(filepath.Join(out, "to.npy"))), []float64{13, 16, 19, 22}, 2, 2)
}

func TestDispatchShowsOneElement(t *testing.T) {
	stdout, _ := call(t, 0, "dispatch", affineShader, "--groups", "1", "--device", "cpu",
		"--bind", "from="+saved(t, []uint32{1234567}, 1),
		"--bind", "to="+saved(t, []uint32{0}, 1),
		"--bind", "push="+saved(t, []uint32{1}))
	mentions(t, stdout, "{3703702}\n")
}

func TestDispatchWritesTexturesAsTheyCame(t *testing.T) {
	const halve = shaders + "textures/halve.glslang.spv"
	savedPicture := func(picture image.Image) string {
		var encoded bytes.Buffer
		path := filepath.Join(t.TempDir(), "picture.PNG")
		require.NoError(t, png.Encode(&encoded, picture), os.WriteFile(path, encoded.Bytes(), 0o644))
		return path
	}
	larger := savedPicture(&image.NRGBA{Pix: []uint8{10, 0, 50, 0, 30, 200, 50, 0}, Stride: 8, Rect: image.Rect(0, 0, 2, 1)})
	out := t.TempDir()
	halveInto := func(file string, more ...string) {
		args := []string{"dispatch", halve, "--groups", "1", "--out", out, "--sampler", "larger.sampler=linear,clamp"}
		call(t, 0, slices.Concat(args, []string{"--bind", "larger=" + larger, "--bind", "smaller=" + file}, more)...)
	}
	pixel := image.Rect(0, 0, 1, 1)
	for want, smaller := range map[color.Color]image.Image{
		color.NRGBA{R: 20, G: 100, B: 50}:        image.NewNRGBA(pixel),
		color.RGBA{R: 20, G: 100, B: 50, A: 255}: &image.RGBA{Pix: []uint8{0, 0, 0, 255}, Stride: 4, Rect: pixel},
		color.Gray16{Y: 20 * 257}:                image.NewGray16(pixel),
	} {
		halveInto(savedPicture(smaller))
		got := require.Must(png.Decode(bytes.NewReader(require.Must(os.ReadFile(filepath.Join(out, "smaller.png"))))))
		if got.At(0, 0) != want {
			t.Errorf("the pixel is %#v, want %#v", got.At(0, 0), want)
		}
	}
	halveInto(saved(t, []uint32{0}, 1, 1, 1), "--format", "smaller=bgra8")
	wefttest.Holds(t, require.Must(tensor.LoadNPY(filepath.Join(out, "smaller.npy"))), []float64{20<<16 | 100<<8 | 50}, 1, 1, 1)

	// The bias makes the shader read the second level.
	call(t, 0, "dispatch", halve, "--groups", "1", "--out", out, "--sampler", "larger.sampler=bias=1",
		"--bind", "0="+saved(t, []float32{1, 2}, 1, 2, 1), "--bind", "0@1="+saved(t, []float32{7}, 1, 1, 1),
		"--bind", "1="+saved(t, []float64{0, 0}, 2, 1))
	wefttest.Holds(t, require.Must(tensor.LoadNPY(filepath.Join(out, "1.npy"))), []float64{7, 7}, 2, 1)
}

func TestDispatchRefusals(t *testing.T) {
	file := saved(t, []uint32{1}, 1)
	for want, c := range map[string]struct {
		status int
		args   []string
	}{
		"one to three counts":       {2, []string{affineShader}},
		`gives "0" twice`:           {2, []string{affineShader, "--groups", "1", "--bind", "0=" + file, "--bind", "0=" + file}},
		"must be a number":          {2, []string{affineShader, "--groups", "1", "--constant", "n=many"}},
		"nothing is bound to":       {1, []string{affineShader, "--groups", "1", "--bind", "0=" + file}},
		`"u9" is no binding`:        {1, []string{affineShader, "--groups", "1", "--bind", "u9=" + file}},
		"is too short":              {1, []string{affineShader, "--groups", "1", "--bind", "0=" + file, "--bind", "1=" + file, "--bind", "push=" + saved(t, []uint8{1}, 1)}},
		"uint32 cannot hold":        {1, []string{affineShader, "--groups", "1", "--bind", "0=" + saved(t, []float64{0.5}, 1)}},
		"flags cannot change it":    {1, []string{affineShader, "--groups", "1", "-X", "-Zpr"}},
		`the texture "picture"`:     {1, []string{shaders + "faults/texture.spv", "--groups", "1"}},
		"x=1, y.npy: malformed SPI": {1, []string{file, "--groups", "1"}},
	} {
		_, stderr := call(t, c.status, append([]string{"dispatch"}, c.args...)...)
		mentions(t, stderr, want)
	}
}

func TestVerifyShaderCases(t *testing.T) {
	stdout, _ := call(t, 0, "verify", shaders+"cases")
	mentions(t, stdout, "10 passed, 0 failed")

	wrong := filepath.Join(t.TempDir(), "wrong")
	require.NoError(t, os.CopyFS(wrong, os.DirFS(shaders+"cases/stack_machine")), os.Remove(filepath.Join(wrong, "out1.npy")))
	require.NoError(t, os.WriteFile(filepath.Join(wrong, "out1.npy"), require.Must(os.ReadFile(filepath.Join(wrong, "in1.npy"))), 0o644))
	stdout, _ = call(t, 1, "verify", wrong)
	mentions(t, stdout, "binding 1: element 0 is", "0 passed, 1 failed")
}

func TestGenWritesAModuleAndItsWrapper(t *testing.T) {
	dir := t.TempDir()
	for name, data := range map[string][]byte{
		"go.mod": []byte("module demo\n"), "demo.go": []byte("package demo\n"), "3x_test.spv": require.Must(os.ReadFile(affineShader)),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
	call(t, 0, "gen", filepath.Join(dir, "3x_test.spv"))
	mentions(t, string(require.Must(os.ReadFile(filepath.Join(dir, "the3xTest.shader.weft.go")))),
		"package demo", "//go:embed the3xTest.weft.spv", "func newThe3xTestKernel(")
	_, stderr := call(t, 1, "gen", dir)
	mentions(t, stderr, "no function marked //weft:kernel")
}
