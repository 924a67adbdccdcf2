package tensor_test

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

// The right codes are those of ml_dtypes.
func TestSmallTypesRoundAndPack(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	for _, c := range []struct {
		dtype   tensor.DType
		values  []float64
		bytes   string
		outside float64
	}{
		{tensor.Float8E4M3FN, []float64{1, -448, 1.0625, 1.1875, 0x1p-9, nan}, "\x38\xfe\x38\x3a\x01\x7f", 465},
		{tensor.Float8E4M3FNUZ, []float64{1, -240, -1e-9, nan}, "\x40\xff\x00\x80", 250},
		{tensor.Float8E5M2, []float64{1, 57344, -inf, 0x1p-16}, "\x3c\x7b\xfc\x01", 65536},
		{tensor.Float8E5M2FNUZ, []float64{1, 57344, nan}, "\x40\x7f\x80", inf},
		{tensor.Float8E8M0, []float64{1, 0x1p-127, 0x1p127, nan}, "\x7f\x00\xfe\xff", -1},
		{tensor.Float4E2M1, []float64{0.5, -6, 2.5, 3.5}, "\xf1\x64", nan},
		{tensor.Int2, []float64{-2, -1, 0, 1, 1}, "\x4e\x01", 2},
		{tensor.Uint2, []float64{3, 0, 2}, "\x23", 4},
	} {
		x := require.Must(tensor.Vector(c.values...).Convert(c.dtype))
		again := require.Must(require.Must(x.Convert(tensor.Float64)).Convert(c.dtype))
		if string(x.Bytes()) != c.bytes || string(again.Bytes()) != c.bytes {
			t.Errorf("%v: got %x and then %x, want %x", c.dtype, x.Bytes(), again.Bytes(), c.bytes)
		}
		_, err := tensor.Vector(c.outside).Convert(c.dtype)
		expectError(t, err, "cannot hold")
	}
}

// testdata/shards.py wrote the file.
func TestFloat8InSafetensors(t *testing.T) {
	tensors, _, err := tensor.LoadSafetensors("testdata/float8.safetensors")
	require.NoError(t, err)
	tensors["small"] = require.Must(tensor.Vector[float32](0.5, -6).Convert(tensor.Float4E2M1))
	path := filepath.Join(t.TempDir(), "copy.safetensors")
	require.NoError(t, tensor.SaveSafetensors(path, tensors, nil))
	tensors, _, err = tensor.LoadSafetensors(path)
	require.NoError(t, err)
	if got := tensors["w"].String() + tensors["small"].String(); got != "float8e4m3fn[2]{1 1}float4e2m1[2]{0.5 -6}" {
		t.Errorf("got %s", got)
	}
}
