package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/lifetime"
	"github.com/weft/weft/internal/verify/onnxcase"
	"github.com/weft/weft/internal/verify/operatorcase"
	"github.com/weft/weft/internal/verify/shadercase"
	"github.com/weft/weft/shader"
)

// testCase is anything that passes or fails.
type testCase struct {
	name string
	run  func(context.Context, *weft.Device) error
}

func newVerifyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "verify PATH...",
		Short: "Check a device against cases with known results",
		Long: `Check a device against cases with known results. PATH is a folder in ONNX's test
layout, a .json file of operator cases, a shader case's folder, or a folder of
any of these. What is unsupported counts as failed.`,
		Example: "  weft verify --device cuda cases.json model_folder",
		Args:    takes("a PATH", 1, math.MaxInt),
	}
	var flags deviceFlags
	flags.addTo(command)
	verbose := command.Flags().BoolP("verbose", "v", false, "also list the cases that pass")
	command.RunE = func(command *cobra.Command, paths []string) (err error) {
		var all []testCase
		for _, path := range paths {
			found, err := findCases(path, nil)
			if err != nil {
				return err
			} else if len(found) == 0 {
				return fmt.Errorf("%s holds no case; expected model.onnx with test_data_set_N folders, operator cases in .json, or shader cases", path)
			}
			all = append(all, found...)
		}
		device, err := flags.open()
		if err != nil {
			return err
		}
		defer closeInto(&err, device)
		out, ctx, failed := command.OutOrStdout(), command.Context(), 0
		for _, c := range all {
			switch err := fault.Guard(func() error { return c.run(ctx, device) }); {
			case ctx.Err() != nil:
				return ctx.Err()
			case err != nil:
				failed++
				printf(out, "FAIL %s: %s\n", printable(c.name), strings.ReplaceAll(err.Error(), "\n", "\n     "))
			case *verbose:
				printf(out, "ok   %s\n", printable(c.name))
			}
		}
		printf(out, "%d passed, %d failed\n", len(all)-failed, failed)
		if failed > 0 {
			return errReported
		}
		return nil
	}
	return command
}

// findCases returns the cases at or under path. It follows links, but not back into one of the folders around.
func findCases(path string, around []fs.FileInfo) ([]testCase, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.IsDir() && strings.EqualFold(filepath.Ext(path), ".json"):
		return operatorCases(path), nil
	case !info.IsDir() || slices.ContainsFunc(around, func(outer fs.FileInfo) bool { return os.SameFile(outer, info) }):
		return nil, nil
	case onnxcase.Is(path):
		return folderCase(path, onnxcase.Run), nil
	case shadercase.Is(path):
		return folderCase(path, runShaderCase), nil
	}
	entries, err := os.ReadDir(path)
	var all []testCase
	for i := 0; err == nil && i < len(entries); i++ {
		if name := entries[i].Name(); !strings.HasPrefix(name, ".") {
			var found []testCase
			found, err = findCases(filepath.Join(path, name), append(slices.Clip(around), info))
			all = append(all, found...)
		}
	}
	return all, err
}

func folderCase(folder string, run func(context.Context, *weft.Device, string) error) []testCase {
	return []testCase{{folder, func(ctx context.Context, device *weft.Device) error { return run(ctx, device, folder) }}}
}

// runShaderCase judges a case by its results, which an access out of range does not spoil.
func runShaderCase(ctx context.Context, device *weft.Device, folder string) (err error) {
	c, err := shadercase.Load(folder)
	if err != nil {
		return err
	}
	code, err := shader.Load(ctx, c.Shader, shader.Options{Entry: c.Entry})
	if err != nil {
		return err
	}
	options := weft.KernelOptions{Entry: c.Entry, Constants: c.Constants, Formats: c.Formats, Lengths: c.Lengths}
	k, err := device.NewKernel(code, options)
	if err != nil {
		return err
	}
	defer closeInto(&err, k)
	bound := map[string]any{}
	for key, x := range c.Bind {
		bound[key] = x.Bytes() // A case's files hold the buffers' bytes, whatever their types.
		if isTexture(k, key) {
			bound[key] = x
		}
	}
	args, err := kernelArgs(k, bound, c.Samplers)
	if err != nil {
		return err
	}
	if err := k.Run(ctx, [3]int(c.Groups), args); err != nil && !errors.Is(err, weft.ErrOutOfRange) {
		return err
	}
	return c.Check()
}

// operatorCases returns the cases of a file, or one that fails if the file cannot be read.
func operatorCases(path string) (all []testCase) {
	loaded, err := operatorcase.Load(path)
	if err != nil {
		return []testCase{{path, func(context.Context, *weft.Device) error { return err }}}
	}
	for _, c := range loaded {
		all = append(all, testCase{path + ": " + c.Name, func(ctx context.Context, device *weft.Device) error {
			return c.Run(ctx, (*lifetime.Device)(device).Exec())
		}})
	}
	return all
}
