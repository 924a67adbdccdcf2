package reliability

import (
	"bytes"
	"context"
	"math"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

func load(t *testing.T, dev *weft.Device, path string) *onnx.Model {
	t.Helper()
	model, err := onnx.Load(dev, path)
	require.NoError(t, err)
	return wefttest.Closing(t, model)
}

func errorOf[T any](_ T, err error) error { return err }

func TestConcurrentRunsEqualSerialOnes(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		shapes, rounds := []inputs{tokens(1, 3), tokens(2, 4), tokens(1, 9)}, 1
		if *long {
			shapes, rounds = append(shapes, tokens(1, 1), tokens(3, 33), tokens(5, 16)), 12
		}
		// The serial results come from a model of their own, so that the shared one is compiled under contention.
		serial, shared := load(t, dev, encoder), load(t, dev, encoder)
		var want [][]byte
		for _, in := range shapes {
			want = append(want, require.Must(serial.Run(t.Context(), in))["y"].Bytes())
		}
		var group sync.WaitGroup
		for worker := range 64 {
			group.Go(func() {
				for round := range rounds {
					k := (worker + round) % len(shapes)
					if got, err := shared.Run(t.Context(), shapes[k]); err != nil || !bytes.Equal(got["y"].Bytes(), want[k]) {
						t.Errorf("worker %d, shape %d: got %v, %v, which is not the serial result", worker, k, got, err)
					}
				}
			})
		}
		for _, other := range []func(context.Context, *weft.Device) error{useOperator, useOperator, useLoop, useModel} {
			group.Go(func() {
				for range rounds {
					if err := other(t.Context(), dev); err != nil {
						t.Error(err)
					}
				}
			})
		}
		if err := serial.Close(); err != nil { // It shares kernels with the model that is running.
			t.Error(err)
		}
		group.Wait()
	})
}

func TestMisuseOfAModel(t *testing.T) {
	dev, other := wefttest.Open(t, "cpu"), wefttest.Open(t, "cpu")
	model := load(t, dev, encoder)
	require.Must(model.RunWith(t.Context(), tokens(1, 2), weft.RunOptions{Profile: func(weft.KernelRun) {
		wefttest.Refused(t, model.Close(), weft.ErrBusy, "encoder.onnx")
	}}))
	foreign := wefttest.Closing(t, require.Must(other.Upload(tokens(1, 2)["ids"])))
	wefttest.Refused(t, errorOf(model.Run(t.Context(), inputs{"ids": foreign})), nil, "another device")
	require.NoError(t, errorOf(model.Run(t.Context(), tokens(1, 2))), model.Close())
	wefttest.Refused(t, model.Close(), weft.ErrClosed)
	wefttest.Refused(t, errorOf(model.Run(t.Context(), tokens(1, 2))), weft.ErrClosed)
}

func TestCancellingEndsAnEndlessLoop(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		model := load(t, dev, counter)
		require.Must(model.Run(t.Context(), turns(1)))
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		wefttest.Refused(t, errorOf(model.Run(ctx, turns(math.MaxInt64))), context.DeadlineExceeded)
		deadline, _ := ctx.Deadline()
		t.Log("returned", time.Since(deadline), "after the deadline")
		wefttest.Holds(t, require.Must(model.Run(t.Context(), turns(5)))["y"], []float64{10})
	})
}

// Only the processor can leave a kernel; a GPU would stay in it.
func TestCancellingEndsAnEndlessShader(t *testing.T) {
	for _, name := range []string{"cpu", "reference"} {
		code := require.Must(os.ReadFile("testdata/endless.spv"))
		kernel := wefttest.Closing(t, require.Must(wefttest.Open(t, name).NewKernel(code, weft.KernelOptions{})))
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		state := tensor.Vector[uint32](0, 0)
		wefttest.Refused(t, kernel.Run(ctx, [3]int{1, 1, 1}, weft.Args{"0": state}), context.DeadlineExceeded)
		deadline, _ := ctx.Deadline()
		t.Log(name, "returned", time.Since(deadline), "after the deadline")
		cancel()
		state = tensor.Vector[uint32](7, 0)
		require.NoError(t, kernel.Run(t.Context(), [3]int{1, 1, 1}, weft.Args{"0": state}))
		wefttest.Holds(t, state, []float64{7, 105}, 2)
	}
}

// A cancelled run may leave work on a GPU. That must not reach the memory of the runs that follow.
func TestCancelledRunsDoNotDisturbLaterOnes(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		in, rounds := tokens(2, 4), 10
		if *long && dev.Adapter().Kind != weft.Software {
			in, rounds = tokens(16, 1024), 40
		}
		model := load(t, dev, encoder)
		require.Must(model.Run(t.Context(), in))
		start := time.Now()
		want := require.Must(model.Run(t.Context(), in))["y"]
		whole, marker := time.Since(start), require.Must(tensor.Zeros(want.DType(), want.Shape()...))
		for round := range rounds {
			ctx, cancel := context.WithTimeout(t.Context(), whole*time.Duration(round)/time.Duration(rounds))
			cut := &task{}
			runOnDevice(ctx, cut, model, in)
			if err := cut.end(); err != nil {
				wefttest.Refused(t, err, context.DeadlineExceeded)
			}
			cancel()
			reused := require.Must(dev.Upload(marker))
			got := require.Must(model.Run(t.Context(), in))["y"]
			if !bytes.Equal(got.Bytes(), want.Bytes()) || !bytes.Equal(require.Must(reused.Host()).Bytes(), marker.Bytes()) {
				t.Errorf("round %d: a result or a later tensor changed", round)
			}
			require.NoError(t, reused.Close())
		}
	})
}
