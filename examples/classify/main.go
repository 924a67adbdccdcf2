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
	"log"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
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
	planes, err := readPixels(path)
	if err != nil {
		return nil, err
	}
	x, err := tensor.FromSlice(planes, 1, 3, side, side)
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
