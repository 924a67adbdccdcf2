package main

import (
	"github.com/spf13/cobra"

	"github.com/weft/weft"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

func newRunCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "run MODEL [-i NAME=FILE]... [--out DIR]",
		Short:   "Run an ONNX model once, and summarise its outputs",
		Long:    "Run an ONNX model once, and summarise its outputs.\nMODEL is a file, or one on the Hugging Face hub: hf://OWNER/REPO/PATH, or its link.",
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
			named, err := model.Run(command.Context(), inputs)
			if err != nil {
				return err
			}
			var outputs []*tensor.Tensor
			for k, name := range model.OutputNames(named) {
				outputs = append(outputs, named[name])
				summary, err := summarise(outputs[k])
				if err != nil {
					return err
				}
				printf(command.OutOrStdout(), "%d %s: %v\n%s", k, printable(name), outputs[k], summary)
			}
			return writeOutputs(flags.out, outputs)
		})
	}
	return command
}
