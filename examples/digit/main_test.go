package main

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// redraw saves a digit ten times as large, off centre, in the given colours.
func redraw(t *testing.T, from, name string, paper, ink color.Color) string {
	file, err := os.ReadFile(from)
	if err != nil {
		t.Fatal(err)
	}
	small, err := png.Decode(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	large := image.NewNRGBA(image.Rect(0, 0, 400, 300))
	for y := range 300 {
		for x := range 400 {
			large.Set(x, y, paper)
			if at := image.Pt(x/10, y/10); at.In(small.Bounds()) && small.(*image.Gray).GrayAt(at.X, at.Y).Y < 128 {
				large.Set(x, y, ink)
			}
		}
	}
	var encoded bytes.Buffer
	if filepath.Ext(name) == ".jpg" {
		err = jpeg.Encode(&encoded, large, nil)
	} else {
		err = png.Encode(&encoded, large)
	}
	path := filepath.Join(t.TempDir(), name)
	if err != nil || os.WriteFile(path, encoded.Bytes(), 0o600) != nil {
		t.Fatal("cannot write", path, err)
	}
	return path
}

func TestReadsDigitsHoweverTheyAreSaved(t *testing.T) {
	var paths, wanted []string
	for digit := range 10 {
		original := fmt.Sprintf("testdata/%d.png", digit)
		variant := []func() string{
			func() string { return redraw(t, original, "chalk.png", color.Black, color.White) },
			func() string { return redraw(t, original, "cut out.png", color.Transparent, color.Black) },
			func() string {
				return redraw(t, original, "pen.jpg", color.RGBA{230, 220, 200, 255}, color.RGBA{20, 40, 160, 255})
			},
		}[digit%3]()
		for _, path := range []string{original, variant} {
			paths, wanted = append(paths, path), append(wanted, fmt.Sprintf("%s shows the digit %d ", path, digit))
		}
	}
	var out strings.Builder
	if err := run(t.Context(), &out, paths); err != nil {
		t.Fatal(err)
	}
	for _, want := range wanted {
		if !strings.Contains(out.String(), want) {
			t.Fatalf("missing %q in\n%s", want, &out)
		}
	}
}

func TestRefusesWhatIsNoDigit(t *testing.T) {
	for path, want := range map[string]string{"main.go": "expected a PNG", redraw(t, "testdata/1.png", "blank.png", color.White, color.White): "is blank"} {
		if err := run(t.Context(), io.Discard, []string{path}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}
