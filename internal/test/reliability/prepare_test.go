package reliability

import (
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/onnx"
)

func TestPreparedRunsCompileNothing(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, shared *exec.Device) {
		if shared.Adapter().Kind == backend.Software {
			return // It compiles slowly, and nothing here depends on the back end.
		}
		dev, l := newLedger(t, shared)
		ctx := t.Context()
		model := load(t, wefttest.Closing(t, dev), encoder)
		var expected []onnx.Shapes
		for batch := 1; batch <= 4; batch++ {
			for length := 1; length <= 16; length++ {
				expected = append(expected, onnx.Shapes{"ids": {batch, length}})
			}
		}
		err := model.Prepare(ctx, expected...)
		looping := load(t, dev, counter)
		require.NoError(t, err, looping.Prepare(ctx, onnx.Shapes{}))

		loads := l.loads.Load()
		for _, shapes := range expected {
			require.Must(model.Run(ctx, tokens(shapes["ids"][0], shapes["ids"][1])))
		}
		wefttest.Holds(t, require.Must(looping.Run(ctx, turns(4)))["y"], []float64{6})
		if more := l.loads.Load() - loads; more > 0 {
			t.Errorf("the runs compiled %d times", more)
		}
	})
}

func TestPrepareRefusesWrongShapes(t *testing.T) {
	dev := wefttest.Open(t, "cpu")
	model := load(t, dev, encoder)
	for word, shapes := range map[string]onnx.Shapes{
		"missing":  {},
		"no input": {"ids": {1, 1}, "mask": {1, 1}},
		"expects":  {"ids": {1}},
		"negative": {"ids": {1, -1}},
	} {
		wefttest.Refused(t, model.Prepare(t.Context(), shapes), onnx.ErrInput, word)
	}
	require.NoError(t, model.Close())
	wefttest.Refused(t, model.Prepare(t.Context()), weft.ErrClosed)
}
