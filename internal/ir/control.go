package ir

import "slices"

func (b *Builder) enter(params ...Type) *Block {
	block := &Block{}
	for _, t := range params {
		block.Params = append(block.Params, b.newValue(t, nil, len(b.open)))
	}
	b.open = append(b.open, &openBlock{block: block, known: map[instrKey]*Value{}, loop: b.startsLoop})
	b.startsLoop = false
	return block
}

// Nested builds a block for an instruction that is appended next.
func (b *Builder) Nested(params []Type, body func(params []*Value) []*Value) *Block {
	block := b.enter(params...)
	block.Yield = body(slices.Clone(block.Params))
	b.open = b.open[:len(b.open)-1]
	return block
}

func typesOf(values []*Value) []Type {
	types := make([]Type, len(values))
	for i, v := range values {
		types[i] = v.Type
	}
	return types
}

// If runs then when cond holds. A nil cond always holds.
func (b *Builder) If(cond *Value, then func()) {
	if cond == nil {
		then()
		return
	}
	b.IfElse(cond, func() []*Value { then(); return nil }, func() []*Value { return nil })
}

// IfElse gives the values of the branch that cond chooses.
func (b *Builder) IfElse(cond *Value, then, otherwise func() []*Value) []*Value {
	if bits, ok := cond.Constant(); ok && bits != 0 {
		return then()
	} else if ok {
		return otherwise()
	}
	in := &Instr{Op: If, Args: []*Value{cond}}
	for _, branch := range []func() []*Value{then, otherwise} {
		in.Blocks = append(in.Blocks, b.Nested(nil, func([]*Value) []*Value { return branch() }))
	}
	return b.Append(in, typesOf(in.Blocks[0].Yield)...)
}

// For counts from begin up to end, carrying values from each turn to the next.
func (b *Builder) For(begin, end, step *Value, carried []*Value, body func(i *Value, carried []*Value) []*Value) []*Value {
	first, ok1 := begin.Constant()
	last, ok2 := end.Constant()
	by, ok3 := step.Constant()
	if t := begin.Type.Elem; ok1 && ok2 && ok3 {
		if span := IntOf(t, last) - IntOf(t, first); span <= 0 {
			return carried
		} else if span <= IntOf(t, by) {
			return body(begin, slices.Clone(carried))
		}
	}
	b.startsLoop = true
	block := b.Nested(append([]Type{begin.Type}, typesOf(carried)...), func(p []*Value) []*Value { return body(p[0], p[1:]) })
	in := &Instr{Op: For, Args: append([]*Value{begin, end, step}, carried...), Blocks: []*Block{block}}
	return b.Append(in, typesOf(carried)...)
}

// Each is For with a constant step and nothing carried.
func (b *Builder) Each(begin, end *Value, step int, body func(i *Value)) {
	b.For(begin, end, b.Int(begin.Type, int64(step)), nil, func(i *Value, _ []*Value) []*Value { body(i); return nil })
}

// While runs body until it says to stop, and at least once.
func (b *Builder) While(carried []*Value, body func(carried []*Value) (again *Value, next []*Value)) []*Value {
	b.startsLoop = true
	block := b.Nested(typesOf(carried), func(p []*Value) []*Value {
		again, next := body(p)
		return append([]*Value{again}, next...)
	})
	return b.Append(&Instr{Op: While, Args: slices.Clone(carried), Blocks: []*Block{block}}, typesOf(carried)...)
}
