// Command pretrained is the half of check.py that runs weft. It reads a job from
// standard input, runs one loaded model on each set of inputs, and reports in JSON.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/examples/internal/language"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

type job struct {
	Model, Folder, Device        string
	Feeds, Runs, Threads, Tokens int
	Prompt                       []int64
}

type report struct {
	Milliseconds      []float64 `json:"ms"`
	Tokens            []int64   `json:"tokens"`
	TokenMilliseconds float64   `json:"token_ms"`
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	var j job
	if err := json.NewDecoder(os.Stdin).Decode(&j); err != nil {
		return err
	}
	dev, err := weft.Open(weft.WithAdapter(j.Device), weft.WithThreads(j.Threads))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()
	model, err := onnx.Load(dev, j.Model)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, model.Close()) }()

	r := report{Milliseconds: make([]float64, j.Feeds)}
	for feed := range j.Feeds {
		if r.Milliseconds[feed], err = j.runFeed(ctx, model, feed); err != nil {
			return err
		}
	}
	if len(j.Prompt) > 0 {
		var times []time.Duration
		start := time.Now()
		for token, err := range language.Generate(ctx, dev, model, j.Prompt, j.Tokens) {
			if err != nil {
				return err
			}
			r.Tokens, times, start = append(r.Tokens, token), append(times, time.Since(start)), time.Now()
		}
		r.TokenMilliseconds = medianMilliseconds(times)
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}

func (j job) runFeed(ctx context.Context, model *onnx.Model, feed int) (milliseconds float64, err error) {
	path := func(role string, slot int) string {
		return filepath.Join(j.Folder, fmt.Sprintf("%s_%d_%d.npy", role, feed, slot))
	}
	inputs := map[string]*tensor.Tensor{}
	for slot, port := range model.Inputs() {
		if inputs[port.Name], err = tensor.LoadNPY(path("input", slot)); err != nil {
			return 0, err
		}
	}
	var outputs []*tensor.Tensor
	times := make([]time.Duration, j.Runs)
	for i := range times {
		start := time.Now()
		if outputs, err = model.RunWith(ctx, inputs, weft.RunOptions{}); err != nil {
			return 0, err
		}
		times[i] = time.Since(start)
	}
	for slot, y := range outputs {
		err = errors.Join(err, tensor.SaveNPY(path("output", slot), y))
	}
	return medianMilliseconds(times), err
}

func medianMilliseconds(times []time.Duration) float64 {
	slices.Sort(times)
	return 1e3 * times[len(times)/2].Seconds()
}
