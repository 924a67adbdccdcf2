package shader

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/weft/weft/internal/userkernel/hlsl"
)

func (c *compilation) withDXC(ctx context.Context) ([]byte, error) {
	options := c.hlslOptions()
	args := []string{"-spirv", "-T", "cs_6_6", "-E", c.Entry, "-fspv-target-env=vulkan1.1", fmt.Sprint("-O", c.Optimization)}
	if options.SixteenBits {
		args = append(args, "-enable-16bit-types")
	}
	if !options.KeepBindings {
		args = append(args, "-fvk-auto-shift-bindings")
		args = append(args, shifts()...)
	}
	args = slices.Concat(args, c.layoutArguments(), c.common(), c.Flags)

	text, preprocessErr := c.preprocessWithDXC(ctx, args)
	source, err := c.scan(text, options)
	if err != nil {
		return nil, err
	}
	if err := c.replaceInput(source.DXCPrelude(), c.source); err != nil {
		return nil, err
	}
	// If preprocessing failed, compiling says why more clearly.
	code, printed, err := c.build(ctx, args, []string{"-Fo", c.output(), c.input})
	if err = cmp.Or(err, preprocessErr); err != nil {
		return nil, err
	}
	if err := c.checkRawMatrices(ctx, source, args); err != nil {
		return nil, fmt.Errorf("%s: %w", c.name, err)
	}
	c.passOnWarnings(printed)
	return c.annotate(code, source, options)
}

// legacyOrderFlag asks DXC for row-major matrices in byte-address buffers. Releases that lack it have no other order there.
const legacyOrderFlag = "-fspv-use-legacy-buffer-matrix-order"

func (c *compilation) checkRawMatrices(ctx context.Context, source *hlsl.Source, args []string) error {
	if c.hasFlag(legacyOrderFlag) {
		return nil // The user has chosen.
	}
	usual := hlsl.ColumnMajor
	if c.hasFlag("-Zpr") {
		usual = hlsl.RowMajor
	}
	return source.CheckForDXC(usual, sync.OnceValue(func() hlsl.Order {
		if _, err := c.preprocessWithDXC(ctx, append(args, legacyOrderFlag)); err != nil {
			return hlsl.RowMajor
		}
		return hlsl.ColumnMajor
	}))
}

func (c *compilation) preprocessWithDXC(ctx context.Context, args []string) (string, error) {
	path := filepath.Join(c.dir, "shader.i")
	if _, _, err := c.run(ctx, args, []string{"-Fi", path, "-P", c.input}); err != nil {
		// Releases before 1.7.2212 have no -Fi.
		if _, _, err := c.run(ctx, args, []string{"-P", path, c.input}); err != nil {
			return "", err
		}
	}
	text, err := os.ReadFile(path)
	return string(text), err
}
