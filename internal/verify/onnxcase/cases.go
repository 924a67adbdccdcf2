// Package onnxcase checks folders in ONNX's test layout: model.onnx, the folders
// test_data_set_K of input_N.pb and output_N.pb, and tolerances in data.json.
package onnxcase

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

// Is reports whether folder has the test layout.
func Is(folder string) bool {
	_, err := os.Stat(filepath.Join(folder, "model.onnx"))
	return err == nil
}

// Run loads the folder's model once and runs its data sets in order. It returns the first difference.
func Run(ctx context.Context, dev *weft.Device, folder string) (err error) {
	tolerance, err := readTolerance(filepath.Join(folder, "data.json"))
	if err != nil {
		return err
	}
	model, err := onnx.Load(dev, filepath.Join(folder, "model.onnx"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, model.Close()) }()
	declared, err := declaredPorts(filepath.Join(folder, "model.onnx"))
	if err != nil {
		return err
	}
	sets := numbered(folder, "test_data_set_%d")
	if len(sets) == 0 {
		return fmt.Errorf("%s has no test_data_set_0", folder)
	}
	for _, set := range sets {
		if err := runSet(ctx, model, set, declared, tolerance); err != nil {
			return fmt.Errorf("%s: %w", filepath.Base(set), err)
		}
	}
	return nil
}

// declaredPorts returns the inputs and outputs by name. Their declared types say what kind of message each file holds.
func declaredPorts(path string) (map[string]format.Port, error) {
	file, err := format.Peek(path)
	if err != nil {
		return nil, err
	}
	ports := map[string]format.Port{}
	for _, port := range slices.Concat(file.Graph.Inputs, file.Graph.Outputs) {
		ports[port.Name] = port
	}
	return ports, file.Close()
}

// numbered returns the paths that pattern gives for 0, 1, 2... as long as they exist.
func numbered(folder, pattern string) (paths []string) {
	for {
		path := filepath.Join(folder, fmt.Sprintf(pattern, len(paths)))
		if _, err := os.Stat(path); err != nil {
			return paths
		}
		paths = append(paths, path)
	}
}

func runSet(ctx context.Context, model *onnx.Model, set string, declared map[string]format.Port, tolerance Tolerance) error {
	given, wanted := numbered(set, "input_%d.pb"), numbered(set, "output_%d.pb")
	if len(given) > len(model.Inputs()) || len(wanted) != len(model.Outputs()) {
		return fmt.Errorf("it has %d inputs and %d outputs; the model has %d and %d", len(given), len(wanted), len(model.Inputs()), len(model.Outputs()))
	}
	inputs := map[string]*tensor.Tensor{}
	for i, path := range given {
		port := declared[model.Inputs()[i].Name]
		tensors, err := format.ReadPortFile(path, port)
		if err != nil {
			return err
		}
		for n, x := range tensors {
			inputs[nameIn(port, n)] = x
		}
	}
	outputs, err := model.Run(ctx, inputs)
	if err != nil {
		return err
	}
	for i, path := range wanted {
		port := declared[model.Outputs()[i].Name]
		want, err := format.ReadPortFile(path, port)
		if err != nil {
			return err
		}
		got := []*tensor.Tensor{outputs[port.Name]}
		if port.Sequence {
			got = onnx.Items(outputs, port.Name)
		}
		if len(got) != len(want) {
			return fmt.Errorf("output %q has %d items, want %d", port.Name, len(got), len(want))
		}
		for n := range want {
			if err := tolerance.Compare(got[n], want[n]); err != nil {
				return fmt.Errorf("output %q: %w", nameIn(port, n), err)
			}
		}
	}
	return nil
}

// nameIn returns the name of a port's nth tensor.
func nameIn(port format.Port, n int) string {
	if port.Sequence {
		return onnx.ItemName(port.Name, n)
	}
	return port.Name
}

// Tolerance lets a float differ from the right one by Absolute + Relative*|right|.
type Tolerance struct {
	Relative float64 `json:"rtol"`
	Absolute float64 `json:"atol"`
}

func readTolerance(path string) (Tolerance, error) {
	t := Tolerance{Relative: 1e-3, Absolute: 1e-7} // those of ONNX's own runner
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return t, nil
	} else if err == nil {
		err = json.Unmarshal(data, &t)
	}
	if err != nil {
		return t, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// Compare returns the first difference between two host tensors. Only floats have a tolerance.
func (t Tolerance) Compare(got, want *tensor.Tensor) error {
	if got.DType() != want.DType() || !slices.Equal(got.Shape(), want.Shape()) {
		return fmt.Errorf("it is %v, want %v", got.Desc(), want.Desc())
	}
	a, err := got.Float64s()
	if err != nil {
		return err
	}
	b, err := want.Float64s()
	if err != nil {
		return err
	}
	for i := range a {
		same := a[i] == b[i]
		if want.DType().IsFloat() || want.DType().IsMinifloat() {
			same = same || math.IsNaN(a[i]) && math.IsNaN(b[i]) || !math.IsInf(b[i], 0) && math.Abs(a[i]-b[i]) <= t.Absolute+t.Relative*math.Abs(b[i])
		} else if want.DType().Bits() == 64 {
			same = slices.Equal(got.Bytes()[8*i:][:8], want.Bytes()[8*i:][:8])
		}
		if !same {
			return fmt.Errorf("element %d is %v, want %v", i, a[i], b[i])
		}
	}
	return nil
}
