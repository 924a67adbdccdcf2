package exec

import (
	"context"
	"runtime"
	"sync"

	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/tensor"
)

// segment is a part of a program that the device does without the host. It owns
// its weights, and an instance for each run that is in progress.
type segment struct {
	*compiled
	graph                 *node.Graph
	constants, persistent block

	mu   sync.Mutex
	idle []*instance
}

func newSegment(d *Device, g *node.Graph, o Options) (*segment, error) {
	c, err := compile(d, g, o)
	if err != nil {
		return nil, err
	}
	s := &segment{compiled: c, graph: g}
	if err := s.initialize(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *segment) initialize() error {
	if err := s.upload(s.run, &s.constants); err != nil || len(s.init.members) == 0 {
		return err
	}
	var raw, temporary block
	var control control
	defer s.init.unload()
	defer control.release()
	defer temporary.release()
	defer raw.release()
	f, err := s.init.frame(context.Background(), nil, nil)
	if err != nil {
		return err
	}
	if err := firstError(
		func() error { return s.upload(s.init, &raw) },
		func() error { return s.persistent.reserve(s.device, s.weights.persistentBytes, backend.OnDevice) },
		func() error { return temporary.reserve(s.device, f.layout.bytes, backend.OnDevice) },
		func() error { return control.load(s.device, f) },
	); err != nil {
		return err
	}
	bound := memories{Bindings{Persistent: s.persistent.span(), Temporary: temporary.span()}, &s.weights, control.params.span(), control.status.span()}
	if err := s.runInit(f, f.commands(bound)); err != nil {
		return err
	}
	return control.fault(f)
}

// firstError runs steps until one fails.
func firstError(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (d *Device) runOnce(ctx context.Context, commands []backend.Command) error {
	recording, err := d.Record(commands)
	if err != nil {
		return err
	}
	defer recording.Release()
	return recording.Run(ctx)
}

// execute fills outputs, which the caller has made and checked.
func (s *segment) execute(ctx context.Context, sizes sym.Values, inputs, outputs []*tensor.Tensor, o RunOptions) error {
	s.mu.Lock()
	var in *instance
	if last := len(s.idle) - 1; last >= 0 {
		in, s.idle = s.idle[last], s.idle[:last]
	} else {
		in = &instance{segment: s, ports: make([]port, len(inputs)+len(outputs))}
	}
	s.mu.Unlock()

	err := in.execute(ctx, sizes, inputs, outputs, o)

	s.mu.Lock()
	defer s.mu.Unlock()
	// After a failure the device may still be at work in the instance's memory.
	if err != nil || len(s.idle) >= 2*runtime.GOMAXPROCS(0) {
		in.close()
	} else {
		s.idle = append(s.idle, in)
	}
	return err
}

func (s *segment) close() {
	for _, in := range s.idle {
		in.close()
	}
	s.idle = nil
	s.run.unload()
	s.constants.release()
	s.persistent.release()
}
