package models

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

var errNegative = errors.New("a value is negative")

// heldModel gives back its input, each time that it is let.
type heldModel struct {
	let  chan struct{}
	rows []int // of each run
}

func (m *heldModel) run(ctx context.Context, inputs Tensors) (Tensors, error) {
	m.rows = append(m.rows, inputs["x"].Shape()[0])
	select {
	case <-m.let:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if slices.Min(require.Must(tensor.Values[int32](inputs["x"]))) < 0 {
		return nil, errNegative
	}
	return Tensors{"y": inputs["x"]}, nil
}

// ask submits a request, and returns once it waits.
func ask(ctx context.Context, t *testing.T, b *batcher, want error, width int, values ...int32) {
	x := require.Must(tensor.FromSlice(values, len(values)/width, width))
	go func() {
		outputs, err := b.submit(ctx, Tensors{"x": x})
		if !errors.Is(err, want) || err == nil && outputs["y"].String() != x.String() {
			t.Errorf("%v gave %v and %v", x, outputs, err)
		}
	}()
	synctest.Wait()
}

func withBatcher(t *testing.T, wantedRows []int, submit func(*testing.T, *batcher)) {
	synctest.Test(t, func(t *testing.T) {
		model := &heldModel{let: make(chan struct{})}
		b := startBatcher(model.run, 4, func(_, _ int) {}, slog.New(slog.DiscardHandler))
		defer b.close()
		submit(t, b)
		close(model.let)
		synctest.Wait()
		if !slices.Equal(model.rows, wantedRows) {
			t.Errorf("the runs had %v rows; want %v", model.rows, wantedRows)
		}
	})
}

func TestRequestsOfOneWidthAreJoinedUpToTheLimit(t *testing.T) {
	withBatcher(t, []int{1, 4, 1, 2, 5}, func(t *testing.T, b *batcher) {
		ask(t.Context(), t, b, nil, 1, 1)
		ask(t.Context(), t, b, nil, 1, 2, 3, 4)
		ask(t.Context(), t, b, nil, 2, 5, 6)
		ask(t.Context(), t, b, nil, 1, 7, 8)
		ask(t.Context(), t, b, nil, 1, 9)
		ask(t.Context(), t, b, nil, 1, 10, 11, 12, 13, 14)
	})
}

func TestABadRequestFailsAlone(t *testing.T) {
	withBatcher(t, []int{1, 2, 1, 1}, func(t *testing.T, b *batcher) {
		ask(t.Context(), t, b, nil, 1, 1)
		ask(t.Context(), t, b, errNegative, 1, -1)
		ask(t.Context(), t, b, nil, 1, 2)
	})
}

func TestRequestsThatNobodyWaitsForAreDropped(t *testing.T) {
	withBatcher(t, []int{2, 1}, func(t *testing.T, b *batcher) {
		ctx, leave := context.WithCancel(t.Context())
		ask(ctx, t, b, context.Canceled, 1, 1, 2)
		ask(ctx, t, b, context.Canceled, 1, 3, 4, 5)
		ask(t.Context(), t, b, nil, 1, 6)
		leave()
		synctest.Wait()
	})
}

// The model gives a row for each object that it finds: none for one client, and two for the other.
func TestAModelWithRowsOfItsOwnGivesNoClientAnothers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		let := make(chan struct{})
		detect := func(_ context.Context, inputs Tensors) (Tensors, error) {
			<-let
			var found []int32
			for _, objects := range require.Must(tensor.Values[int32](inputs["x"])) {
				found = append(found, slices.Repeat([]int32{objects}, int(objects))...)
			}
			return Tensors{"y": tensor.Vector(found...)}, nil
		}
		b := startBatcher(detect, 4, func(_, _ int) {}, slog.New(slog.DiscardHandler))
		defer b.close()
		for _, objects := range []int32{3, 0, 2} {
			go func() {
				outputs, err := b.submit(t.Context(), Tensors{"x": tensor.Vector(objects)})
				if err != nil || outputs["y"].Len() != int(objects) {
					t.Errorf("%d objects gave %v and %v", objects, outputs, err)
				}
			}()
			synctest.Wait()
		}
		close(let)
		synctest.Wait()
	})
}

func TestBatchingIsRefusedWhereTheFileMovesTheRows(t *testing.T) {
	ports := func(symbols [2]string) []onnx.Port {
		desc := tensor.Describe(tensor.Float32, tensor.Dynamic, tensor.Dynamic)
		desc.Symbols = symbols[:]
		return []onnx.Port{{Name: "x", Desc: desc}}
	}
	for _, c := range []struct {
		input, output [2]string
		isRefused     bool
	}{
		{[2]string{"n", "m"}, [2]string{"m", "n"}, true},
		{[2]string{"n", "m"}, [2]string{"n", "n"}, true},
		{[2]string{"n", "m"}, [2]string{"k", "m"}, false},
		{[2]string{"?", "?"}, [2]string{"?", "?"}, false},
		{[2]string{"", "m"}, [2]string{"", ""}, false},
	} {
		if err := checkRows(ports(c.input), ports(c.output)); (err != nil) != c.isRefused {
			t.Errorf("from %q to %q: got %v", c.input, c.output, err)
		}
	}
}
