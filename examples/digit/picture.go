package main

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	_ "image/gif"
	_ "image/jpeg"
	_ "image/png"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/image/draw"
)

// MNIST fits each digit in a box, and puts its centre of mass in the middle of a square.
const side, box = 28, 20

// readInk returns a picture's digit as MNIST would have it: side*side values, from 0 for paper to 1 for ink.
func readInk(path string) ([]float32, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	picture, _, err := image.Decode(bytes.NewReader(file))
	if err != nil {
		return nil, fmt.Errorf("%s: expected a PNG, JPEG or GIF picture: %w", path, err)
	}
	ink, bounds := separateInk(picture)
	if bounds.Empty() {
		return nil, fmt.Errorf("%s: the picture is blank", path)
	}
	longest := max(bounds.Dx(), bounds.Dy())
	fitted := image.NewGray16(image.Rect(0, 0, max(box*bounds.Dx()/longest, 1), max(box*bounds.Dy()/longest, 1)))
	draw.BiLinear.Scale(fitted, fitted.Rect, ink, bounds, draw.Src, nil)
	return centre(fitted), nil
}

// separateInk returns how far each pixel is from the paper's shade, and the bounds of the strokes.
func separateInk(picture image.Image) (ink *image.Gray, strokes image.Rectangle) {
	ink = image.NewGray(picture.Bounds())
	// A middle grey behind a transparent picture shows both black ink and white.
	draw.Draw(ink, ink.Rect, image.NewUniform(color.Gray{Y: 128}), image.Point{}, draw.Src)
	draw.Draw(ink, ink.Rect, picture, ink.Rect.Min, draw.Over)
	shades := slices.Sorted(slices.Values(ink.Pix))
	if len(shades) == 0 {
		return ink, strokes
	}
	paper := int(shades[len(shades)/2])
	contrast := max(paper-int(shades[0]), int(shades[len(shades)-1])-paper)
	for i, shade := range ink.Pix {
		distance := max(int(shade)-paper, paper-int(shade))
		if ink.Pix[i] = 0; 4*distance > contrast { // Fainter marks are the paper's grain.
			ink.Pix[i] = uint8(255 * distance / contrast)
			at := ink.Rect.Min.Add(image.Pt(i%ink.Stride, i/ink.Stride))
			strokes = strokes.Union(image.Rect(at.X, at.Y, at.X+1, at.Y+1))
		}
	}
	return ink, strokes
}

func centre(digit *image.Gray16) []float32 {
	mass, darkest, sumX, sumY := 0.0, 1.0, 0.0, 0.0
	for y := range digit.Rect.Dy() {
		for x := range digit.Rect.Dx() {
			v := float64(digit.Gray16At(x, y).Y)
			mass, darkest, sumX, sumY = mass+v, max(darkest, v), sumX+v*float64(x), sumY+v*float64(y)
		}
	}
	left, top := side/2-int(math.Round(sumX/max(mass, 1))), side/2-int(math.Round(sumY/max(mass, 1)))
	ink := make([]float32, side*side)
	for i := range ink {
		ink[i] = float32(float64(digit.Gray16At(i%side-left, i/side-top).Y) / darkest)
	}
	return ink
}

// sketch draws what the model sees, two rows to a line of text.
func sketch(ink []float32) string {
	var text strings.Builder
	for rows := range slices.Chunk(ink, 2*side) {
		line := make([]byte, side)
		for x := range line {
			line[x] = " .+#"[int(1.9*(rows[x]+rows[side+x]))]
		}
		if trimmed := strings.TrimRight(string(line), " "); trimmed != "" {
			text.WriteString(trimmed + "\n")
		}
	}
	return text.String()
}
