package main

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/weft/weft/nn"
	"github.com/weft/weft/tensor"
)

// resume loads the checkpoint, if there is one, and returns how many epochs made it.
func resume(parameters *nn.Parameters, path string) (epochs int, err error) {
	saved, metadata, err := tensor.LoadSafetensors(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	epochs, err = strconv.Atoi(metadata["epoch"])
	if err != nil || epochs < 1 {
		return 0, fmt.Errorf("%s is no checkpoint of this program: its epoch is %q", path, metadata["epoch"])
	}
	if saved["first.filter"] != nil {
		return epochs, setVersion1(parameters, saved)
	}
	_, err = parameters.Load(path)
	return epochs, err
}

// version1Names gives today's name of each parameter in a checkpoint of version 1.
var version1Names = strings.NewReplacer(
	"linear.bias", "linear.bias", ".filter", ".weight", ".scale", ".norm.weight", ".bias", ".norm.bias",
	".mean", ".norm.running_mean", ".variance", ".norm.running_var",
)

// version1Tensors is how many a checkpoint of version 1 holds.
const version1Tensors = 29

// setVersion1 takes the tensors of a checkpoint of version 1, which had other names and shapes than package nn's.
func setVersion1(parameters *nn.Parameters, saved map[string]*tensor.Tensor) error {
	if len(saved) != version1Tensors || saved["steps"] == nil {
		return fmt.Errorf("the checkpoint is of another network: it has %d tensors", len(saved))
	}
	steps, err := tensor.Values[float32](saved["steps"])
	if err != nil || len(steps) != 1 {
		return errors.New(`the checkpoint's "steps" is not one float32`)
	}
	for old, x := range saved {
		name := version1Names.Replace(old)
		if weight, isMoment := strings.CutSuffix(name, ".adam.m"); isMoment {
			name = "training/first_moment/" + weight
			if err := parameters.Set("training/progress/"+weight, tensor.Vector(int64(steps[0]), 0)); err != nil {
				return err
			}
		} else if weight, isMoment := strings.CutSuffix(name, ".adam.v"); isMoment {
			name = "training/second_moment/" + weight
		}
		values, err := tensor.Values[float32](x)
		switch {
		case err != nil:
		case old == "steps":
			name = "training/batches"
			x = tensor.Vector(int64(steps[0]))
		case strings.Contains(name, ".norm."):
			x = tensor.Vector(values...)
		case strings.HasSuffix(name, "linear.weight"):
			x, err = byClass(values)
		}
		if err == nil {
			err = parameters.Set(name, x)
		}
		if err != nil {
			return fmt.Errorf("the checkpoint's %q: %w", old, err)
		}
	}
	return nil
}

// byClass transposes a matrix of [features, classes].
func byClass(values []float32) (*tensor.Tensor, error) {
	features := len(values) / classes
	transposed := make([]float32, len(values))
	for i, value := range values[:features*classes] {
		transposed[i%classes*features+i/classes] = value
	}
	return tensor.FromSlice(transposed, classes, features)
}
