package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/hub"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/tensor"
)

// findModel returns the path of MODEL. One on the hub is downloaded first, with its external data.
func findModel(command *cobra.Command, name string) (string, error) {
	file, err := hub.Fetch(command.Context(), name, command.ErrOrStderr())
	if err != nil || file == name {
		return file, err
	}
	folder, err := filepath.EvalSymlinks(filepath.Dir(file))
	if err != nil {
		return "", err
	}
	for tried := map[string]bool{}; ; {
		model, err := format.Open(file)
		if err == nil {
			return file, model.Close()
		}
		missing, ok := errors.AsType[*fs.PathError](err)
		if !ok || !errors.Is(missing, fs.ErrNotExist) || tried[missing.Path] {
			return "", err
		}
		tried[missing.Path] = true
		beside, _ := filepath.Rel(folder, missing.Path)
		if !filepath.IsLocal(beside) {
			return "", err
		}
		remoteFolder, _ := path.Split(name)
		if _, err := hub.Fetch(command.Context(), remoteFolder+filepath.ToSlash(beside), command.ErrOrStderr()); err != nil {
			return "", err
		}
	}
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
