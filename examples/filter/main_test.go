package main

import (
	"image"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
)

func TestAStepBecomesALine(t *testing.T) {
	picture := &image.Gray{Pix: slices.Repeat([]byte{0, 0, 0, 80, 80, 80, 80}, 11), Stride: 7, Rect: image.Rect(0, 0, 7, 11)}
	// The blur gives 0 0 20 60 80 80 80, whose differences are 0 20 60 60 20 0 0.
	want := slices.Repeat([]byte{0, 85, 255, 255, 85, 0, 0}, 11)
	wefttest.Each(t, func(t *testing.T, device *weft.Device) {
		if got := require.Must(edges(t.Context(), device, picture)); !slices.Equal(got.Pix, want) {
			t.Errorf("the edges are %v, want %v", got.Pix, want)
		}
	}, weft.WithDebug(nil))
}
