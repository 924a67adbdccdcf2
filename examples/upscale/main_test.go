package main

import (
	"image"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
)

func TestAStepStaysSteep(t *testing.T) {
	picture := &image.Gray{Pix: slices.Repeat([]byte{0, 0, 255, 255}, 3), Stride: 4, Rect: image.Rect(0, 0, 4, 3)}
	// The sampler gives the light 0 0 0 1/4 3/4 1 1 1, and sharpening makes 1/8 and 7/8 of the middle two.
	var row []byte
	for _, grey := range []byte{0, 0, 0, 99, 240, 255, 255, 255} {
		row = append(row, grey, grey, grey, 255)
	}
	wefttest.Each(t, func(t *testing.T, device *weft.Device) {
		got := require.Must(upscale(t.Context(), device, picture)).(*image.NRGBA)
		if want := slices.Repeat(row, 6); !slices.Equal(got.Pix, want) {
			t.Errorf("the pixels are %v, want %v", got.Pix, want)
		}
	})
}
