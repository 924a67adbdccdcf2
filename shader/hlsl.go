package shader

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/userkernel"
	"github.com/weft/weft/internal/userkernel/hlsl"
)

// shifts returns the arguments that make DXC and Slang keep the classes of register apart.
func shifts() []string {
	return []string{
		"-fvk-b-shift", "0", "all",
		"-fvk-t-shift", strconv.Itoa(userkernel.TextureShift), "all",
		"-fvk-u-shift", strconv.Itoa(userkernel.UnorderedShift), "all",
		"-fvk-s-shift", strconv.Itoa(userkernel.SamplerShift), "all",
	}
}

// Users' flags that take the place of weft's own.
var (
	bindingFlag = regexp.MustCompile(`^-(fvk-[btus]-shift|fvk-bind-register|fvk-bind-globals|auto-binding-space)$`)
	layoutFlag  = regexp.MustCompile(`^-(fvk-use-\w+-layout|force-glsl-scalar-layout)$`)
)

// flagIndex returns where the user's flags have one of DXC's, which may also start with a slash, or else -1.
func (c *compilation) flagIndex(name string) int {
	return slices.IndexFunc(c.Flags, func(flag string) bool { return flag == name || flag == "/"+name[1:] })
}

func (c *compilation) hasFlag(name string) bool { return c.flagIndex(name) >= 0 }

func (c *compilation) flagValue(name string) string {
	if i := c.flagIndex(name); i >= 0 && i+1 < len(c.Flags) {
		return c.Flags[i+1]
	}
	return ""
}

func (c *compilation) layoutArguments() []string {
	if slices.ContainsFunc(c.Flags, layoutFlag.MatchString) {
		return nil
	}
	return []string{"-fvk-use-dx-layout"}
}

// hlslOptions returns what the options and flags mean for the module.
func (c *compilation) hlslOptions() hlsl.Options {
	options := hlsl.Options{
		Entry:        c.Entry,
		SixteenBits:  c.Enable16BitTypes || c.hasFlag("-enable-16bit-types") || c.language == slangLanguage,
		KeepBindings: slices.ContainsFunc(c.Flags, bindingFlag.MatchString),
	}
	// DXC takes these flags for SPIR-V too, and ignores them.
	options.Notes.Unfused = c.hasFlag("-Gis")
	options.Notes.FlushSubnormals = strings.EqualFold(c.flagValue("-denorm"), "ftz")
	options.Notes.KeepSubnormals = strings.EqualFold(c.flagValue("-denorm"), "preserve")
	return options
}

// scan reads a preprocessed source.
func (c *compilation) scan(text string, options hlsl.Options) (*hlsl.Source, error) {
	source := hlsl.Scan(text)
	if name := source.SixteenBitType(); name != "" && !options.SixteenBits {
		return nil, &CompileError{File: c.name, Output: name + " needs 16-bit types: give --enable-16bit-types, " +
			"or set Options.Enable16BitTypes. They also make half and min16float take 16 bits in place of 32"}
	}
	return source, nil
}

func (c *compilation) annotate(code []byte, source *hlsl.Source, options hlsl.Options) ([]byte, error) {
	code, err := source.Annotate(code, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.name, err)
	}
	return code, nil
}
