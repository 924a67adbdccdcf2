package models

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/weft/weft/internal/server/refusal"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

// maxRuns is how many runs of one model overlap, if it has no batching. Each has a workspace of its own,
// and a few are enough to hide the host's share of a run.
const maxRuns = 4

// Tensors are a run's inputs or outputs, by name.
type Tensors = map[string]*tensor.Tensor

// ONNX is a model that takes and gives tensors.
type ONNX struct {
	*onnx.Model
	served  *Model
	path    string
	batcher *batcher // nil unless it was asked for
	runs    chan struct{}
	waiting atomic.Int64
}

func startONNX(model *onnx.Model, served *Model, path string, log *slog.Logger) *ONNX {
	o := &ONNX{Model: model, served: served, path: path, runs: make(chan struct{}, maxRuns)}
	if served.BatchRows > 0 {
		o.batcher = startBatcher(model.Run, served.BatchRows, served.observeRun, log)
	}
	return o
}

func (o *ONNX) close() error {
	if o.batcher != nil {
		o.batcher.close()
	}
	return o.Close()
}

// Infer runs the model for a request, when its turn comes. An error is a [refusal.Error].
func (o *ONNX) Infer(ctx context.Context, inputs Tensors) (Tensors, error) {
	run := o.runAlone
	if o.batcher != nil {
		run = o.batcher.submit
	}
	outputs, err := run(ctx, inputs)
	if err != nil {
		refused := refusal.OfRun(err)
		// Clients know no paths.
		refused.Message = strings.ReplaceAll(refused.Message, strconv.Quote(o.path), strconv.Quote(o.served.Name))
		return nil, refused
	}
	return outputs, nil
}

func (o *ONNX) runAlone(ctx context.Context, inputs Tensors) (Tensors, error) {
	o.waiting.Add(1)
	select {
	case o.runs <- struct{}{}:
		defer func() { <-o.runs }()
		o.served.observeRun(1, int(o.waiting.Add(-1)))
		return o.Run(ctx, inputs)
	case <-ctx.Done():
		o.waiting.Add(-1)
		return nil, ctx.Err()
	}
}

// checkRows refuses batching for a model whose file rules it out.
func checkRows(inputs, outputs []onnx.Port) error {
	for _, port := range slices.Concat(inputs, outputs) {
		isOpen := port.AnyShape || len(port.Desc.Sizes) > 0 && port.Desc.Sizes[0] == tensor.Dynamic
		if !port.Optional && (port.Sequence || !isOpen) {
			return fmt.Errorf("--batch needs tensors whose first axis may have any size, and %q is %v", port.Name, port.Desc)
		}
	}
	rows := rowSymbols(inputs)
	for _, port := range outputs {
		for axis := 1; axis < len(port.Desc.Sizes); axis++ {
			if rows[port.Desc.Symbol(axis)] {
				return fmt.Errorf("--batch needs the inputs' rows along an output's first axis alone, and %q is %v",
					port.Name, port.Desc)
			}
		}
	}
	return nil
}

// rowSymbols returns the names that inputs give to their first axis and to no other. Some exporters have one name for all.
func rowSymbols(inputs []onnx.Port) map[string]bool {
	rows := map[string]bool{}
	for _, port := range inputs {
		if !port.Optional && len(port.Desc.Sizes) > 0 {
			rows[port.Desc.Symbol(0)] = true
		}
	}
	for _, port := range inputs {
		for axis := 1; axis < len(port.Desc.Sizes); axis++ {
			delete(rows, port.Desc.Symbol(axis))
		}
	}
	delete(rows, "")
	return rows
}

// warm compiles the model for each size of batch, and runs it on made-up inputs. The model may refuse those, and yet
// be sound. Its first request then waits for the compiler.
func (o *ONNX) warm(ctx context.Context, options Options, log *slog.Logger) error {
	if o.batcher != nil {
		if err := checkRows(o.Inputs(), o.Outputs()); err != nil {
			return err
		}
	}
	err := o.warmSizes(ctx, options)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err == nil || errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	if refusal.OfRun(err).Cause != nil {
		return err
	}
	log.Warn("the model refused the inputs made up to warm it; --dim gives their sizes", "error", err)
	return nil
}

func (o *ONNX) warmSizes(ctx context.Context, options Options) error {
	shapes := o.shapes(options.Dims, 0)
	// An error here comes again in the run, unless it is that the model's structure depends on values.
	_ = o.Prepare(ctx, shapes)
	// Only now does time count, since made-up values may keep a loop going for ever.
	ctx, cancel := context.WithTimeout(ctx, options.WarmUp)
	defer cancel()
	inputs := Tensors{}
	for _, port := range o.Inputs() {
		if shape, ok := shapes[port.Name]; ok {
			var err error
			if inputs[port.Name], err = tensor.Zeros(port.Desc.Type, shape...); err != nil {
				return err
			}
		}
	}
	if _, err := o.Run(ctx, inputs); err != nil {
		return err
	}
	for rows := 1; rows <= o.served.BatchRows; rows++ {
		if err := o.Prepare(ctx, o.shapes(options.Dims, rows)); err != nil {
			return err
		}
	}
	return nil
}

// shapes returns those of the required inputs, with so many rows unless that is 0.
func (o *ONNX) shapes(dims map[string]int, rows int) onnx.Shapes {
	shapes := onnx.Shapes{}
	for _, port := range o.Inputs() {
		if port.Optional || port.Sequence || port.AnyShape {
			continue
		}
		shape := slices.Clone(port.Desc.Sizes)
		for axis := range shape {
			size, isGiven := dims[port.Desc.Symbol(axis)]
			switch {
			case shape[axis] != tensor.Dynamic:
			case axis == 0 && rows > 0:
				shape[axis] = rows
			case isGiven:
				shape[axis] = size
			default:
				shape[axis] = 1
			}
		}
		shapes[port.Name] = shape
	}
	return shapes
}
