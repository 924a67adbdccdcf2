// Digit reads a handwritten digit from each PNG, JPEG or GIF file that it is given.
//
//	go run ./examples/digit examples/digit/testdata/7.png
//
// The model, digit.onnx, is a small convolutional network that train.py trained
// on MNIST, the digits that Yann LeCun, Corinna Cortes and Christopher J. C.
// Burges prepared from NIST's handwriting samples. The pictures in testdata are
// MNIST digits that the training never saw.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

//go:embed digit.onnx
var modelFile []byte

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Print("usage: digit PICTURE...")
		os.Exit(2)
	}
	if err := run(context.Background(), os.Stdout, os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, pictures []string) (err error) {
	dev, err := weft.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()
	model, err := onnx.LoadBytes(dev, modelFile)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, model.Close()) }()

	for _, path := range pictures {
		ink, err := readInk(path)
		if err != nil {
			return err
		}
		digit, probability, err := classify(ctx, model, ink)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(out, "%s%s shows the digit %d (%.1f%% sure, on %v)\n", sketch(ink), path, digit, 100*probability, dev.Adapter())
		if err != nil {
			return err
		}
	}
	return nil
}

func classify(ctx context.Context, model *onnx.Model, ink []float32) (digit int, probability float32, err error) {
	image, err := tensor.FromSlice(ink, 1, 1, side, side)
	if err != nil {
		return 0, 0, err
	}
	outputs, err := model.Run(ctx, map[string]*tensor.Tensor{"image": image})
	if err != nil {
		return 0, 0, err
	}
	probabilities, err := tensor.Values[float32](outputs["probabilities"])
	if err != nil {
		return 0, 0, err
	}
	probability = slices.Max(probabilities)
	return slices.Index(probabilities, probability), probability, nil
}
