package models

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/weft/weft"
	"github.com/weft/weft/tensor"
)

// batcher is dynamic batching: the requests that arrive during one run are joined along their first axis for the next.
// No request waits for others to come.
type batcher struct {
	run      runFunc
	maxRows  int
	observe  func(requests, waiting int)
	arrivals chan *job
	stop     context.CancelFunc
	stopped  chan struct{}
	log      *slog.Logger

	// These belong to the batcher's goroutine.
	waiting   []*job // oldest first
	mixesRows bool   // A run has shown that the outputs' rows are not the inputs'.
}

// job is a request. Its outputs and error are set before done is closed.
type job struct {
	ctx     context.Context
	inputs  Tensors
	rows    int // 0 if its inputs have no first axis in common, and so it runs alone
	outputs Tensors
	err     error
	done    chan struct{}
}

type runFunc func(context.Context, Tensors) (Tensors, error)

func startBatcher(run runFunc, maxRows int, observe func(requests, waiting int), log *slog.Logger) *batcher {
	ctx, stop := context.WithCancel(context.Background())
	b := &batcher{run: run, maxRows: maxRows, observe: observe, stop: stop, log: log}
	b.arrivals = make(chan *job)
	b.stopped = make(chan struct{})
	go b.serve(ctx)
	return b
}

func (b *batcher) close() {
	b.stop()
	<-b.stopped
}

func (b *batcher) submit(ctx context.Context, inputs Tensors) (Tensors, error) {
	j := &job{ctx: ctx, inputs: inputs, rows: commonRows(inputs), done: make(chan struct{})}
	arrivals := b.arrivals
	for {
		select {
		case arrivals <- j:
			arrivals = nil
		case <-j.done:
			return j.outputs, j.err
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-b.stopped:
			return nil, weft.ErrClosed
		}
	}
}

func commonRows(tensors Tensors) int {
	rows := -1
	for _, x := range tensors {
		if len(x.Shape()) == 0 || rows >= 0 && x.Shape()[0] != rows {
			return 0
		}
		rows = x.Shape()[0]
	}
	return max(rows, 0)
}

func (b *batcher) serve(ctx context.Context) {
	defer close(b.stopped)
	for ctx.Err() == nil {
		b.collect(ctx)
		if batch := b.nextBatch(); len(batch) > 0 {
			b.runBatch(ctx, batch)
		}
	}
}

// collect takes in the requests that have arrived. With no work, it waits for one.
func (b *batcher) collect(ctx context.Context) {
	if len(b.waiting) == 0 {
		select {
		case j := <-b.arrivals:
			b.waiting = append(b.waiting, j)
		case <-ctx.Done():
		}
	}
	for {
		select {
		case j := <-b.arrivals:
			b.waiting = append(b.waiting, j)
		default:
			return
		}
	}
}

// nextBatch takes the oldest request, and those that fit with it. It drops those that nobody waits for.
func (b *batcher) nextBatch() (batch []*job) {
	var rest []*job
	rows := 0
	for _, j := range b.waiting {
		switch {
		case j.ctx.Err() != nil:
		case len(batch) == 0 || !b.mixesRows && rows+j.rows <= b.maxRows && j.fits(batch[0]):
			batch = append(batch, j)
			rows += j.rows
		default:
			rest = append(rest, j)
		}
	}
	b.waiting = rest
	return batch
}

// fits reports whether two requests differ only in their rows.
func (j *job) fits(other *job) bool {
	if j.rows == 0 || other.rows == 0 || len(j.inputs) != len(other.inputs) {
		return false
	}
	for name, x := range j.inputs {
		y := other.inputs[name]
		if y == nil || x.DType() != y.DType() || !slices.Equal(x.Shape()[1:], y.Shape()[1:]) {
			return false
		}
	}
	return true
}

// runBatch answers each request. If they fail together they run apart, so that one's bad values harm no other.
func (b *batcher) runBatch(ctx context.Context, batch []*job) {
	if len(batch) > 1 && b.runTogether(ctx, batch) == nil {
		for _, j := range batch {
			close(j.done)
		}
		return
	}
	for _, j := range batch {
		j.err = j.ctx.Err()
		if j.err == nil {
			j.outputs, j.err = b.runFor(ctx, []*job{j}, j.inputs)
		}
		close(j.done)
	}
}

// runFor runs the model for as long as any of the requests is wanted.
func (b *batcher) runFor(ctx context.Context, batch []*job, inputs Tensors) (Tensors, error) {
	b.observe(len(batch), len(b.waiting))
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var gone atomic.Int64
	for _, j := range batch {
		forget := context.AfterFunc(j.ctx, func() {
			if int(gone.Add(1)) == len(batch) {
				cancel(j.ctx.Err())
			}
		})
		defer forget()
	}
	outputs, err := b.run(ctx, inputs)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err == nil {
		b.checkRows(inputs, outputs)
	}
	return outputs, err
}

// checkRows ends batching for a model such as a detector, whose outputs have rows of their own. In a later batch their
// number might be the inputs' by chance, and clients would get each other's.
func (b *batcher) checkRows(inputs, outputs Tensors) {
	rows := commonRows(inputs)
	if b.mixesRows || rows == 0 || commonRows(outputs) == rows {
		return
	}
	b.mixesRows = true
	b.log.Warn("the outputs have other rows than the inputs, so each request now runs alone; take out --batch")
}

func (b *batcher) runTogether(ctx context.Context, batch []*job) error {
	rows := 0
	for _, j := range batch {
		rows += j.rows
		j.outputs = Tensors{}
	}
	inputs := Tensors{}
	for name, first := range batch[0].inputs {
		parts := make([][]byte, len(batch))
		for i, j := range batch {
			parts[i] = j.inputs[name].Bytes()
		}
		var err error
		if inputs[name], err = withRows(first, rows, slices.Concat(parts...)); err != nil {
			return err
		}
	}
	outputs, err := b.runFor(ctx, batch, inputs)
	if err != nil {
		return err
	}
	if b.mixesRows {
		return errors.New("the outputs have other rows than the inputs")
	}
	for name, whole := range outputs {
		data := whole.Bytes()
		rowBytes := len(data) / rows
		for _, j := range batch {
			size := j.rows * rowBytes
			if j.outputs[name], err = withRows(whole, j.rows, data[:size]); err != nil {
				return err
			}
			data = data[size:]
		}
	}
	return nil
}

// withRows returns a tensor like x, but for its first axis and its data.
func withRows(x *tensor.Tensor, rows int, data []byte) (*tensor.Tensor, error) {
	shape := slices.Clone(x.Shape())
	shape[0] = rows
	return tensor.FromBytes(x.DType(), shape, data)
}
