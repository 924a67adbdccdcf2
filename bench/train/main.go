// Train times one training step of a network, and prints the figures as JSON. ../train.py runs it beside PyTorch.
//
//	go run ./bench/train -network gpt -precision bfloat16 -profile
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/nn"
	"github.com/weft/weft/tensor"
)

var (
	network   = flag.String("network", "gpt-small", strings.Join(slices.Sorted(maps.Keys(workloads)), ", "))
	precision = flag.String("precision", "float32", "float32 or bfloat16")
	adapter   = flag.String("device", "", "cpu, cuda or vulkan")
	threads   = flag.Int("threads", 0, "on the processor")
	steps     = flag.Int("steps", 10, "how many to time")
	save      = flag.String("save", "", "write the initial weights and the batch to this safetensors `file`")
	profile   = flag.Bool("profile", false, "print the kernels of one step to standard error")
)

// budget is more than any workload needs. What is left of it tells how much weft has allocated.
const budget = 20 << 30

// checkedSteps is how many losses are given, for comparing with PyTorch's.
const checkedSteps = 3

type figures struct {
	Losses      []float64 `json:"losses"`
	FirstStepMS float64   `json:"first_step_ms"`
	MedianMS    float64   `json:"median_ms"`
	LeastMS     float64   `json:"least_ms"`
	Megabytes   float64   `json:"megabytes"`
}

func main() {
	flag.Parse()
	log.SetFlags(0)
	w, isKnown := workloads[*network]
	if !isKnown || *steps < 1 {
		flag.Usage()
		os.Exit(2)
	}
	measured, err := measure(context.Background(), w)
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(measured)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func measure(ctx context.Context, w workload) (f figures, err error) {
	device, err := weft.Open(weft.WithAdapter(*adapter), weft.WithThreads(*threads), weft.WithMemoryBudget(budget))
	if err != nil {
		return f, err
	}
	parameters := nn.NewParameters(device, 1)
	batch, err := w.batch(rand.New(rand.NewPCG(1, 2)))
	if err != nil {
		return f, err
	}
	n := parameters.Training()
	n.SetPrecision(weft.Precision(*precision))
	inputs := make([]graph.Expr, len(batch))
	for i, x := range batch {
		inputs[i] = n.Input(fmt.Sprint("input", i), x.Desc())
		batch[i], err = device.Upload(x)
		if err != nil {
			return f, err
		}
	}
	loss := w.loss(n, inputs)
	if err := errors.Join(n.Err(), saveStart(parameters, batch)); err != nil {
		return f, err
	}

	start := time.Now()
	optimiser, rate := w.optimiser()
	trainer, err := n.Trainer(loss, nn.Options{Optimiser: optimiser})
	if err != nil {
		return f, err
	}
	var times []float64
	for range checkedSteps + *steps {
		value, err := trainer.Step(ctx, rate, batch...)
		if err != nil {
			return f, err
		}
		f.Losses = append(f.Losses, value)
		times = append(times, 1e3*time.Since(start).Seconds())
		start = time.Now()
	}
	f.Losses = f.Losses[:checkedSteps]
	f.FirstStepMS = times[0]
	times = slices.Sorted(slices.Values(times[checkedSteps:]))
	f.LeastMS = times[0]
	f.MedianMS = times[len(times)/2]
	free, err := device.FreeBytes()
	f.Megabytes = float64(budget-free) / 1e6
	if err != nil || !*profile {
		return f, err
	}
	kernels := map[string][]weft.KernelRun{}
	trainer.Profile = func(k weft.KernelRun) {
		summary, _, _ := strings.Cut(k.Loops, "\n")
		kernels[summary] = append(kernels[summary], k)
	}
	_, err = trainer.Step(ctx, rate, batch...)
	printProfile(os.Stderr, kernels)
	return f, err
}

func saveStart(parameters *nn.Parameters, batch []*tensor.Tensor) error {
	if *save == "" {
		return nil
	}
	tensors := parameters.Weights()
	for i, x := range batch {
		tensors[fmt.Sprint("input", i)] = x
	}
	return tensor.SaveSafetensors(*save, tensors, nil)
}

// printProfile lists each kind of kernel, the slowest first.
func printProfile(w io.Writer, kernels map[string][]weft.KernelRun) {
	totals := map[string]time.Duration{}
	for summary, runs := range kernels {
		for _, k := range runs {
			totals[summary] += k.Duration
		}
	}
	slowestFirst := func(a, b string) int { return cmp.Compare(totals[b], totals[a]) }
	for _, summary := range slices.SortedFunc(maps.Keys(totals), slowestFirst) {
		runs := kernels[summary]
		_, _ = fmt.Fprintf(w, "%9.3f ms %4d × %s  %s\n", 1e3*totals[summary].Seconds(), len(runs), runs[0].Name, summary)
	}
}
