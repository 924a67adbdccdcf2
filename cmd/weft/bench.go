package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

const (
	warmUps = 3
	// warmUpTime lets the collection of what loading left behind end, and the system spread the threads over the cores.
	warmUpTime = 50 * time.Millisecond
	leastRuns  = 10
	leastTime  = time.Second
)

type benchFlags struct {
	modelFlags
	dims            dimFlags
	runs            int
	asJSON, profile bool
	trace           string
	tokens          tokenBenchFlags
}

type benchReport struct {
	Device        string       `json:"device"`
	MedianMS      float64      `json:"median_ms"`
	MinMS         float64      `json:"min_ms"`
	MaxMS         float64      `json:"max_ms"`
	Runs          int          `json:"runs"`
	FirstResultMS float64      `json:"first_result_ms"`
	Kernels       int          `json:"kernels"`
	Profile       []profileRow `json:"profile,omitempty"`
}

func newBenchCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "bench MODEL [-i NAME=FILE]... [--json]",
		Short: "Time an ONNX model with its tensors on the device",
		Long: `Time an ONNX model with its tensors on the device. It warms up for at least 3
runs and 50 ms. It then makes at least 10 runs, for at least a second; each is
submitted and waited for. Inputs that are left out are random floats, or ones
if they are integers.

With --prompt-tokens, --new-tokens or --batch it times a language model instead.`,
		Example: "  weft bench model.onnx --dim batch_size=8 --profile",
		Args:    takes("one MODEL", 1, 1),
	}
	var flags benchFlags
	flags.addTo(command)
	flags.dims.addTo(command)
	flags.tokens.addTo(command)
	command.Flags().IntVar(&flags.runs, "runs", 0, "time exactly `N` runs")
	command.Flags().BoolVar(&flags.asJSON, "json", false, "print JSON")
	command.Flags().BoolVar(&flags.profile, "profile", false, "list the kernels by time, with GB/s and FLOP/s")
	command.Flags().StringVar(&flags.trace, "trace", "", "write a trace of one run to `FILE`, for ui.perfetto.dev")
	command.RunE = func(command *cobra.Command, args []string) error {
		if command.Flags().Changed("runs") && flags.runs < 1 {
			return usagef("--runs is %d; it must be at least 1", flags.runs)
		}
		if flags.tokens.isAsked(command) {
			return flags.tokens.run(command, flags.device, args[0], flags.asJSON, flags.profile)
		}
		path, err := findModel(command, args[0])
		if err != nil {
			return err
		}
		start := time.Now()
		return flags.withModel(path, func(device *weft.Device, model *onnx.Model) (err error) {
			b := &benchmark{device: device, model: model, startup: time.Since(start)}
			defer closeInto(&err, b)
			return flags.measure(command, b)
		})
	}
	return command
}

func (f *benchFlags) measure(command *cobra.Command, b *benchmark) error {
	ctx := command.Context()
	inputs, err := f.inputs.read(b.model.Inputs(), command.ErrOrStderr())
	if err != nil {
		return err
	} else if err := fillInputs(inputs, b.model.Inputs(), f.dims); err != nil {
		return err
	} else if err := b.firstRun(ctx, inputs); err != nil {
		return err
	}
	times, err := b.timedRuns(ctx, f.runs)
	if err != nil {
		return err
	} else if err := writeOutputs(f.out, b.outputs); err != nil {
		return err
	}
	kernels, err := b.kernels(ctx, f.profile)
	if err != nil {
		return err
	}
	report := benchReport{
		Device: b.device.Adapter().String(), Runs: len(times), Kernels: len(kernels), FirstResultMS: milliseconds(b.startup),
		MedianMS: milliseconds(median(times)), MinMS: milliseconds(slices.Min(times)), MaxMS: milliseconds(slices.Max(times)),
	}
	if f.profile {
		report.Profile = profileRows(kernels)
	}
	if out := command.OutOrStdout(); f.asJSON {
		err = printJSON(out, report)
	} else {
		printProfile(out, report.Profile)
		printf(out, "device        %s\nmedian        %.4g ms over %d runs (%.4g to %.4g)\nfirst result  %.0f ms\nkernels       %d\n",
			report.Device, report.MedianMS, report.Runs, report.MinMS, report.MaxMS, report.FirstResultMS, report.Kernels)
	}
	if f.trace != "" {
		err = errors.Join(err, writeTrace(f.trace, report.Device, kernels))
	}
	return err
}

// benchmark is a model whose inputs and outputs lie on its device.
type benchmark struct {
	device  *weft.Device
	model   *onnx.Model
	inputs  map[string]*tensor.Tensor
	outputs []*tensor.Tensor
	// startup is the time to open the device, load the model, upload the inputs and run once.
	startup time.Duration
}

func (b *benchmark) firstRun(ctx context.Context, inputs map[string]*tensor.Tensor) (err error) {
	start := time.Now()
	b.inputs = map[string]*tensor.Tensor{}
	for name, x := range inputs {
		if b.inputs[name], err = b.device.Upload(x); err != nil {
			return err
		}
	}
	b.outputs, err = b.model.RunWith(ctx, b.inputs, weft.RunOptions{OnDevice: true})
	b.startup += time.Since(start)
	return err
}

func (b *benchmark) run(ctx context.Context, profile func(weft.KernelRun)) (time.Duration, error) {
	start := time.Now()
	_, err := b.model.RunWith(ctx, b.inputs, weft.RunOptions{Into: b.outputs, Profile: profile})
	return time.Since(start), err
}

// timedRuns warms up, and then returns the times of count runs or, if count is 0, of enough.
func (b *benchmark) timedRuns(ctx context.Context, count int) (times []time.Duration, err error) {
	start := time.Now()
	for n := 0; n < warmUps || time.Since(start) < warmUpTime; n++ {
		if _, err := b.run(ctx, nil); err != nil {
			return nil, err
		}
	}
	for total := time.Duration(0); len(times) < count || count == 0 && (len(times) < leastRuns || total < leastTime); {
		elapsed, err := b.run(ctx, nil)
		if err != nil {
			return nil, err
		}
		times, total = append(times, elapsed), total+elapsed
	}
	return times, nil
}

// kernels returns the kernels of one run. If steady, that is the median one of several.
func (b *benchmark) kernels(ctx context.Context, steady bool) ([]weft.KernelRun, error) {
	runs := make([][]weft.KernelRun, 1, 7)
	if steady {
		runs = runs[:cap(runs)]
	}
	for i := range runs {
		if _, err := b.run(ctx, func(k weft.KernelRun) { runs[i] = append(runs[i], k) }); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(runs, func(a, b []weft.KernelRun) int { return int(totalTime(a) - totalTime(b)) })
	return runs[len(runs)/2], nil
}

func (b *benchmark) Close() (err error) {
	for _, x := range b.inputs {
		closeInto(&err, x)
	}
	for _, x := range b.outputs {
		closeInto(&err, x)
	}
	return err
}

func median(times []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
