package shader

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/weft/weft/internal/userkernel/hlsl"
)

const (
	rowMajor    = "-matrix-layout-row-major"
	columnMajor = "-matrix-layout-column-major"
)

func (c *compilation) reflection() string   { return filepath.Join(c.dir, "shader.json") }
func (c *compilation) dependencies() string { return filepath.Join(c.dir, "shader.d") }

// slangArguments returns the arguments that HLSL and GLSL share.
func (c *compilation) slangArguments() []string {
	return []string{
		c.input, "-target", "spirv", "-entry", c.Entry, "-stage", "compute", "-fvk-use-entrypoint-name",
		fmt.Sprint("-O", c.Optimization), "-o", c.output(), "-reflection-json", c.reflection(),
	}
}

// slangFlags returns the user's flags, with those of DXC's that decide what a source means put in Slang's terms.
func (c *compilation) slangFlags() (flags []string, matrices string) {
	matrices = columnMajor
	for i := 0; i < len(c.Flags); i++ {
		switch flag := c.Flags[i]; flag {
		case "-Zpr", "/Zpr", rowMajor:
			matrices = rowMajor
		case "-Zpc", "/Zpc", columnMajor:
			matrices = columnMajor
		case "-HV", "/HV":
			i++
			// Before HLSL 2021, && and || evaluate both sides.
			if year, err := strconv.Atoi(c.flagValue("-HV")); err == nil && year < 2021 {
				flags = append(flags, "-disable-short-circuit")
			}
		case "-denorm", "/denorm": // hlslOptions takes this one and the next two.
			i++
		case "-enable-16bit-types", "/enable-16bit-types", "-Gis", "/Gis":
		default:
			flags = append(flags, flag)
		}
	}
	return flags, matrices
}

func (c *compilation) withSlang(ctx context.Context) ([]byte, error) {
	options := c.hlslOptions()
	options.PadStructs = c.language == hlslLanguage && c.layoutArguments() != nil
	flags, matrices := c.slangFlags()
	macros := c.common()
	if options.SixteenBits {
		macros = append(macros, "-D__HLSL_ENABLE_16_BIT=1")
	}
	text, printed, err := c.run(ctx, macros, flags, []string{"-E", c.input})
	if err != nil {
		return nil, err
	}
	source, err := c.scan(text, options)
	if err != nil {
		return nil, err
	}
	if matrices, err = c.packMatrix(printed, matrices); err != nil {
		return nil, err
	}
	args := slices.Concat(c.slangArguments(), c.layoutArguments(), []string{matrices, "-depfile", c.dependencies()})
	// Slang takes registers that differ only in their class for overlapping, which Annotate mends.
	args = append(args, "-warnings-disable", "39001")
	if c.language == hlslLanguage {
		args = append(args, "-unscoped-enum")
	}
	// Slang drops the keyword, so all of such a shader is precise.
	if options.Notes.Unfused || source.Has("precise") {
		options.Notes.Unfused = true
		args = append(args, "-fp-mode", "precise")
	}
	code, err := c.buildWithSlang(ctx, source, options, slices.Concat(macros, args, flags))
	if err != nil {
		return nil, err
	}
	if c.language == hlslLanguage {
		usual := map[string]hlsl.Order{rowMajor: hlsl.RowMajor, columnMajor: hlsl.ColumnMajor}[matrices]
		if err := source.CheckForSlang(usual, options.SixteenBits); err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
	}
	if code, err = c.noteFormats(code); err != nil {
		return nil, err
	}
	return c.annotate(code, source, options)
}

