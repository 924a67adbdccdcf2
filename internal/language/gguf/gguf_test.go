package gguf

import (
	"bytes"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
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

// decoded returns a tensor's elements as expressions, which are constants where their indices are.
func decoded(x Tensor) *loop.Tensor {
	rows := loop.NewConstant(tensor.Uint8, []int{x.Shape[0], len(x.Data) / x.Shape[0]}, x.Data)
	return x.Type.Decode(rows, tensor.Float32)
}

func TestDecodesAsTheGGUFPackageDoes(t *testing.T) {
	f := require.Must(Parse(require.Must(os.ReadFile("testdata/values.gguf"))))
	for name := range decoders {
		x := decoded(f.Tensors[name])
		for i, want := range f.Metadata[name].([]float32) {
			got := x.At(sym.Unflatten(sym.Const(i), x.Shape)...)
			if got.Kind != loop.Literal || ir.FloatOf(got.Type, got.Bits) != float64(want) {
				t.Fatalf("element %d of %s: got %v; want %v", i, name, got, want)
			}
		}
		// A product keeps the codes packed only if it sees their blocks.
		axes := sym.NewIndices("i", x.Shape)
		q, _ := x.At(sym.Exprs(axes)...).Quantisation()
		if size := q.BlockSize(axes[1], 256); size < 16 {
			t.Errorf("%s seems to have blocks of %d", name, size)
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

func TestRefusesTensorsThatOverlap(t *testing.T) {
	const elements, elementBytes = 16, 4
	pair := func(offset uint64) []entry {
		x := Tensor{Shape: []int{elements}}
		return []entry{{x, "second", offset}, {x, "first", 0}}
	}
	for offset, isDamaged := range map[uint64]bool{0: true, 32: true, elements * elementBytes: false} {
		f := &File{Tensors: map[string]Tensor{}}
		if err := f.placeTensors(pair(offset), make([]byte, 2*elements*elementBytes), 0); (err != nil) != isDamaged {
			t.Errorf("at %d: got %v", offset, err)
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
			if x.CheckQuantised() == nil && !sym.EqualAll(decoded(x).Shape, sym.Consts(x.Shape...)) {
				t.Errorf("%s has the shape %v, and decodes to %v", name, x.Shape, decoded(x).Shape)
			}
		}
	})
}
