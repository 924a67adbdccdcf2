package tensor_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

func errorOf[T any](_ T, err error) error { return err }

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

type fakeStorage struct{ closed bool }

func (s *fakeStorage) Close() error { s.closed = true; return nil }

func (s *fakeStorage) Read(to []byte) error {
	if s.closed {
		return errors.New("closed")
	}
	to[0] = 7
	return nil
}

func Example() {
	x := require.Must(tensor.FromSlice([]float32{1, 2, 3, 4, 5, 6}, 2, 3))
	fmt.Println(x)
	fmt.Println(require.Must(tensor.Values[int64](require.Must(x.Convert(tensor.Int64)))))
	// Output:
	// float32[2 3]{1 2 3 4 5 6}
	// [1 2 3 4 5 6]
}

func ExampleDesc() {
	images := tensor.Describe(tensor.Float16, 1, 3, 5, 5)
	fmt.Println(images.WithSymbol(0, "batch"))
	fmt.Println(tensor.InterleavedChannel(images), "in", images.Bytes(), "bytes")
	// Output:
	// float16[batch 3 5 5]
	// float16[1 3 5 5] with strides [75 1 15 3] in 152 bytes
}

func TestValues(t *testing.T) {
	values := []int32{1, 2}
	require.Must(tensor.Values[int32](tensor.Vector(values...)))[0] = 5
	unaligned := require.Must(tensor.FromBytes(tensor.Int32, nil, tensor.Vector[int32](3<<8, 0).Bytes()[1:5]))
	onDevice := devicetensor.New(tensor.Int32, []int{2}, &fakeStorage{})
	if got := slices.Concat(values, require.Must(tensor.Values[int32](unaligned)), require.Must(tensor.Values[int32](onDevice))); !slices.Equal(got, []int32{5, 2, 3, 7, 0}) {
		t.Errorf("got %v", got)
	}
	expectError(t, errors.Join(onDevice.Close(), errorOf(onDevice.Host())), "closed")
}

func TestRefusals(t *testing.T) {
	for want, err := range map[string]error{
		"6 elements, but 1": errorOf(tensor.FromSlice([]bool{true}, 2, 3)),
		"negative":          errorOf(tensor.FromSlice([]bool{true}, -1, -1)),
		"more than 2^44":    errorOf(tensor.FromBytes(tensor.Int8, []int{1 << 32, 1 << 32}, nil)),
		"no element type":   errorOf(tensor.Zeros(0)),
		"are not float32":   errorOf(tensor.Values[float32](tensor.Scalar(1.0))),
		"is nil":            errorOf(tensor.Values[float32](nil)),
		"bool[1] has 1":     errorOf(tensor.Vector(true).Reshape(2)),
	} {
		expectError(t, err, want)
	}
}

func TestConvert(t *testing.T) {
	const tiny = 1.0 / (1 << 40)
	for _, c := range []struct {
		from *tensor.Tensor
		to   tensor.DType
		want string
	}{
		// Just above a tie, which rounding through float32 would lose; and a tie, which goes to even.
		{tensor.Vector(2049+tiny, 2049, 65519, math.Inf(-1), math.NaN()), tensor.Float16, "float16[5]{2050 2048 65504 -Inf NaN}"},
		{tensor.Vector(257+tiny, 257, 259, math.NaN()), tensor.BFloat16, "bfloat16[4]{258 256 260 NaN}"},
		{tensor.Vector[uint64](math.MaxInt64), tensor.Int64, "{9223372036854775807}"},
		{tensor.Vector[float32](-8, 7, 1), tensor.Int4, "int4[3]{-8 7 1}"},
		{tensor.Vector[int64](0, 1), tensor.Bool, "{false true}"},
		{tensor.Vector(65520.0), tensor.Float16, "65520, which float16 cannot"},
		{tensor.Vector(1e39), tensor.Float32, "cannot"},
		{tensor.Vector(1, 1.5), tensor.Int32, "element 1 of float64[2] is 1.5"},
		{tensor.Vector(math.NaN()), tensor.Int64, "cannot"},
		{tensor.Vector(float64(1 << 63)), tensor.Int64, "cannot"},
		{tensor.Vector[int8](-1), tensor.Uint64, "cannot"},
		{tensor.Vector[int64](1 << 31), tensor.Int32, "cannot"},
		{tensor.Vector[int64](2), tensor.Bool, "cannot"},
	} {
		if got := fmt.Sprint(c.from.Convert(c.to)); !strings.Contains(got, c.want) {
			t.Errorf("%v to %v: got %s, want %s", c.from, c.to, got, c.want)
		}
	}
}

func TestDescBytes(t *testing.T) {
	for want, desc := range map[int]tensor.Desc{
		0:  tensor.Describe(tensor.Float32, 3, 0),
		4:  tensor.Describe(tensor.Int4, 7),
		8:  tensor.Describe(tensor.Float64),
		12: {Type: tensor.Float32, Sizes: []int{100, 3}, Strides: []int{0, 1}},
		28: {Type: tensor.Float16, Sizes: []int{2, 3}, Strides: []int{10, 1}},
		64: {Type: tensor.Uint8, Sizes: []int{1}, TotalBytes: 64},
	} {
		if got := desc.Bytes(); got != want || desc.Validate() != nil {
			t.Errorf("%v: got %d bytes and %v, want %d", desc, got, desc.Validate(), want)
		}
	}
}

func TestDescValidate(t *testing.T) {
	const f32 = tensor.Float32
	for want, desc := range map[string]tensor.Desc{
		"Type is":           {},
		"Sizes is [-2]":     tensor.Describe(f32, -2),
		"at most 2^44":      tensor.Describe(f32, math.MaxInt, 0, math.MaxInt),
		"Symbols is":        tensor.Describe(f32, 2).WithSymbol(1, "n"),
		"Strides is [1]":    {Type: f32, Sizes: []int{2, 2}, Strides: []int{1}},
		"Strides is [-1]":   {Type: f32, Sizes: []int{2}, Strides: []int{-1}},
		"may reach at most": {Type: f32, Sizes: []int{3}, Strides: []int{math.MaxInt}},
		"Alignment is 2":    {Type: f32, Alignment: 2},
		"Alignment is 24":   {Type: f32, Alignment: 24},
		"needs at least 8":  {Type: f32, Sizes: []int{2}, TotalBytes: 4},
		"no Strides":        {Type: f32, Sizes: []int{tensor.Dynamic}, Strides: []int{1}},
	} {
		expectError(t, desc.Validate(), want)
	}
}
