package onnx

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/internal/onnx/importer"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/tensor"
)

func TestACancelledRunLeavesItsImportToLaterOnes(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "model.onnx")
	require.NoError(t,
		os.WriteFile(path, require.Must(os.ReadFile("../internal/test/reliability/testdata/resize.onnx")), 0o600),
		os.WriteFile(filepath.Join(folder, "weights.bin"), make([]byte, 4*256*2048), 0o600))
	model := wefttest.Closing(t, require.Must(Load(wefttest.Open(t, "cpu"), path)))
	started := make(chan struct{})
	proceed := make(chan struct{})
	model.programs.importModel = func(file *format.Model, options importer.Options) (*importer.Result, error) {
		started <- struct{}{}
		<-proceed
		return importer.Import(file, options)
	}
	image := func() map[string]*tensor.Tensor {
		return map[string]*tensor.Tensor{"image": require.Must(tensor.Zeros(tensor.Float32, 1, 2, 3, 5))}
	}

	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-started
		cancel()
	}()
	inputs := image()
	if _, err := model.Run(ctx, inputs); !errors.Is(err, context.Canceled) {
		t.Errorf("during its own import, a run got %v", err)
	}
	clear(inputs) // They are the caller's again.
	if _, err := model.Run(ctx, image()); !errors.Is(err, context.Canceled) {
		t.Errorf("during another run's import, a run got %v", err)
	}
	close(proceed)
	require.Must(model.Run(t.Context(), image())) // A second import would stall for ever.
}

// keeping returns inputs for a model of testdata/computed, of whose rows the first few are kept.
func keeping(kept, rows int) map[string]*tensor.Tensor {
	scores := make([]float32, rows)
	for i := range kept {
		scores[i] = 1
	}
	return map[string]*tensor.Tensor{
		"rows":  require.Must(tensor.Zeros(tensor.Float32, rows, 3)),
		"score": tensor.Vector(scores...),
	}
}

func TestComputedSizesNeedFewVariants(t *testing.T) {
	dev := wefttest.Open(t, "cpu")
	for name, want := range map[string]int{"resize_found_rows": 1, "sequence_of_found_rows": 1, "squeeze_in_each_turn": 1} {
		model := wefttest.Closing(t, require.Must(Load(dev, filepath.Join("testdata/computed", name, "model.onnx"))))
		for kept := 2; kept < 6; kept++ {
			require.Must(model.Run(t.Context(), keeping(kept, kept+3)))
		}
		if got := len(model.programs.variants); got != want {
			t.Errorf("%s has %d variants, want %d", name, got, want)
		}
	}
}

func TestComputedSizesThatDoNotBroadcastAreAnError(t *testing.T) {
	path := "testdata/computed/broadcast_found_one/model.onnx"
	model := wefttest.Closing(t, require.Must(Load(wefttest.Open(t, "cpu"), path)))
	_, err := model.Run(t.Context(), keeping(2, 5))
	wefttest.Refused(t, err, weft.ErrInvalid, "difference", "do not broadcast")
	require.Must(model.Run(t.Context(), keeping(1, 5)))
}
