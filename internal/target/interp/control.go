package interp

import "github.com/weft/weft/internal/ir"

// assign copies values for the active threads only.
func (b *Batch) assign(to, from []Register) {
	for i := range to {
		dst, src := b.Lanes(to[i]), b.Lanes(from[i])
		if len(b.Active) == b.Threads {
			copy(dst, src)
			continue
		}
		for lane := 0; lane < len(dst); lane += b.Threads {
			for _, t := range b.Active {
				dst[lane+int(t)] = src[lane+int(t)]
			}
		}
	}
}

// keep makes those of threads active whose cond is want, in the list for the given depth.
func (b *Batch) keep(threads []int32, depth int, cond []uint64, want uint64) bool {
	kept, n := b.masks[depth], 0
	for _, t := range threads {
		kept[n] = t
		n += int(cond[t] ^ want ^ 1)
	}
	b.Active = kept[:n]
	return n > 0
}

func (c *Compiler) branch(in *ir.Instr) Step {
	cond, results, depth := c.Register(in.Args[0]), c.Registers(in.Results), c.depth
	var sides [2]Step
	var yields [2][]Register
	for i, block := range in.Blocks {
		sides[i] = c.block(block)
		yields[i] = c.Registers(block.Yield)
	}
	return func(b *Batch) {
		outer := b.Active
		for i, side := range sides {
			if b.keep(outer, depth, b.Lanes(cond), uint64(1-i)) {
				side(b)
				b.assign(results, yields[i])
			}
		}
		b.Active = outer
	}
}

// In both loops the results hold what is carried, so a yield may permute the parameters.
func (c *Compiler) countedLoop(in *ir.Instr) Step {
	block, depth, elem := in.Blocks[0], c.depth, in.Args[0].Type.Elem
	body, wrap := c.block(block), ^uint64(0)>>(64-elem.Bits())
	args, params, yield, results := c.Registers(in.Args), c.Registers(block.Params), c.Registers(block.Yield), c.Registers(in.Results)
	return func(b *Batch) {
		outer := b.Active
		counter, end, step := b.Lanes(params[0]), b.Lanes(args[1]), b.Lanes(args[2])
		copy(counter, b.Lanes(args[0]))
		b.assign(results, args[3:])
		for {
			running := b.masks[depth][:0]
			for _, t := range b.Active {
				if ir.IntOf(elem, counter[t]) < ir.IntOf(elem, end[t]) {
					running = append(running, t)
				}
			}
			if b.Active = running; len(running) == 0 {
				break
			}
			b.stopIfAsked()
			b.assign(params[1:], results)
			body(b)
			b.assign(results, yield)
			for _, t := range running {
				by := ir.IntOf(elem, step[t])
				if by <= 0 {
					b.Fault(t, "a loop's step is %d", by)
				}
				counter[t] = (counter[t] + uint64(by)) & wrap
			}
		}
		b.Active = outer
	}
}

func (c *Compiler) whileLoop(in *ir.Instr) Step {
	block, depth := in.Blocks[0], c.depth
	body := c.block(block)
	args, params, yield, results := c.Registers(in.Args), c.Registers(block.Params), c.Registers(block.Yield), c.Registers(in.Results)
	return func(b *Batch) {
		outer := b.Active
		b.assign(results, args)
		for again := true; again; again = b.keep(b.Active, depth, b.Lanes(yield[0]), 1) {
			b.stopIfAsked()
			b.assign(params, results)
			body(b)
			b.assign(results, yield[1:])
		}
		b.Active = outer
	}
}
