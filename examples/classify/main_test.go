package main

import (
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"math"
	"testing"
)

func TestPixelsTakeTheMiddle(t *testing.T) {
	// Red edges are cropped away. The middle is clear above, and blue below.
	picture := image.NewNRGBA(image.Rect(0, 0, 900, 300))
	fill := func(area image.Rectangle, c color.NRGBA) {
		draw.Draw(picture, area, image.NewUniform(c), image.Point{}, draw.Src)
	}
	fill(picture.Rect, color.NRGBA{R: 255, A: 255})
	fill(image.Rect(300, 0, 600, 150), color.NRGBA{})
	fill(image.Rect(300, 150, 600, 300), color.NRGBA{B: 255, A: 255})
	planes := pixels(picture, 0)
	for pixel, want := range map[int][3]float64{0: {2.2489, 2.4286, 2.64}, side*side - 1: {-2.1179, -2.0357, 2.64}} {
		for channel := range want {
			if got := planes[channel*side*side+pixel]; math.Abs(float64(got)-want[channel]) > 1e-3 {
				t.Errorf("pixel %d, channel %d is %v, want %v", pixel, channel, got, want[channel])
			}
		}
	}
}

func TestAPhotographIsTurnedUpright(t *testing.T) {
	const near, far = side / 4, 3 * side / 4
	for orientation := 1; orientation <= 8; orientation++ {
		planes, err := readPixels(fmt.Sprintf("testdata/%d.jpg", orientation))
		if err != nil {
			t.Fatal(err)
		}
		// Red, green and blue each fill one quarter.
		for quarter, pixel := range []int{near*side + near, near*side + far, far*side + near} {
			for channel := range 3 {
				if isBright := planes[channel*side*side+pixel] > 0; isBright != (channel == quarter) {
					t.Errorf("orientation %d: channel %d of quarter %d is wrong", orientation, channel, quarter)
				}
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