func (c *compilation) buildWithSlang(ctx context.Context, source *hlsl.Source, options hlsl.Options, args []string) ([]byte, error) {
	// With shifts, Slang ignores vk::binding.
	shifted := shifts()
	if options.KeepBindings || source.NumbersBindings() {
		shifted = nil
	}
	build := func(text []byte) ([]byte, string, error) {
		var prelude string
		if c.language == hlslLanguage {
			prelude = source.SlangPrelude(options.SixteenBits)
		}
		if err := c.replaceInput(prelude, text); err != nil {
			return nil, "", err
		}
		return c.build(ctx, args, shifted)
	}
	// The source goes first as it was written, so that messages name its lines.
	text := c.source
	code, printed, err := build(text)
	if err != nil && c.language == hlslLanguage && mendable.MatchString(err.Error()) && source.Mend() {
		text = []byte(source.ForSlang(options.SixteenBits, true))
		var again error
		if code, printed, again = build(text); again == nil {
			err = nil
		}
	}
	if err != nil {
		return nil, err
	}
	for _, match := range ignoredAttribute.FindAllStringSubmatch(printed, -1) {
		if match[1] != "counter_binding" { // Annotate honours that one.
			return nil, fmt.Errorf("%s: %w: Slang ignores the attribute vk::%s; compile with dxc", c.name, errors.ErrUnsupported, match[1])
		}
	}
	c.passOnWarnings(printed)
	if shifted != nil && source.Has("import") && c.dependsOnNumberedBindings() {
		shifted = nil
		if code, _, err = build(text); err != nil {
			return nil, err
		}
	}
	if changed := source.ForSlang(options.SixteenBits, c.language == hlslLanguage); changed != "" && changed != string(text) {
		code, _, err = build([]byte(changed))
	}
	return code, err
}

var (
	// ignoredAttribute matches Slang's warning about an attribute for Vulkan. HLSL's own that it does not know are hints.
	ignoredAttribute = regexp.MustCompile(`unknown attribute 'vk_(\w+)'`)
	// mendable matches Slang's errors for what Source.Mend rewrites.
	mendable       = regexp.MustCompile(`ambiguous reference|(In|De)crementCounter|'unsigned'|attribute placement`)
	makefileWord   = regexp.MustCompile(`(?:\\.|\S)+`)
	makefileEscape = regexp.MustCompile(`\\(.)`)
)

// dependsOnNumberedBindings reports whether any file that Slang has read, such as an imported module, has vk::binding.
func (c *compilation) dependsOnNumberedBindings() bool {
	rule, _ := os.ReadFile(c.dependencies())
	for _, word := range makefileWord.FindAllString(string(rule), -1) {
		text, _ := os.ReadFile(makefileEscape.ReplaceAllString(word, "$1"))
		if bytes.Contains(text, []byte("vk::binding")) {
			return true
		}
	}
	return false
}

var (
	// ignoredPragma matches the line of source in Slang's warning about the pragma.
	ignoredPragma = regexp.MustCompile(`#\s*pragma\s+pack_matrix\s*\(\s*(row|column)_major`)
	// leadingPragma matches a source that has only comments and other directives, but no #include, before it.
	leadingPragma = regexp.MustCompile(`^(?:\s|//.*|/\*(?s:.*?)\*/|#\s*(?:pragma|define|if|endif).*\n)*#\s*pragma\s+pack_matrix`)
)

// packMatrix returns the flag for the order of matrices that stands in for #pragma pack_matrix, which Slang ignores.
func (c *compilation) packMatrix(printed, usual string) (string, error) {
	wanted := map[string]bool{}
	for _, match := range ignoredPragma.FindAllStringSubmatch(printed, -1) {
		wanted["-matrix-layout-"+match[1]+"-major"] = true
	}
	switch {
	case len(wanted) == 0, len(wanted) == 1 && wanted[usual]:
		return usual, nil
	case len(wanted) == 1 && leadingPragma.Match(c.source) && wanted[rowMajor]:
		return rowMajor, nil
	case len(wanted) == 1 && leadingPragma.Match(c.source):
		return columnMajor, nil
	}
	return "", fmt.Errorf("%s: %w: with Slang, #pragma pack_matrix anywhere but at the top of the shader; "+
		"move it there, give the flag -Zpr, or compile with dxc", c.name, errors.ErrUnsupported)
}
