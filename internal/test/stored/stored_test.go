package stored

import (
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/tensor"
)

func TestCheckpointOfVersion1(t *testing.T) {
	tensors, metadata, err := tensor.LoadSafetensors("testdata/v1/checkpoint.safetensors")
	require.NoError(t, err)
	want := map[string]string{"step": "int64[]{7}", "empty": "float32[0 3]{}", "mask": "bool[2]{true false}"}
	for dtype := tensor.Float32; dtype <= tensor.Uint64; dtype++ {
		want["layer/"+dtype.String()] = dtype.String() + "[2 2]{0 1 2 100}"
	}
	if len(tensors) != len(want) || metadata["epoch"] != "3" {
		t.Errorf("got %d tensors of %d, and the metadata %v", len(tensors), len(want), metadata)
	}
	for name, x := range tensors {
		if x.String() != want[name] {
			t.Errorf("%s is %v, want %s", name, x, want[name])
		}
	}
}

func TestGeneratedFilesOfVersion1(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		one := [3]int{1, 1, 1}
		y := make([]float32, 4)
		fromGo := wefttest.Closing(t, require.Must(newAffineKernel(dev)))
		require.NoError(t, fromGo.Run(t.Context(), one, line{Count: 3, Slope: 2, Shift: 0.5}, []uint8{0, 1, 200, 9}, y))
		if want := []float32{0.5, 2.5, 400.5, 0}; !slices.Equal(y, want) {
			t.Errorf("the Go kernel gave %v, want %v", y, want)
		}

		fromHLSL := wefttest.Closing(t, require.Must(newScaleKernel(dev)))
		require.NoError(t, fromHLSL.Run(t.Context(), one, []float32{3}, []float32{1, 2, 3, 4}, y))
		if want := []float32{3, 6, 9, 12}; !slices.Equal(y, want) {
			t.Errorf("the shader gave %v, want %v", y, want)
		}
	})
}
