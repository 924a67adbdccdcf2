package pacing

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/weft/weft/internal/runtime/backend"
)

// Queue is what a Runner needs of a back end. List is its command list, or command buffer.
type Queue[List any] struct {
	// Whole has all the recording's commands, and serves the runs that are short.
	Whole List
	// Part returns a list with only some pieces. It may reuse the last one, which has finished by then.
	Part func([]Piece) (List, error)
	// Submit queues a list, and returns a serial number above 0.
	Submit func(List) (serial uint64, err error)
	// Wait returns when a submission has finished or ctx has ended.
	Wait func(ctx context.Context, serial uint64) error
	// Finish, unless nil, is called with each list once it has run.
	Finish func(List) error
	// Lost returns an error once the device is lost.
	Lost func() error
}

// Runner is the Run method of a backend.Recording.
type Runner[List any] struct {
	queue      Queue[List]
	pacer      *Pacer
	cutFlag    []byte // or nil
	driver     string // which cuts loops
	unfinished uint64 // the serial number of a cancelled run
	hasRun     bool
}

// NewRunner returns the runner of the recording that a pacer was made for.
func NewRunner[List any](pacer *Pacer, queue Queue[List]) *Runner[List] {
	return &Runner[List]{queue: queue, pacer: pacer}
}

// WatchLoops makes a run fail if a kernel sets flag, which says that the driver has ended one of its loops early.
func (r *Runner[List]) WatchLoops(flag []byte, driver string) {
	r.cutFlag = flag
	r.driver = driver
}

// Run submits the commands and waits for them, or for ctx to end.
func (r *Runner[List]) Run(ctx context.Context) (err error) {
	if r.unfinished != 0 { // A list cannot be queued twice.
		err = r.queue.Wait(ctx, r.unfinished)
	}
	if err = cmp.Or(err, ctx.Err(), r.queue.Lost()); err != nil {
		return err
	}
	r.hasRun = false
	clear(r.cutFlag)
	whole := func() error { return r.submit(ctx, r.queue.Whole) }
	part := func(pieces []Piece) error {
		list, err := r.queue.Part(pieces)
		if err != nil {
			return err
		}
		return r.submit(ctx, list)
	}
	if err := r.pacer.run(ctx, whole, part); err != nil {
		return err
	}
	r.hasRun = true
	if r.cutFlag != nil && r.cutFlag[0] != 0 {
		const format = "so long a loop is %w: %s stops a thread after 65535 turns; use the cpu device"
		return fmt.Errorf(format, backend.ErrUnsupported, r.driver)
	}
	return nil
}

// submit runs a list, and waits for it.
func (r *Runner[List]) submit(ctx context.Context, list List) (err error) {
	if r.unfinished, err = r.queue.Submit(list); err != nil {
		return err
	}
	if err := r.queue.Wait(ctx, r.unfinished); err != nil {
		return err
	}
	r.unfinished = 0
	if r.queue.Finish == nil {
		return nil
	}
	return r.queue.Finish(list)
}

// CheckTimestamps returns an error unless the last run has written all its timestamps.
func (r *Runner[List]) CheckTimestamps() error {
	if !r.hasRun {
		return errors.New("there are no timestamps until a run has finished")
	}
	return nil
}
