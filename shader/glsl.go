package shader

import (
	"context"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/userkernel"
	"github.com/weft/weft/internal/userkernel/spirvreader"
)

func (c *compilation) withGlslang(ctx context.Context) ([]byte, error) {
	args := []string{"-V", "--target-env", "vulkan1.1", "-S", "comp", "-e", c.Entry, "--auto-map-bindings", "-o", c.output()}
	args = slices.Concat(args, c.common(), c.Flags, []string{c.input})
	plain, printed, err := c.build(ctx, args)
	if err != nil {
		return nil, err
	}
	c.passOnWarnings(printed)
	if c.Optimization == 0 {
		return plain, nil
	}
	optimised, _, err := c.build(ctx, []string{"-Os"}, args)
	if err != nil {
		return nil, err
	}
	return noteDropped(optimised, plain)
}

// noteDropped notes in a module the unused resources that optimising took out, so that they can still be bound.
func noteDropped(optimised, plain []byte) ([]byte, error) {
	bindings := func(code []byte) []userkernel.Binding {
		described, err := userkernel.Source{Code: code}.Reflect()
		if err != nil {
			return nil // Making a kernel of it reports that.
		}
		return described.Bindings
	}
	var notes spirvreader.Notes
	kept := bindings(optimised)
	for _, b := range bindings(plain) {
		isSame := func(other userkernel.Binding) bool {
			return other.Set == b.Set && other.Binding == b.Binding && other.Name == b.Name
		}
		if kept != nil && !slices.ContainsFunc(kept, isSame) {
			note := spirvreader.ResourceNote{Name: b.Name, Kind: b.Kind, Set: b.Set, Binding: b.Binding, Typed: b.Typed}
			note.Array, note.Element = b.Array, b.Element
			notes.Resources = append(notes.Resources, note)
		}
	}
	if len(notes.Resources) == 0 {
		return optimised, nil
	}
	return spirvreader.AddNotes(optimised, notes)
}

func (c *compilation) glslWithSlang(ctx context.Context) ([]byte, error) {
	language := []string{"-lang", "glsl", "-matrix-layout-row-major"}
	code, printed, err := c.build(ctx, language, c.common(), c.slangArguments(), c.Flags)
	if err != nil {
		return nil, err
	}
	c.Warn(fmt.Sprintf("%s: Slang's GLSL front end miscompiles the length of a buffer's array; %s", c.name, adviceForGLSL))
	c.passOnWarnings(printed)
	return c.noteFormats(code)
}
