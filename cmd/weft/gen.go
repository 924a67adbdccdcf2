package main

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/atomicfile"
	"github.com/weft/weft/internal/gen"
)

func newGenCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "gen [FOLDER | SHADER]...",
		Short: "Compile Go kernels and shaders to embedded SPIR-V, for go generate",
		Long: `Compile Go kernels and shaders to embedded SPIR-V, with a Go wrapper for each.

In a FOLDER, by default the current one, each function marked //weft:kernel
becomes NAME.weft.spv, with its wrapper in kernels.weft.go. An HLSL, GLSL or
SPIR-V file becomes NAME.weft.spv and NAME.shader.weft.go beside it.`,
		Example: "  //go:generate go run github.com/weft/weft/cmd/weft gen . blur.hlsl",
	}
	var compiler compilerFlags
	compiler.addTo(command)
	command.RunE = func(command *cobra.Command, paths []string) error {
		if len(paths) == 0 {
			paths = []string{"."}
		}
		var all []gen.File
		for _, path := range paths {
			var files []gen.File
			info, err := os.Stat(path)
			if err == nil && info.IsDir() {
				files, err = gen.Package(command.Context(), path)
			} else if err == nil {
				files, err = gen.Shader(command.Context(), path, compiler.options(command))
			}
			if err != nil {
				return err
			}
			for _, f := range files {
				if slices.ContainsFunc(all, func(other gen.File) bool { return other.Path == f.Path }) {
					return fmt.Errorf("%s: another kernel has the same name, and would also write %s", path, f.Path)
				}
			}
			all = append(all, files...)
		}
		for _, f := range all {
			if err := atomicfile.Write(f.Path, func(w io.Writer) error { _, err := w.Write(f.Data); return err }); err != nil {
				return err
			}
		}
		return nil
	}
	return command
}
