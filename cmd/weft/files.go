package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/hub"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/tensor"
)

// findModel returns the path of MODEL. One on the hub is downloaded first, with its external data.
func findModel(command *cobra.Command, name string) (string, error) {
	return hub.Fetch(command.Context(), name, command.ErrOrStderr())
}

// readTensor reads an ONNX .pb tensor, or else a .npy file.
func readTensor(file string) (*tensor.Tensor, error) {
	if strings.EqualFold(filepath.Ext(file), ".pb") {
		return format.ReadTensorFile(file)
	}
	return tensor.LoadNPY(file)
}

// makeOutputFolder creates the folder of --out, if there is one, so that a bad one fails before any work is done.
func makeOutputFolder(folder string) error {
	if folder == "" {
		return nil
	}
	return os.MkdirAll(folder, 0o777)
}

func writeOutputs(folder string, outputs []*tensor.Tensor) error {
	for k := 0; folder != "" && k < len(outputs); k++ {
		if err := tensor.SaveNPY(filepath.Join(folder, fmt.Sprintf("output_%d.npy", k)), outputs[k]); err != nil {
			return err
		}
	}
	return nil
}
