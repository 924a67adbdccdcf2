package shader

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/userkernel"
)

// compilation is one run of a compiler, in a folder of its own.
type compilation struct {
	Options
	hlsl     bool
	numbered bool // the source gives its own binding numbers
	dir      string
}

func (c compilation) output() string     { return filepath.Join(c.dir, "shader.spv") }
func (c compilation) reflection() string { return filepath.Join(c.dir, "shader.json") }

func (c compilation) input() string {
	if c.hlsl {
		return filepath.Join(c.dir, "shader.hlsl")
	}
	return filepath.Join(c.dir, "shader.comp")
}

// common returns the arguments that all the compilers spell alike.
func (c compilation) common() (args []string) {
	for _, name := range slices.Sorted(maps.Keys(c.Defines)) {
		args = append(args, "-D"+name+"="+cmp.Or(c.Defines[name], "1"))
	}
	for _, dir := range c.Includes {
		args = append(args, "-I"+cmp.Or(dir, "."))
	}
	return append(args, c.input())
}

// shifts returns the arguments that make DXC and Slang keep the classes of register apart.
func shifts() []string {
	return []string{
		"-fvk-b-shift", "0", "all", "-fvk-t-shift", strconv.Itoa(userkernel.TextureShift), "all",
		"-fvk-u-shift", strconv.Itoa(userkernel.UnorderedShift), "all", "-fvk-s-shift", strconv.Itoa(userkernel.SamplerShift), "all",
	}
}

type compiler struct {
	path      string
	arguments func(compilation) []string
	warning   string
}

func dxcArguments(c compilation) []string {
	return slices.Concat([]string{
		"-spirv", "-T", "cs_6_6", "-E", c.Entry, "-fspv-target-env=vulkan1.1", "-enable-16bit-types", "-fvk-use-dx-layout",
		fmt.Sprint("-O", c.Optimization), "-Fo", c.output(),
	}, shifts(), c.common())
}

func slangArguments(c compilation) []string {
	args := append(c.common(), "-target", "spirv", "-entry", c.Entry, "-stage", "compute", "-fvk-use-entrypoint-name",
		fmt.Sprint("-O", c.Optimization), "-o", c.output(), "-reflection-json", c.reflection())
	if !c.hlsl {
		return append([]string{"-lang", "glsl", "-matrix-layout-row-major"}, args...)
	} else if !c.numbered { // With shifts, Slang ignores vk::binding.
		args = append(args, shifts()...)
	}
	return append(args, "-fvk-use-dx-layout", "-matrix-layout-column-major")
}

func glslangArguments(c compilation) []string {
	args := []string{"-V", "--target-env", "vulkan1.1", "-S", "comp", "-e", c.Entry, "--auto-map-bindings", "-o", c.output()}
	if c.hlsl {
		args = append(args, "-D", "--hlsl-iomap", "--hlsl-enable-16bit-types", "--shift-texture-binding", strconv.Itoa(userkernel.TextureShift),
			"--shift-UAV-binding", strconv.Itoa(userkernel.UnorderedShift), "--shift-sampler-binding", strconv.Itoa(userkernel.SamplerShift))
	}
	if c.Optimization > 0 {
		args = append(args, "-Os")
	}
	return append(args, c.common()...)
}

func findCompiler(chosen string, hlsl bool) (compiler, error) {
	variable, names := "WEFT_GLSL_COMPILER", []string{"glslang", "glslangValidator"}
	advice := "install glslang (Debian's glslang-tools, Homebrew's glslang, or the Vulkan SDK)"
	if hlsl {
		variable, names = "WEFT_HLSL_COMPILER", []string{"dxc", "slangc", "glslang", "glslangValidator"}
		advice = "install dxc or slangc (both are in the Vulkan SDK; `pip install slangtorch` puts slangc in slangtorch/bin)"
	}
	if chosen = cmp.Or(chosen, os.Getenv(variable)); chosen != "" {
		names = []string{chosen}
	}
	for _, name := range names {
		path, err := exec.LookPath(name)
		switch base := strings.ToLower(filepath.Base(name)); {
		case err != nil:
		case strings.HasPrefix(base, "dxc") && hlsl:
			return compiler{path: path, arguments: dxcArguments}, nil
		case strings.HasPrefix(base, "slangc") && hlsl:
			return compiler{path: path, arguments: slangArguments}, nil
		case strings.HasPrefix(base, "slangc"):
			return compiler{path, slangArguments, "Slang's GLSL front end miscompiles the length of a buffer's array; " + advice}, nil
		case strings.HasPrefix(base, "glslang") && !hlsl:
			return compiler{path: path, arguments: glslangArguments}, nil
		case strings.HasPrefix(base, "glslang"):
			return compiler{path, glslangArguments, "glslang's HLSL front end is deprecated, and miscompiles WavePrefixSum, " +
				"InterlockedCompareStore and buffers of float3; " + advice}, nil
		default:
			return compiler{}, fmt.Errorf("%s cannot compile this; a compiler's name starts with slangc, glslang or, for HLSL, dxc", name)
		}
	}
	return compiler{}, fmt.Errorf("%w: %s was not found; %s and put it on PATH, or set %s", ErrNoCompiler, strings.Join(names, " or "), advice, variable)
}
