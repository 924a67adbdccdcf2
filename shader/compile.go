// Package shader makes the SPIR-V that [weft.Device.NewKernel] takes.
//
// [Compile] and [Load] turn HLSL and GLSL into SPIR-V with an installed
// compiler. The rest of the package is what a kernel written in Go calls; `weft
// gen` compiles such kernels and needs no other tool. See [Thread].
package shader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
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
	// Enable16BitTypes is DXC's -enable-16bit-types: HLSL gets float16_t, int16_t and uint16_t,
	// and half, min16float and their kin take 16 bits in place of 32.
	Enable16BitTypes bool
	// Flags are further arguments for the compiler, one in each string, such as {"-HV", "2021", "-Zpr"}.
	// DXC's -Zpr, -Zpc, -HV, -Gis, -denorm and -enable-16bit-types work with Slang too.
	Flags []string
	// Compiler is the name or path of dxc or slangc for HLSL, and of glslang or glslangValidator for GLSL.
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

// languages holds the file extensions of sources.
var languages = map[string]language{
	".hlsl": hlslLanguage, ".compute": hlslLanguage, ".fx": hlslLanguage, ".slang": slangLanguage,
	".comp": glslLanguage, ".glsl": glslLanguage,
}

// Load returns the SPIR-V for a file: compiled, if its extension is one that
// [Compile] knows, and otherwise as it is. For such a file Defines, Flags and
// Enable16BitTypes are errors, and [weft.KernelOptions] chooses the entry point.
func Load(ctx context.Context, path string, options Options) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if _, isSource := languages[strings.ToLower(filepath.Ext(path))]; isSource {
		return Compile(ctx, path, data, options)
	} else if len(options.Defines) > 0 {
		return nil, fmt.Errorf("%s is compiled already, so macros cannot change it; set specialisation constants instead", path)
	} else if len(options.Flags) > 0 || options.Enable16BitTypes {
		return nil, fmt.Errorf("%s is compiled already, so a compiler's flags cannot change it", path)
	}
	return data, nil
}

// Compile turns a compute shader into SPIR-V. name is for messages and for
// finding includes, and its extension gives the language: .hlsl, .slang,
// .compute or .fx for HLSL, and .comp or .glsl for GLSL.
//
// HLSL means what it means in Direct3D, with DXC and with Slang: its packing, its registers, the width of half, and
// attributes such as WaveSize. The registers bN, tN, uN and sN become the bindings N, 1000+N, 2000+N and
// 3000+N, so
// that they do not collide; [[vk::binding]] overrides that. In a .slang file half has 16 bits, as in that language.
func Compile(ctx context.Context, name string, source []byte, options Options) ([]byte, error) {
	language, known := languages[strings.ToLower(filepath.Ext(name))]
	options.Entry = cmp.Or(options.Entry, "main")
	switch {
	case !known:
		return nil, fmt.Errorf("%s: a shader's name must end in one of %v", name, slices.Sorted(maps.Keys(languages)))
	case options.Optimization < 0 || options.Optimization > 3:
		return nil, fmt.Errorf("%s: the optimisation level is %d; it must be from 0 to 3", name, options.Optimization)
	case language == glslLanguage && options.Entry != "main":
		return nil, fmt.Errorf("%s: the entry point is %q; in GLSL it is always main", name, options.Entry)
	case language == glslLanguage && options.Enable16BitTypes:
		return nil, fmt.Errorf("%s: 16-bit types are an option of HLSL; GLSL asks for them with #extension", name)
	}
	options.Includes = append([]string{filepath.Dir(name)}, options.Includes...)
	if options.Warn == nil {
		options.Warn = func(message string) { log.Print(message) }
	}
	tool, compile, err := findCompiler(options.Compiler, language)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	// The compilers differ in the encodings and file names that they take, so they get a plain copy.
	source, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	dir, err := os.MkdirTemp("", "weft-shader")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	c := &compilation{Options: options, name: name, source: source, language: language, tool: tool, dir: dir}
	if err := c.placeInput(); err != nil {
		return nil, err
	}
	return compile(c, ctx)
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
