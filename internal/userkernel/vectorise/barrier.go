package vectorise

import (
	"slices"

	"github.com/weft/weft/internal/ir"
)

// A block that holds barriers is run by the group as a whole. It is cut into
// stretches at each barrier, and at each branch or loop that holds one.

// stretch is instructions without a barrier, and the one that ends them, if any does.
type stretch struct {
	instrs []*ir.Instr
	end    *ir.Instr
}

func stretches(b *ir.Block) []stretch {
	all := []stretch{{}}
	for _, in := range b.Instrs {
		if last := &all[len(all)-1]; in.Contains(ir.Barrier) {
			last.end = in
			all = append(all, stretch{})
		} else {
			last.instrs = append(last.instrs, in)
		}
	}
	return all
}

// inputs returns the values from outside a stretch that it uses, or hands on to its end.
func (s stretch) inputs(b *ir.Block) (inputs values) {
	seen := map[*ir.Value]bool{}
	use := func(used values) {
		for _, x := range used {
			if !seen[x] {
				seen[x], inputs = true, append(inputs, x)
			}
		}
	}
	var visit func(instrs []*ir.Instr)
	visit = func(instrs []*ir.Instr) {
		for _, in := range instrs {
			use(in.Args)
			for _, inner := range in.Blocks {
				for _, x := range inner.Params {
					seen[x] = true
				}
				visit(inner.Instrs)
				use(inner.Yield)
			}
			for _, x := range in.Results {
				seen[x] = true
			}
		}
	}
	visit(s.instrs)
	if s.end != nil {
		use(s.end.Args)
	} else {
		use(b.Yield)
	}
	return inputs
}

// isRecomputed reports whether x follows so quickly from the thread's position that it needs no home.
func isRecomputed(x *ir.Value, depth int) bool {
	switch {
	case x.Def == nil || depth == 0:
		return false
	case x.Is(ir.Const), x.Is(ir.ThreadID), x.Is(ir.GroupID), x.Is(ir.GroupCount):
		return true
	}
	cheap := x.Is(ir.Add) || x.Is(ir.Mul) || x.Is(ir.Bitcast)
	return cheap && !slices.ContainsFunc(x.Def.Args, func(arg *ir.Value) bool { return !isRecomputed(arg, depth-1) })
}

const maxRecomputedDepth = 6

// findHomes gives memory to the values that pass from one stretch to another.
func (v *vectoriser) findHomes(b *ir.Block) {
	for _, s := range stretches(b) {
		for _, x := range s.inputs(b) {
			if v.homes[x] == nil && !isRecomputed(x, maxRecomputedDepth) {
				v.homes[x] = v.perWave(v.typeOf(x), x.Type.Lanes)
			}
		}
		if s.end != nil {
			for _, inner := range s.end.Blocks {
				v.findHomes(inner)
			}
		}
	}
}

func (v *vectoriser) perWave(t ir.Type, count int) *ir.Memory {
	return v.Local(ir.Shared, t.Elem.Bytes(t.Lanes*count*v.waves))
}

// slot returns where the running wave keeps its value number i of type t.
func (v *vectoriser) slot(m *ir.Memory, t ir.Type, i int) (ir.Access, *ir.Value) {
	return ir.Access{Memory: m, Elem: t.Elem, Offset: i * t.Lanes * v.waves}, v.OpInt(ir.Mul, v.wave, t.Lanes)
}

func (v *vectoriser) put(m *ir.Memory, i int, x, mask *ir.Value) {
	at, index := v.slot(m, x.Type, i)
	v.Store(at, index, x, mask)
}

func (v *vectoriser) get(m *ir.Memory, i int, t ir.Type) *ir.Value {
	at, index := v.slot(m, t, i)
	return v.Load(at, t.Lanes, index, nil)
}

func (v *vectoriser) fetch(x *ir.Value) {
	home := v.homes[x]
	if home == nil {
		for _, arg := range x.Def.Args {
			v.fetch(arg)
		}
		v.run([]*ir.Instr{x.Def})
		return
	}
	v.mapping[x.ID] = nil
	for i := range x.Type.Lanes {
		v.mapping[x.ID] = append(v.mapping[x.ID], v.get(home, i, v.typeOf(x)))
	}
}

// hand gives the parameters or results of the group's control flow their values. A mask keeps those of the other lanes.
func (v *vectoriser) hand(to, from values, mask *ir.Value) {
	for i, x := range v.allLike(from, to) {
		if home := v.homes[to[i]]; home != nil {
			v.put(home, 0, x, mask)
		}
	}
}

// gate says which threads of the group enter a block that holds barriers. They
// should be all or none, but a GPU lets threads return before a barrier, and so
// real shaders do.
type gate struct {
	open  *ir.Memory // for each wave, whether any of its threads enters; then whether any of the group's does
	lanes *ir.Memory // each wave's mask; nil if a wave enters whole
}

