package interp

import "github.com/weft/weft/internal/ir"

func fill(words []uint64, x uint64) {
	for i := range words {
		words[i] = x
	}
}

func (r Register) lane(i int) Register { return Register{r.first + i, 1} }

func (c *Compiler) vector(in *ir.Instr) Step {
	result, args := c.Register(in.Results[0]), c.Registers(in.Args)
	switch in.Op {
	case ir.Const:
		return func(b *Batch) { fill(b.Lanes(result), in.Imm) }
	case ir.Iota:
		return func(b *Batch) {
			for i := range result.lanes {
				fill(b.Lanes(result.lane(i)), uint64(i))
			}
		}
	case ir.Extract:
		from := args[0].lane(int(in.Imm))
		return func(b *Batch) { copy(b.Lanes(result), b.Lanes(from)) }
	case ir.Splat:
		return func(b *Batch) {
			dst := b.Lanes(result)
			if b.Threads == 1 {
				fill(dst, b.words[args[0].first])
				return
			}
			for done := copy(dst, b.Lanes(args[0])); done < len(dst); {
				done += copy(dst[done:], dst[:done])
			}
		}
	case ir.SwapLanes:
		return func(b *Batch) {
			for i := range result.lanes {
				copy(b.Lanes(result.lane(i)), b.Lanes(args[0].lane(i^int(in.Imm))))
			}
		}
	case ir.Pack:
		return func(b *Batch) {
			for i, arg := range args {
				copy(b.Lanes(result.lane(i)), b.Lanes(arg))
			}
		}
	}
	elem := in.Results[0].Type.Elem
	combine := laneLoop(in.Attr.(ir.Op), elem, elem)
	partial := Register{c.program.registers, args[0].lanes}
	c.program.registers += partial.lanes
	return func(b *Batch) {
		words := b.Lanes(partial)
		copy(words, b.Lanes(args[0]))
		for n := len(words) / 2; n >= b.Threads; n /= 2 {
			combine(words[:n], words[:n], words[n:], words)
		}
		copy(b.Lanes(result), words)
	}
}

func (c *Compiler) laneWise(in *ir.Instr) Step {
	last := len(in.Args) - 1
	loop := laneLoop(in.Op, in.Args[last].Type.Elem, in.Results[0].Type.Elem)
	d, x, y, z := c.Register(in.Results[0]), c.Register(in.Args[0]), c.Register(in.Args[min(1, last)]), c.Register(in.Args[last])
	return func(b *Batch) { loop(b.Lanes(d), b.Lanes(x), b.Lanes(y), b.Lanes(z)) }
}
