// Classify names what a photograph shows, with a pretrained ResNet-50.
//
//	python examples/pretrained/export.py resnet50 models/resnet50
//	go run ./examples/classify models/resnet50 PHOTOGRAPH...
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"log"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/disintegration/imaging"
	_ "golang.org/x/image/webp"

	"github.com/weft/weft"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

// The model saw the middle of each picture, with ImageNet's colour statistics taken out.
const resized, side = 256, 224

var (
	mean      = [3]float32{0.485, 0.456, 0.406}
	deviation = [3]float32{0.229, 0.224, 0.225}
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Print("usage: classify FOLDER PHOTOGRAPH...\nFOLDER holds model.onnx and labels.txt, as examples/pretrained/export.py writes them")
		os.Exit(2)
	}
	if err := run(context.Background(), os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, folder string, photographs []string) (err error) {
	text, err := os.ReadFile(filepath.Join(folder, "labels.txt"))
	if err != nil {
		return err
	}
	labels := strings.Split(strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")), "\n")
	dev, err := weft.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()
	model, err := onnx.Load(dev, filepath.Join(folder, "model.onnx"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, model.Close()) }()

	for _, path := range photographs {
		guesses, err := classify(ctx, model, labels, path)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		fmt.Println(path)
		for _, g := range guesses[:min(5, len(guesses))] {
			fmt.Printf("%7.1f%%  %s\n", 100*g.probability, g.label)
		}
	}
	return nil
}

type guess struct {
	label       string
	probability float64
}

func classify(ctx context.Context, model *onnx.Model, labels []string, path string) ([]guess, error) {
	picture, err := imaging.Open(path, imaging.AutoOrientation(true))
	if err != nil {
		return nil, err
	}
	x, err := tensor.FromSlice(pixels(picture), 1, 3, side, side)
	if err != nil {
		return nil, err
	}
	outputs, err := model.Run(ctx, map[string]*tensor.Tensor{"pixel_values": x})
	if err != nil {
		return nil, err
	}
	logits, err := outputs[model.Outputs()[0].Name].Float64s()
	if err != nil {
		return nil, err
	} else if len(logits) != len(labels) {
		return nil, fmt.Errorf("the model has %d classes, but labels.txt has %d lines", len(logits), len(labels))
	}
	return rank(labels, logits), nil
}

// pixels returns the picture's three planes as the model takes them. What is transparent is white.
func pixels(picture image.Image) []float32 {
	middle := imaging.Fill(picture, resized, resized, imaging.Center, imaging.CatmullRom)
	middle = imaging.OverlayCenter(imaging.New(side, side, color.White), middle, 1)
	planes := make([]float32, 3*side*side)
	for i := range planes {
		channel, pixel := i/(side*side), i%(side*side)
		planes[i] = (float32(middle.Pix[4*pixel+channel])/255 - mean[channel]) / deviation[channel]
	}
	return planes
}

// rank returns the softmax of the logits, the most likely first.
func rank(labels []string, logits []float64) (guesses []guess) {
	peak, total := slices.Max(logits), 0.0
	for _, logit := range logits {
		total += math.Exp(logit - peak)
	}
	for i, logit := range logits {
		guesses = append(guesses, guess{strings.TrimSpace(labels[i]), math.Exp(logit-peak) / total})
	}
	slices.SortStableFunc(guesses, func(a, b guess) int { return cmp.Compare(b.probability, a.probability) })
	return guesses
}
