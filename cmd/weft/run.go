package main

import (
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/weft/weft"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

func init() { commands = append(commands, newRunCommand) }

// modelFlags are the flags that run and bench share.
type modelFlags struct {
	device deviceFlags
	inputs inputFlags
	out    string
}

func (f *modelFlags) addTo(command *cobra.Command) {
	f.device.addTo(command)
	f.inputs.addTo(command)
	command.Flags().StringVar(&f.out, "out", "", "write the outputs to `DIR`/output_K.npy")
}

// withModel calls use with the model at path loaded on the chosen device.
func (f *modelFlags) withModel(path string, use func(*weft.Device, *onnx.Model) error) (err error) {
	device, err := f.device.open()
	if err != nil {
		return err
	}
	defer closeInto(&err, device)
	model, err := onnx.Load(device, path)
	if err != nil {
		return err
	}
	defer closeInto(&err, model)
	if err := makeOutputFolder(f.out); err != nil {
		return err
	}
	return use(device, model)
}

func newRunCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "run MODEL [-i NAME=FILE]... [--out DIR]",
		Short:   "Run an ONNX model once, and summarise its outputs",
		Long:    "Run an ONNX model once, and summarise its outputs.\nMODEL is a file, or hf://OWNER/REPO/PATH on the Hugging Face hub.",
		Example: "  weft run model.onnx -i image=image.npy --out results",
		Args:    takes("one MODEL", 1, 1),
	}
	var flags modelFlags
	flags.addTo(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		path, err := findModel(command, args[0])
		if err != nil {
			return err
		}
		return flags.withModel(path, func(_ *weft.Device, model *onnx.Model) error {
			inputs, err := flags.inputs.read(model.Inputs(), command.ErrOrStderr())
			if err != nil {
				return err
			}
			outputs, err := model.RunWith(command.Context(), inputs, weft.RunOptions{})
			if err != nil {
				return err
			}
			for k, port := range model.Outputs() {
				summary, err := summarise(outputs[k])
				if err != nil {
					return err
				}
				printf(command.OutOrStdout(), "%d %s: %v\n%s", k, printable(port.Name), outputs[k], summary)
			}
			return writeOutputs(flags.out, outputs)
		})
	}
	return command
}

// summarise returns a line of statistics, or nothing for a tensor of at most one element.
func summarise(x *tensor.Tensor) (string, error) {
	values, err := x.Float64s()
	if err != nil || len(values) < 2 {
		return "", err
	}
	low, high, sum, highest, nans := math.Inf(1), math.Inf(-1), 0.0, 0, 0
	for i, v := range values {
		if math.IsNaN(v) {
			nans++
			continue
		} else if v > high {
			high, highest = v, i
		}
		low, sum = min(low, v), sum+v
	}
	if nans == len(values) {
		return "  all NaN\n", nil
	}
	line := fmt.Sprintf("  min %.6g, mean %.6g, max %.6g at %d", low, sum/float64(len(values)-nans), high, highest)
	if nans > 0 {
		line += fmt.Sprintf(", %d NaN", nans)
	}
	return line + "\n", nil
}
