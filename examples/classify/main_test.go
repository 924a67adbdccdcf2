package main

import (
	"image"
	"image/color"
	"math"
	"testing"

	"github.com/disintegration/imaging"
)

func TestPixelsTakeTheMiddle(t *testing.T) {
	// Red edges are cropped away. The middle is clear above, and blue below.
	picture := imaging.Paste(imaging.New(900, 300, color.NRGBA{R: 255, A: 255}), imaging.New(300, 300, color.Transparent), image.Pt(300, 0))
	planes := pixels(imaging.Paste(picture, imaging.New(300, 150, color.NRGBA{B: 255, A: 255}), image.Pt(300, 150)))
	for pixel, want := range map[int][3]float64{0: {2.2489, 2.4286, 2.64}, side*side - 1: {-2.1179, -2.0357, 2.64}} {
		for channel := range want {
			if got := planes[channel*side*side+pixel]; math.Abs(float64(got)-want[channel]) > 1e-3 {
				t.Errorf("pixel %d, channel %d is %v, want %v", pixel, channel, got, want[channel])
			}
		}
	}
}

func TestRank(t *testing.T) {
	got := rank([]string{"cat\r", "dog"}, []float64{1000, 1000 + math.Log(3)})
	if got[0].label != "dog" || got[1].label != "cat" || math.Abs(got[0].probability-0.75) > 1e-9 {
		t.Errorf("got %v", got)
	}
}
