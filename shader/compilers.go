package shader

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// language is what a source is written in.
type language uint8

const (
	glslLanguage language = iota + 1
	hlslLanguage
	slangLanguage // HLSL with Slang's additions, in which half has 16 bits
)

// compilation is the making of one module, in a folder of its own.
type compilation struct {
	Options
	name     string // of the source, as the user knows it
	source   []byte // as UTF-8
	language language
	tool     string // the compiler's path
	dir      string
	input    string // the path of the copy that the compiler reads
}

func (c *compilation) output() string { return filepath.Join(c.dir, "shader.spv") }

// placeInput chooses where the compiler finds its copy of the source. A compiler looks for included files beside that
// copy first. So it has a name that no source includes, and lies so deep that no "../" leads out of the folder.
func (c *compilation) placeInput() error {
	original, err := filepath.Abs(c.name)
	if err != nil {
		return err
	}
	folder := filepath.Join(c.dir, strings.Repeat("_/", strings.Count(original, string(filepath.Separator))))
	extension := ".hlsl"
	if c.language == glslLanguage {
		extension = ".comp"
	}
	c.input = filepath.Join(folder, filepath.Base(c.dir)+extension)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	return os.WriteFile(c.input, c.source, 0o600)
}

// replaceInput gives the compiler another text, after a prelude that may be empty.
func (c *compilation) replaceInput(prelude string, text []byte) error {
	if prelude != "" {
		text = slices.Concat([]byte(prelude+"\n#line 1\n"), text)
	}
	return os.WriteFile(c.input, text, 0o600)
}

// common returns the arguments that all the compilers spell alike.
func (c *compilation) common() (args []string) {
	for _, name := range slices.Sorted(maps.Keys(c.Defines)) {
		args = append(args, "-D"+name+"="+cmp.Or(c.Defines[name], "1"))
	}
	for _, dir := range c.Includes {
		args = append(args, "-I"+cmp.Or(dir, "."))
	}
	return args
}

// run runs the compiler, and returns its standard output and all that it printed.
func (c *compilation) run(ctx context.Context, args ...[]string) (stdout, printed string, err error) {
	var out, diagnostics bytes.Buffer
	command := exec.CommandContext(ctx, c.tool, slices.Concat(args...)...)
	command.Stdout = &out
	command.Stderr = &diagnostics
	err = command.Run()
	printed = strings.TrimSpace(diagnostics.String() + out.String())
	printed = strings.ReplaceAll(printed, c.input, c.name)
	if _, refused := errors.AsType[*exec.ExitError](err); refused && ctx.Err() == nil {
		return "", "", newCompileError(c.name, cmp.Or(printed, err.Error()))
	} else if err != nil {
		return "", "", fmt.Errorf("%s: running %s: %w", c.name, c.tool, cmp.Or(ctx.Err(), err))
	}
	return out.String(), printed, nil
}

// build runs the compiler, and returns the module that it wrote and all that it printed.
func (c *compilation) build(ctx context.Context, args ...[]string) (code []byte, printed string, err error) {
	if _, printed, err = c.run(ctx, args...); err != nil {
		return nil, "", err
	}
	if code, err = os.ReadFile(c.output()); err != nil {
		return nil, "", fmt.Errorf("%s: the compiler wrote no module: %w", c.name, err)
	}
	return code, printed, nil
}

func (c *compilation) passOnWarnings(printed string) {
	if strings.Contains(strings.ToLower(printed), "warning") {
		c.Warn(printed)
	}
}

// compiler makes a module with one of the tools.
type compiler func(*compilation, context.Context) ([]byte, error)

const (
	adviceForGLSL = "install glslang (Debian's glslang-tools, Homebrew's glslang, or the Vulkan SDK)"
	adviceForHLSL = "install dxc or slangc (both are in the Vulkan SDK; `pip install slangtorch` puts slangc in slangtorch/bin)"
)

func findCompiler(chosen string, source language) (path string, compile compiler, err error) {
	variable, advice := "WEFT_HLSL_COMPILER", adviceForHLSL
	names := []string{"dxc", "slangc"}
	switch source {
	case slangLanguage:
		names = []string{"slangc", "dxc"}
	case glslLanguage:
		variable, advice = "WEFT_GLSL_COMPILER", adviceForGLSL
		names = []string{"glslang", "glslangValidator"}
	}
	if chosen = cmp.Or(chosen, os.Getenv(variable)); chosen != "" {
		names = []string{chosen}
	}
	for _, name := range names {
		compile, err := compilerNamed(name, source)
		if err != nil {
			return "", nil, err
		}
		if path, err := exec.LookPath(name); err == nil {
			return path, compile, nil
		}
	}
	return "", nil, fmt.Errorf("%w: %s was not found; %s and put it on PATH, or set %s",
		ErrNoCompiler, strings.Join(names, " or "), advice, variable)
}

func compilerNamed(name string, source language) (compiler, error) {
	isGLSL := source == glslLanguage
	switch base := strings.ToLower(filepath.Base(name)); {
	case strings.HasPrefix(base, "dxc") && !isGLSL:
		return (*compilation).withDXC, nil
	case strings.HasPrefix(base, "slangc") && !isGLSL:
		return (*compilation).withSlang, nil
	case strings.HasPrefix(base, "slangc"):
		return (*compilation).glslWithSlang, nil
	case strings.HasPrefix(base, "glslang") && isGLSL:
		return (*compilation).withGlslang, nil
	case strings.HasPrefix(base, "glslang"):
		return nil, fmt.Errorf("%w: glslang miscompiles HLSL, so weft does not use it for that; %s", ErrNoCompiler, adviceForHLSL)
	}
	return nil, fmt.Errorf("%w: %s cannot compile this; a compiler's name starts with dxc or slangc for HLSL, and glslang for GLSL",
		ErrNoCompiler, name)
}
