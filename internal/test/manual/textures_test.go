package manual

import (
	"errors"
	"image"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/shader"
)

func TestAFirstTexture(t *testing.T) {
	ctx := t.Context()
	code, err := shader.Compile(ctx, "tile.hlsl", []byte(snippets("docs/textures.md", "hlsl")[0]), shader.Options{})
	if errors.Is(err, shader.ErrNoCompiler) {
		t.Skip(err)
	}
	require.NoError(t, err)
	device := wefttest.Open(t, "cpu")
	kernel := wefttest.Closing(t, require.Must(device.NewKernel(code, weft.KernelOptions{})))
	photo := &image.Gray{Pix: []uint8{10, 30, 80, 80}, Stride: 4, Rect: image.Rect(0, 0, 4, 1)}

	tiled := image.NewNRGBA(photo.Bounds())
	args := weft.Args{"t0": photo, "s0": weft.Sampler("linear,wrap"), "u0": tiled}
	err = kernel.Run(ctx, kernel.Groups(tiled.Rect.Dx(), tiled.Rect.Dy()), args)
	require.NoError(t, err)
	if want := slices.Repeat([]uint8{20, 20, 20, 255, 80, 80, 80, 255}, 2); !slices.Equal(tiled.Pix, want) {
		t.Errorf("the tiles are %v, want %v", tiled.Pix, want)
	}

	chain, err := device.NewTexture(weft.Texture{Format: "rgba8_srgb", Levels: 2, Data: photo})
	require.NoError(t, err)
	wefttest.Closing(t, chain)
	args = weft.Args{"t0": chain.Level(0), "s0": weft.Sampler("linear"), "u0": chain.Level(1)}
	require.NoError(t, kernel.Run(ctx, [3]int{1, 1, 1}, args))
	half, err := chain.Level(1).Image()
	require.NoError(t, err)
	if got := half.(*image.NRGBA).Pix[4:]; !slices.Equal(got, []uint8{80, 80, 80, 255}) {
		t.Errorf("the last texel of level 1 is %v, want the photo's last", got)
	}
}
