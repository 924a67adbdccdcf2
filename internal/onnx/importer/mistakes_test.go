package importer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

// Random damage seldom hits a given operand, so this makes each kind of mistake at each one.
// WEFT_FUZZ_MODELS names a folder of more models, such as ONNX's node tests.
func TestEveryMistakeInAnOperandIsTheFiles(t *testing.T) {
	const mostNodes, mostBytes = 6, 8 << 10
	paths := require.Must(filepath.Glob(testdata + "*/*/model.onnx"))
	if more := os.Getenv("WEFT_FUZZ_MODELS"); more != "" {
		paths = append(paths, require.Must(filepath.Glob(filepath.Join(more, "*", "model.onnx")))...)
	}
	tried := 0
	for _, path := range paths {
		if require.Must(os.Stat(path)).Size() > mostBytes {
			continue
		}
		m, err := format.Open(path)
		if err != nil {
			continue
		}
		if len(m.Graph.Nodes) <= mostNodes {
			eachMistake(m.Graph, func(mistake string) {
				tried++
				if err := importWithOnes(m); errors.Is(err, fault.ErrInternal) {
					t.Errorf("%s, with %s: %v", filepath.Base(filepath.Dir(path)), mistake, err)
				}
			})
		}
		require.NoError(t, m.Close())
	}
	if t.Logf("tried %d mistakes", tried); tried == 0 {
		t.Error("no model was small enough")
	}
}

// eachMistake changes one thing in g, calls try, and puts it back.
func eachMistake(g *format.Graph, try func(mistake string)) {
	for i := range g.Inputs {
		port := &g.Inputs[i]
		types := []tensor.DType{tensor.Float32, tensor.Float64, tensor.Int64, tensor.Uint8, tensor.Bool}
		vary(&port.Elem, types, "the type of "+port.Name, try)
		shapes := [][]format.Dim{{}, {{Size: 0}}, {{Size: 2}}, append(slices.Clone(port.Dims), format.Dim{Size: 2})}
		if len(port.Dims) > 0 {
			shapes = append(shapes, port.Dims[1:], append([]format.Dim{{Size: port.Dims[0].Size + 1}}, port.Dims[1:]...))
		}
		vary(&port.Dims, shapes, "the shape of "+port.Name, try)
	}
	for _, n := range g.Nodes {
		for i := range n.Inputs {
			vary(&n.Inputs[i], []string{"", n.Inputs[0]}, fmt.Sprint("input ", i), try)
			vary(&n.Inputs, [][]string{n.Inputs[:i]}, "the inputs", try)
		}
		for i, a := range n.Attributes {
			vary(&n.Attributes, [][]*format.Attribute{slices.Delete(slices.Clone(n.Attributes), i, i+1)}, "no "+a.Name, try)
			if count := len(a.Ints); count > 0 {
				lists := [][]int{a.Ints[1:], append(slices.Clone(a.Ints), 1), make([]int, count), slices.Repeat([]int{-9}, count)}
				vary(&a.Ints, lists, a.Name, try)
			}
		}
	}
}

func vary[T any](field *T, values []T, what string, try func(string)) {
	right := *field
	for _, *field = range values {
		try(fmt.Sprint(what, ": ", *field))
	}
	*field = right
}

// importWithOnes imports a model, for inputs that are all ones if it needs some.
func importWithOnes(m *format.Model) error {
	if _, err := Import(m, Options{}); !errors.Is(err, ErrNeedsInputs) {
		return err
	}
	example := map[string]*tensor.Tensor{}
	ports, _ := m.Graph.Ports()
	for _, port := range ports {
		var shape []int
		count := 1
		for _, dim := range port.Dims {
			size := dim.Size
			if size < 0 {
				size = 2
			}
			shape = append(shape, size)
			count *= size
		}
		ones, err := require.Must(tensor.FromSlice(slices.Repeat([]uint8{1}, count), shape...)).Convert(port.Elem)
		if err != nil {
			return nil
		}
		example[port.Name] = ones
	}
	_, err := Import(m, Options{Example: example})
	return err
}
