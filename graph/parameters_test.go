package graph_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/tensor"
)

// counters is parameters whose elements all count the runs of step. Their sizes differ, so each has its own kernel.
type counters struct {
	tensors    map[string]*tensor.Tensor
	step, read *graph.Program
}

func newCounters(t *testing.T) counters {
	dev := wefttest.Open(t, "cpu")
	c := counters{tensors: map[string]*tensor.Tensor{}}
	training := graph.New(dev)
	reading := graph.New(dev)
	var updates, values []graph.Expr
	for i := range 4 {
		name := fmt.Sprint("p", i)
		c.tensors[name] = wefttest.Closing(t, must(dev.Upload(must(tensor.Zeros(tensor.Float32, 100_000+i)))))
		p := training.Parameter(name, c.tensors[name])
		updates = append(updates, p.Assign(p.Offset(1)))
		values = append(values, reading.Parameter(name, c.tensors[name]).Identity())
	}
	c.step = compiled(t, updates...)
	c.read = compiled(t, values...)
	return c
}

// countIn returns the one number that all the tensors hold.
func countIn(t *testing.T, tensors ...*tensor.Tensor) int {
	t.Helper()
	first := must(tensor.Values[float32](tensors[0]))[0]
	for _, x := range tensors {
		for _, v := range must(tensor.Values[float32](x)) {
			if v != first {
				t.Fatalf("the parameters are partly of step %v and partly of step %v", first, v)
			}
		}
	}
	return int(first)
}

func TestNobodySeesHalfAnUpdate(t *testing.T) {
	c := newCounters(t)
	ctx, stop := context.WithCancel(t.Context())
	var trainer sync.WaitGroup
	defer trainer.Wait()
	defer stop()
	trainer.Go(func() {
		for ctx.Err() == nil {
			must(c.step.Run(context.Background()))
		}
	})
	path := filepath.Join(t.TempDir(), "checkpoint.safetensors")
	for range 20 {
		countIn(t, must(c.read.Run(ctx))...)
		countIn(t, must(c.tensors["p0"].Host()))
		require.NoError(t, tensor.SaveSafetensors(path, c.tensors, nil))
		saved, _, err := tensor.LoadSafetensors(path)
		require.NoError(t, err)
		countIn(t, saved["p0"], saved["p1"], saved["p2"], saved["p3"])
	}
}

func TestACancelledStepUpdatesAllOrNothing(t *testing.T) {
	c := newCounters(t)
	must(c.step.Run(t.Context()))
	steps := 1
	for i := range 200 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*time.Microsecond)
		_, err := c.step.Run(ctx)
		cancel()
		if err == nil {
			steps++
		} else if !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
	}
	if got := countIn(t, must(c.read.Run(t.Context()))...); got != steps {
		t.Errorf("the parameters took %d steps, and %d runs succeeded", got, steps)
	}
}

func TestAProfileMayReadTheParameters(t *testing.T) {
	c := newCounters(t)
	seen := 0
	profile := func(weft.KernelRun) { seen = countIn(t, c.tensors["p0"]) }
	must(c.step.RunWith(t.Context(), weft.RunOptions{Profile: profile}))
	if seen != 1 {
		t.Errorf("the profile saw step %d, want 1", seen)
	}
}
