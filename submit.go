package weft

import (
	"context"
	"errors"
	"slices"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/lifetime"
)

// Submit queues an Executable list and returns the fence that its end signals.
// A device runs its submissions one after another, in the order of these calls,
// and this one waits besides for each fence in after. Ending ctx cancels the work.
//
// The fence's Wait returns the work's error; after one, the list is Invalid.
func (l *CommandList) Submit(ctx context.Context, after ...*Fence) (*Fence, error) {
	s, err := l.enqueue(after)
	if err != nil {
		return nil, err
	}
	fence := &Fence{}
	go func() { fence.signal(s.run(ctx)) }()
	return fence, nil
}

// Run submits the list and waits for it.
func (l *CommandList) Run(ctx context.Context) error {
	s, err := l.enqueue(nil)
	if err != nil {
		return err
	}
	return s.run(ctx)
}

// submission is a Pending list and its place in the device's queue.
type submission struct {
	list    *CommandList
	after   []*Fence
	objects []*lifetime.Object // in use until the work ends
	calls   []operatorCall
	ready   <-chan struct{}
	done    chan<- struct{}
}

func (l *CommandList) enqueue(after []*Fence) (*submission, error) {
	s := &submission{list: l, after: slices.Clone(after)}
	err := l.locked(func() error {
		if err := l.expect("Submit", Executable); err != nil {
			return err
		} else if slices.Contains(after, nil) {
			return invalid("a fence to wait for is nil")
		}
		if err := s.prepare(); err != nil {
			if errors.Is(err, ErrClosed) && !slices.ContainsFunc(l.steps, func(s step) bool { return s.volatile != nil }) {
				l.state = Invalid // Only a volatile table could still be given other buffers.
			}
			return err
		}
		l.state = Pending
		s.ready, s.done = l.Device().core().Enqueue()
		return nil
	})
	if err != nil {
		s.releaseObjects()
	}
	return s, err
}

// prepare takes all that the list refers to into use, and brings its recording up to date.
func (s *submission) prepare() error {
	l := s.list
	needed := []*lifetime.Object{l.life}
	for i := range l.steps {
		step := &l.steps[i]
		if changed, err := step.refresh(); err != nil {
			return err
		} else if changed {
			l.recorded.release()
		}
		needed, s.calls = append(needed, step.objects...), append(s.calls, step.calls...)
		for _, u := range step.uses {
			needed = append(needed, u.Buffer.life)
		}
	}
	for _, call := range s.calls {
		needed = append(needed, call.operator.life)
	}
	for _, object := range needed {
		if err := object.Use(); err != nil {
			return err
		}
		s.objects = append(s.objects, object)
	}
	generations := 0
	for _, call := range s.calls {
		generation, err := call.operator.residentGeneration()
		if err != nil {
			return err
		}
		generations += generation
	}
	if l.recorded.recording != nil && l.recorded.generations == generations {
		return nil
	}
	return l.rerecord(generations)
}

func (l *CommandList) rerecord(generations int) error {
	r := l.recorded
	r.release()
	if err := l.checkBarriers(); err != nil {
		return err
	}
	var all []backend.Command
	for _, s := range l.steps {
		if s.commands == nil {
			continue
		}
		commands, err := s.commands(r)
		if err != nil {
			return about(s.name, err)
		}
		all = append(all, commands...)
	}
	recording, err := r.device.Record(all)
	if err == nil {
		r.recording, r.generations = recording, generations
	}
	return err
}

func (s *submission) releaseObjects() {
	for _, object := range s.objects {
		object.Done()
	}
}

// run waits for the submission's turn, does its work and ends the state Pending.
func (s *submission) run(ctx context.Context) (err error) {
	select {
	case <-s.ready:
		err = fault.Guard(func() error { return s.execute(ctx) })
		defer close(s.done)
	case <-ctx.Done():
		err = ctx.Err()
		go func() { // Later submissions must still wait for the earlier ones.
			<-s.ready
			close(s.done)
		}()
	}
	l := s.list
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state, l.recorded.finished = Executable, err == nil; err != nil || l.usage == OneTime {
		l.state = Invalid
	}
	s.releaseObjects()
	return about(l, err)
}

func (s *submission) execute(ctx context.Context) error {
	for _, fence := range s.after {
		if err := fence.Wait(ctx); err != nil {
			return about("waiting for a fence", err)
		}
	}
	initialized, err := checkInitialization(s.calls)
	if err != nil {
		return err
	}
	if err := s.list.recorded.recording.Run(ctx); err != nil {
		return err
	}
	for operator, persistent := range initialized {
		operator.initialized, operator.persistent = true, persistent
	}
	return nil
}

// checkInitialization returns the persistent resource of each operator that
// calls initialise, or an error unless each is initialised once before it runs.
func checkInitialization(calls []operatorCall) (map[*CompiledOperator]backend.Span, error) {
	fresh := map[*CompiledOperator]backend.Span{}
	for _, call := range calls {
		persistent, initialized := fresh[call.operator]
		if !initialized {
			persistent, initialized = call.operator.persistent, call.operator.initialized
		}
		switch {
		case call.initializes && initialized:
			return nil, invalid("%v is initialised already; that happens exactly once", call.operator)
		case call.initializes:
			fresh[call.operator] = call.Persistent
		case !initialized:
			return nil, invalid("%v is not initialised; an Initializer's dispatch must run first", call.operator)
		case persistent != call.Persistent:
			return nil, invalid("%v: the persistent resource is not the range that it was initialised with; it must not be moved", call.operator)
		}
	}
	return fresh, nil
}
