package gguf

import (
	"bytes"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

func TestReadsWhatTheGGUFPackageWrites(t *testing.T) {
	f := require.Must(Open("testdata/sample.gguf"))
	for key, want := range map[string]any{
		"general.architecture": "llama", "byte": uint8(200), "long": int64(-5), "float": float32(0.5), "bool": true,
		"texts": []string{"é", ""}, "numbers": []int32{1, -2}, "bools": []bool{false, true},
	} {
		if !reflect.DeepEqual(f.Metadata[key], want) {
			t.Errorf("%s is %#v; want %#v", key, f.Metadata[key], want)
		}
	}
	if len(f.Tensors) != 13 {
		t.Errorf("got %d tensors; want 13", len(f.Tensors))
	}
	for name, x := range f.Tensors {
		block := f.Metadata[name].([]int32)
		want := bytes.Repeat([]byte{byte(x.Type)}, 2*int(block[1]))
		if x.Type.String() != name || !slices.Equal(x.Shape, []int{2, int(block[0])}) || !bytes.Equal(x.Data, want) {
			t.Errorf("%s is %v", name, x)
		}
	}
	if err := f.Close(); err != nil {
		t.Error(err)
	}
}

func TestUnpacksAsTheGGUFPackageDoes(t *testing.T) {
	f := require.Must(Parse(require.Must(os.ReadFile("testdata/values.gguf"))))
	for name := range layouts {
		q := require.Must(f.Tensors[name].Unpack())
		codes := require.Must(q.Codes.Float64s())
		scales := require.Must(tensor.Values[float32](q.Scales))
		offsets := make([]float32, len(scales))
		if q.Offsets != nil {
			offsets = require.Must(tensor.Values[float32](q.Offsets))
		}
		var got []float32
		for i, code := range codes {
			group := i * len(scales) / len(codes)
			got = append(got, float32(float32(code)*scales[group])-offsets[group])
		}
		if want := f.Metadata[name].([]float32); !slices.Equal(got, want) {
			t.Errorf("%s: got %v; want %v", name, got, want)
		}
	}
}

func TestRefusesAFileCutShort(t *testing.T) {
	const mostPadding = 63
	data := require.Must(os.ReadFile("testdata/sample.gguf"))
	for size := range len(data) - mostPadding {
		if _, err := Parse(data[:size]); err == nil {
			t.Fatalf("the first %d of %d bytes were accepted", size, len(data))
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(require.Must(os.ReadFile("testdata/sample.gguf")))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse(data)
		if err != nil {
			return
		}
		for name, x := range file.Tensors {
			if len(x.Data) > len(data) || len(x.Shape) > maxAxes {
				t.Errorf("%s has %d bytes and the shape %v", name, len(x.Data), x.Shape)
			}
			if q, err := x.Unpack(); err == nil && !slices.Equal(q.Codes.Shape(), x.Shape) {
				t.Errorf("%s has the shape %v, and its codes %v", name, x.Shape, q.Codes.Shape())
			}
		}
	})
}
