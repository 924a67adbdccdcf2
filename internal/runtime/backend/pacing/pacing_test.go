package pacing

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

var laptop = backend.Adapter{Kind: backend.Integrated, Caps: ir.Capabilities{Multiprocessors: 8, SubgroupSize: 64}}

// kernel takes a fixed time for each group on a pretended device.
type kernel struct {
	backend.Kernel
	pace      *Pace
	groupTime time.Duration
}

// looping returns a kernel with a loop of so many turns, or of a count from memory if that is 0.
func looping(turns int, groupTime time.Duration) *kernel {
	b := ir.NewBuilder("looping", ir.Threads, laptop.Caps)
	b.Kernel.GroupSize[0] = 128
	at, zero := ir.Access{Memory: b.Buffer(false), Elem: tensor.Int32}, b.Int(ir.I32, 0)
	end := b.Int(ir.I32, int64(turns))
	if turns == 0 {
		end = b.Load(at, 1, zero, nil)
	}
	b.Each(zero, end, 1, func(i *ir.Value) { b.Store(at, zero, i, nil) })
	return &kernel{pace: NewPace(b.Finish(), laptop), groupTime: groupTime}
}

// simulation runs a recording against a clock of its own.
type simulation struct {
	*Pacer
	commands []backend.Command
	clock    time.Time
}

func simulate(commands ...backend.Command) *simulation {
	s := &simulation{commands: commands}
	s.Pacer = New(laptop, commands, func(k backend.Kernel) *Pace { return k.(*kernel).pace })
	s.now = func() time.Time { return s.clock }
	return s
}

// run returns the time of each submission, and checks that every group ran once, in order.
func (s *simulation) run(ctx context.Context, t *testing.T) (times []time.Duration, err error) {
	const latency = 20 * time.Microsecond
	var all []Piece
	for i, command := range s.commands {
		switch c := command.(type) {
		case backend.Dispatch:
			all = append(all, Piece{Command: i, Count: c.Groups})
		case backend.Copy:
			all = append(all, Piece{Command: i, Count: [3]int{c.From.Size, 1, 1}})
		default:
			all = append(all, Piece{Command: i})
		}
	}
	var at position
	part := func(pieces []Piece) error {
		took := latency
		for _, p := range pieces {
			grid := all[p.Command].Count
			if (position{p.Command, (p.First[2]*grid[1]+p.First[1])*grid[0] + p.First[0]}) != at {
				t.Fatalf("%v does not start at %v", p, at)
			}
			count := p.Count[0] * p.Count[1] * p.Count[2]
			at.group += count
			if at.group == grid[0]*grid[1]*grid[2] {
				at = position{command: at.command + 1}
			}
			if c, ok := s.commands[p.Command].(backend.Dispatch); ok {
				took += time.Duration(count) * c.Kernel.(*kernel).groupTime
			} else {
				took += time.Duration(count / 5) // 5 GB/s
			}
		}
		s.clock = s.clock.Add(took)
		times = append(times, took)
		return nil
	}
	err = s.Pacer.run(ctx, func() error { return part(all) }, part)
	if err == nil && at.command != len(all) {
		t.Fatalf("the run ended at %v", at)
	}
	return times, err
}

func TestLongRunsHaveShortSubmissions(t *testing.T) {
	const groupTime = 100 * time.Microsecond
	many := backend.Dispatch{Kernel: looping(0, groupTime), Groups: [3]int{50, 1, 1}}
	for name, commands := range map[string][]backend.Command{
		"known loops":   {backend.Dispatch{Kernel: looping(2000, groupTime), Groups: [3]int{200000, 1, 1}}},
		"stated cost":   {backend.Dispatch{Kernel: looping(0, groupTime), Groups: [3]int{200000, 1, 1}, ItemCost: 5e6}},
		"unknown loops": {backend.Timestamp{}, backend.Dispatch{Kernel: looping(0, groupTime), Groups: [3]int{77, 61, 43}}},
		"many short":    slices.Repeat([]backend.Command{many, backend.Timestamp{}}, 3000),
		"a copy":        {backend.Copy{From: backend.Span{Size: 60<<30 + 5}}},
	} {
		s := simulate(commands...)
		for range 2 {
			start := s.clock
			times := require.Must(s.run(t.Context(), t))
			total := s.clock.Sub(start)
			if total < 10*time.Second || slices.Max(times) > 250*time.Millisecond || len(times) > int(total/(Target/10)) {
				t.Errorf("%s: %v in %d submissions of up to %v", name, total, len(times), slices.Max(times))
			}
		}
	}
}

func TestShortRunsBecomeOneSubmission(t *testing.T) {
	// Both are far quicker than is assumed.
	commands := slices.Repeat([]backend.Command{
		backend.Dispatch{Kernel: looping(1000, 10*time.Nanosecond), Groups: [3]int{2000, 1, 1}},
		backend.Dispatch{Kernel: looping(0, 10*time.Nanosecond), Groups: [3]int{2000, 1, 1}},
	}, 50)
	s := simulate(commands...)
	require.Must(s.run(t.Context(), t))
	for name, later := range map[string]*simulation{"the next run": s, "another recording": simulate(commands...)} {
		if times := require.Must(later.run(t.Context(), t)); len(times) != 1 {
			t.Errorf("%s has the submissions %v", name, times)
		}
	}
}

func TestRunThatHasGrownIsCutAgain(t *testing.T) {
	k := looping(0, time.Microsecond)
	s := simulate(backend.Dispatch{Kernel: k, Groups: [3]int{10000, 1, 1}})
	require.Must(s.run(t.Context(), t))
	k.groupTime *= 50
	require.Must(s.run(t.Context(), t))
	if times := require.Must(s.run(t.Context(), t)); slices.Max(times) > 2*Target {
		t.Errorf("the submissions take %v", times)
	}
}

func TestCancellingActsBetweenSubmissions(t *testing.T) {
	s := simulate(backend.Dispatch{Kernel: looping(2000, time.Millisecond), Groups: [3]int{100000, 1, 1}})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s.now = func() time.Time {
		if s.clock.Sub(time.Time{}) > time.Second {
			cancel()
		}
		return s.clock
	}
	_, err := s.run(ctx, t)
	if took := s.clock.Sub(time.Time{}); !errors.Is(err, context.Canceled) || took > 1250*time.Millisecond {
		t.Errorf("the run gave %v after %v", err, took)
	}
}
