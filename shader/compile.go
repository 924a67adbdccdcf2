// Package shader makes the SPIR-V that [weft.Device.NewKernel] takes.
//
// [Compile] and [Load] turn HLSL and GLSL into SPIR-V with an installed
// compiler. The rest of the package is what a kernel written in Go calls; `weft
// gen` compiles such kernels and needs no other tool. See [Thread].
package shader

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Options say how to compile a shader. The zero value compiles main.
type Options struct {
	Entry    string            // the entry point; "main" if empty, and always in GLSL
	Defines  map[string]string // macros; an empty value means 1
	Includes []string          // folders for #include, after the source's own
	// Optimization is the compiler's level, from 0 to 3. weft optimises every kernel itself, so 0 is rarely slower.
	Optimization int
	// Compiler is the name or path of dxc, slangc, glslang or glslangValidator.
	// The default is $WEFT_HLSL_COMPILER or $WEFT_GLSL_COMPILER, or else the best on PATH.
	Compiler string
	Warn     func(message string) // takes the compiler's warnings; the default logs them
}

// ErrNoCompiler is wrapped by the error for a compiler that is not installed.
var ErrNoCompiler = errors.New("no shader compiler")

// CompileError is a compiler's refusal of a source.
type CompileError struct {
	File   string // of the first error, if the compiler named one
	Line   int
	Output string // all that the compiler printed
}

// Error gives the place of the first error, and then the compiler's output.
func (e *CompileError) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s does not compile:\n%s", e.File, e.Output)
	}
	return fmt.Sprintf("%s:%d: the shader does not compile:\n%s", e.File, e.Line, e.Output)
}

// languages says, for each file extension of a source, whether it is HLSL.
var languages = map[string]bool{".hlsl": true, ".slang": true, ".compute": true, ".fx": true, ".comp": false, ".glsl": false}

// Load returns the SPIR-V for a file: compiled, if its extension is one that
// [Compile] knows, and otherwise as it is. For such a file Defines are an error,
// and [weft.KernelOptions] chooses the entry point.
func Load(ctx context.Context, path string, options Options) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if _, isSource := languages[strings.ToLower(filepath.Ext(path))]; isSource {
		return Compile(ctx, path, data, options)
	} else if len(options.Defines) > 0 {
		return nil, fmt.Errorf("%s is compiled already, so macros cannot change it; set specialisation constants instead", path)
	}
	return data, nil
}

// Compile turns a compute shader into SPIR-V. name is for messages and for
// finding includes, and its extension gives the language: .hlsl, .slang,
// .compute or .fx for HLSL, and .comp or .glsl for GLSL.
//
// HLSL's buffers get Direct3D's packing. The registers bN, tN and uN become the
// bindings N, 1000+N and 2000+N, so that they do not collide; [[vk::binding]] overrides that.
func Compile(ctx context.Context, name string, source []byte, options Options) ([]byte, error) {
	hlsl, known := languages[strings.ToLower(filepath.Ext(name))]
	if !known {
		return nil, fmt.Errorf("%s: a shader's name must end in one of %v", name, slices.Sorted(maps.Keys(languages)))
	} else if options.Optimization < 0 || options.Optimization > 3 {
		return nil, fmt.Errorf("%s: the optimisation level is %d; it must be from 0 to 3", name, options.Optimization)
	} else if !hlsl && cmp.Or(options.Entry, "main") != "main" {
		return nil, fmt.Errorf("%s: the entry point is %q; in GLSL it is always main", name, options.Entry)
	}
	tool, err := findCompiler(options.Compiler, hlsl)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	// The compilers differ in the encodings and file names that they take, so they get a plain copy.
	dir, err := os.MkdirTemp("", "weft-shader")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	job := compilation{Options: options, hlsl: hlsl, dir: dir}
	job.Entry, job.Includes = cmp.Or(job.Entry, "main"), append([]string{filepath.Dir(name)}, job.Includes...)
	if source, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), source); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	} else if err := os.WriteFile(job.input(), source, 0o600); err != nil {
		return nil, err
	}
	job.numbered = bytes.Contains(source, []byte("vk::binding"))

	printed, err := exec.CommandContext(ctx, tool.path, tool.arguments(job)...).CombinedOutput()
	output := strings.ReplaceAll(string(bytes.TrimSpace(printed)), job.input(), name)
	if _, refused := errors.AsType[*exec.ExitError](err); refused && ctx.Err() == nil {
		return nil, newCompileError(name, cmp.Or(output, err.Error()))
	} else if err != nil {
		return nil, fmt.Errorf("%s: running %s: %w", name, tool.path, cmp.Or(ctx.Err(), err))
	}
	if options.Warn == nil {
		options.Warn = func(message string) { log.Print(message) }
	}
	if tool.warning != "" {
		options.Warn(name + ": " + tool.warning)
	}
	if strings.Contains(strings.ToLower(output), "warning") {
		options.Warn(output)
	}
	return job.result()
}

// location matches "file:12:" at the start of a line, after the marks of glslang or Slang.
var location = regexp.MustCompile(`(?m)^(?:ERROR: (.+?):(\d+):|error.*\n\s*--> (.+?):(\d+):|(.+?)[:(](\d+)[:)]\d*:? (?:fatal )?error)`)

func newCompileError(name, output string) error {
	e := &CompileError{File: name, Output: output}
	match := location.FindStringSubmatch(output)
	for i := 1; i < len(match); i += 2 {
		if match[i] != "" {
			e.File = match[i]
			e.Line, _ = strconv.Atoi(match[i+1])
		}
	}
	return e
}
