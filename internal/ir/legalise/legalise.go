// Package legalise rewrites kernel IR for targets that lack some of its types, as type
// legalisation does in LLVM. Each pass returns a kernel with the same results, bit for bit,
// and leaves the one that it was given as it is.
//
// A target that needs all of them runs SplitInt64, then WidenAccesses, then SoftenToHalf.
// What is left has only bools, 32-bit values and float64, and moves whole 32-bit words.
//
// Other passes stand in for float arithmetic that a target lacks or does roughly. Each says where it may differ.
package legalise

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

const (
	word     = tensor.Uint32
	wordBits = 32
)

// rewriter copies a kernel instruction by instruction, and lets a pass replace some.
type rewriter struct {
	*ir.Builder
	// typesFor gives the types of the values that stand for an original of type t.
	typesFor func(t ir.Type) []ir.Type
	// replace gives what stands for an instruction's results. It may call copy.
	replace func(in *ir.Instr) []*ir.Value

	parts [][]*ir.Value // what stands for each original, by its ID
}

func newRewriter(k *ir.Kernel) *rewriter {
	b := ir.Rebuild(k, ir.Capabilities{})
	b.Kernel.Attr = k.Attr
	same := func(t ir.Type) []ir.Type { return []ir.Type{t} }
	return &rewriter{Builder: b, typesFor: same, parts: make([][]*ir.Value, k.NumValues)}
}

func (r *rewriter) run(k *ir.Kernel, replace func(*ir.Instr) []*ir.Value) *ir.Kernel {
	r.replace = replace
	r.block(k.Body, nil)
	return r.Finish()
}

// block copies b, with params for its parameters, and returns what it yields.
func (r *rewriter) block(b *ir.Block, params []*ir.Value) []*ir.Value {
	r.Pin() // Whoever wrote the kernel has placed its instructions already.
	r.assign(b.Params, params)
	for _, in := range b.Instrs {
		r.assign(in.Results, r.replace(in))
	}
	return r.flatten(b.Yield)
}

// copy repeats an instruction on what stands for its operands.
func (r *rewriter) copy(in *ir.Instr) []*ir.Value {
	return r.copyWith(in, r.flatten(in.Args), in.Access)
}

func (r *rewriter) copyWith(in *ir.Instr, args []*ir.Value, at ir.Access) []*ir.Value {
	out := &ir.Instr{Op: in.Op, Args: args, Imm: in.Imm, Access: at, Attr: in.Attr}
	for _, b := range in.Blocks {
		body := func(params []*ir.Value) []*ir.Value { return r.block(b, params) }
		out.Blocks = append(out.Blocks, r.Nested(r.types(b.Params), body))
	}
	return r.Append(out, r.types(in.Results)...)
}

// first returns the first, and usually only, value that stands for v. It gives nil for nil.
func (r *rewriter) first(v *ir.Value) *ir.Value {
	if v == nil {
		return nil
	}
	return r.parts[v.ID][0]
}

func (r *rewriter) flatten(originals []*ir.Value) (parts []*ir.Value) {
	for _, v := range originals {
		parts = append(parts, r.parts[v.ID]...)
	}
	return parts
}

// assign shares parts out among originals. It undoes flatten.
func (r *rewriter) assign(originals, parts []*ir.Value) {
	for _, v := range originals {
		n := len(r.typesFor(v.Type))
		r.parts[v.ID] = parts[:n]
		parts = parts[n:]
	}
}

func (r *rewriter) types(originals []*ir.Value) (types []ir.Type) {
	for _, v := range originals {
		types = append(types, r.typesFor(v.Type)...)
	}
	return types
}

func isLoadOrStore(in *ir.Instr) bool { return in.Op == ir.Load || in.Op == ir.Store }

// uses reports whether some instruction of k matches.
func uses(k *ir.Kernel, matches func(*ir.Instr) bool) (found bool) {
	k.Body.Walk(func(in *ir.Instr) { found = found || matches(in) })
	return found
}

func touches(in *ir.Instr, matches func(*ir.Value) bool) bool {
	return slices.ContainsFunc(in.Args, matches) || slices.ContainsFunc(in.Results, matches)
}