func (v *vectoriser) newGate(outer *gate, cond *ir.Value) *gate {
	flags := (v.waves/v.lanes + 1) * v.lanes
	g := &gate{open: v.Local(ir.Shared, flags)}
	if outer != nil && outer.lanes != nil || !v.isUniform(cond) {
		g.lanes = v.perWave(ir.Bool.WithLanes(v.lanes), 1)
	}
	v.Store(g.flags(), v.index(0), v.Bits(ir.Bool.WithLanes(flags), 0), nil)
	return g
}

func (g *gate) flags() ir.Access { return ir.Access{Memory: g.open, Elem: ir.Bool.Elem} }

// admit lets the running wave's active threads for which cond holds through g.
func (v *vectoriser) admit(g *gate, cond *ir.Value) {
	if g.lanes != nil {
		mask := v.Both(v.allLanes(), cond)
		v.put(g.lanes, 0, mask, nil)
		cond = v.anyLane(mask)
	}
	v.Store(g.flags(), v.wave, cond, nil)
	v.Store(g.flags(), v.index(v.waves), v.Bits(ir.Bool, 1), cond)
}

func (v *vectoriser) isOpen(g *gate) *ir.Value { return v.Load(g.flags(), 1, v.index(v.waves), nil) }

// eachWave builds a stretch for the waves that g admits, and then calls after.
func (v *vectoriser) eachWave(b *ir.Block, s stretch, g *gate, after func()) {
	if len(s.instrs) == 0 && after == nil {
		return
	}
	v.Each(v.index(0), v.index(v.waves), 1, func(wave *ir.Value) {
		v.wave, v.mask = wave, nil
		if threads := v.source.GroupThreads(); threads%v.lanes != 0 {
			v.mask = v.OpInt(ir.Lt, v.Add(v.OpInt(ir.Mul, wave, v.lanes), v.iota()), threads)
		}
		var admitted *ir.Value
		if g != nil {
			admitted = v.Load(g.flags(), 1, wave, nil)
		}
		v.If(admitted, func() {
			if g != nil && g.lanes != nil {
				v.mask = v.get(g.lanes, 0, ir.Bool.WithLanes(v.lanes))
			}
			for _, x := range s.inputs(b) {
				v.fetch(x)
			}
			for _, in := range s.instrs {
				v.run([]*ir.Instr{in})
				for _, x := range in.Results {
					for i := 0; v.homes[x] != nil && i < x.Type.Lanes; i++ {
						v.put(v.homes[x], i, v.mapping[x.ID][i], nil)
					}
				}
			}
			if after != nil {
				after()
			}
		})
	})
}

// groupBlock builds a block for the threads that g admits, or for all if g is nil.
// leave, if not nil, runs at its end in each wave.
func (v *vectoriser) groupBlock(b *ir.Block, g *gate, leave func()) {
	for _, s := range stretches(b) {
		switch {
		case s.end == nil:
			v.eachWave(b, s, g, leave)
		case s.end.Op == ir.If:
			v.groupBranch(b, s, g)
		case s.end.Op == ir.While:
			v.groupLoop(b, s, g)
		default:
			v.eachWave(b, s, g, nil)
		}
	}
}

// divergent returns the active lanes if cond may have split a wave.
func (v *vectoriser) divergent(cond *ir.Value) *ir.Value {
	if v.isUniform(cond) {
		return nil
	}
	return v.mask
}

func (v *vectoriser) groupBranch(b *ir.Block, s stretch, outer *gate) {
	in, cond := s.end, s.end.Args[0]
	gates := [2]*gate{v.newGate(outer, cond), v.newGate(outer, cond)}
	v.eachWave(b, s, outer, func() {
		v.admit(gates[0], v.compact(cond))
		v.admit(gates[1], v.Op(ir.Not, v.compact(cond)))
	})
	for k, side := range in.Blocks {
		v.If(v.isOpen(gates[k]), func() {
			v.groupBlock(side, gates[k], func() { v.hand(in.Results, side.Yield, v.divergent(cond)) })
		})
	}
}

func (v *vectoriser) groupLoop(b *ir.Block, s stretch, outer *gate) {
	in, body := s.end, s.end.Blocks[0]
	again := body.Yield[0]
	g := v.newGate(outer, again)
	v.eachWave(b, s, outer, func() {
		v.hand(body.Params, in.Args, nil)
		v.admit(g, v.Bits(ir.Bool, 1))
	})
	v.While(nil, func(values) (*ir.Value, values) {
		v.Store(g.flags(), v.index(v.waves), v.Bits(ir.Bool, 0), nil)
		v.groupBlock(body, g, func() {
			v.hand(body.Params, body.Yield[1:], nil)
			v.hand(in.Results, body.Yield[1:], v.divergent(again))
			v.admit(g, v.compact(again))
		})
		return v.isOpen(g), nil
	})
}
