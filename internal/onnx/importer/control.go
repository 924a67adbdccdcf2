package importer

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/tensor"
)

func init() {
	define("If", branch)
	define("Loop", loopNode)
	define("Scan", scan)
}

// A loop whose turns the host can count is unrolled up to the first limit. One
// whose structure changes from turn to turn has to be unrolled, and has the second.
const (
	maxUnrolled         = 16
	maxUnrolledSequence = 1 << 12
)

// within returns c as it adds steps to a new region.
func (c *call) within() *call { return c.inRegion(&region{builder: c.builder, outer: c.region}) }

// inRegion returns c as it adds steps to r.
func (c *call) inRegion(r *region) *call {
	moved, s := *c, *c.scope
	s.region = r
	moved.scope = &s
	return &moved
}

// common returns a type that serves a and b, with a new size wherever they differ.
func common(a node.Type, b *value) (t node.Type, ok bool) {
	if !isTensor(b) || a.Elem != b.Elem || len(a.Shape) != b.rank() {
		return t, false
	}
	t = node.Type{Elem: a.Elem, Shape: slices.Clone(a.Shape)}
	for axis, size := range b.Shape {
		if !size.Equal(a.Shape[axis]) {
			t.Shape[axis] = sym.NewSize(b.name).Expr()
		}
	}
	return t, true
}

func branch(c *call) []*value {
	condition := c.reshape(c.in(0))
	graphs := []*format.Graph{c.graph("then_branch"), c.graph("else_branch")}
	c.check(condition.Elem == boolType && len(graphs[0].Outputs) == len(graphs[1].Outputs),
		"it must take a bool, and its branches must have as many outputs")
	c.fixInputs(condition, boolType)
	if truth, decided := c.decide(condition); decided && truth {
		return c.run(c.region, graphs[0])
	} else if decided {
		return c.run(c.region, graphs[1])
	}
	var regions [2]*region
	var sides [2][]*value
	isInlined := c.mustInline(func() {
		for i, g := range graphs {
			regions[i] = c.within().region
			sides[i] = c.run(regions[i], g)
		}
	})
	if !isInlined {
		if results, ok := c.choose(condition, regions, sides); ok {
			return results
		}
	}
	if c.settle(condition, true) {
		return c.run(c.region, graphs[0])
	}
	return c.run(c.region, graphs[1])
}

// choose records an If on two regions with the given results, if those are tensors of like types and ranks.
func (c *call) choose(condition *value, regions [2]*region, sides [2][]*value) (results []*value, ok bool) {
	s := &step{Node: node.Node{Op: node.If{}, Name: c.label()}}
	for i, v := range sides[0] {
		if !isTensor(v) {
			return nil, false
		}
		t, ok := common(v.Type, sides[1][i])
		if !ok {
			return nil, false
		}
		s.outputs = append(s.outputs, &value{Type: t})
	}
	captured := regions[0].captures(sides[0])
	for _, v := range regions[1].captures(sides[1]) {
		if !slices.Contains(captured, v) {
			captured = append(captured, v)
		}
	}
	s.inputs = append([]*value{condition}, captured...)
	s.Regions = []*node.Graph{regions[0].emit(captured, sides[0]), regions[1].emit(captured, sides[1])}
	return c.recordControl(s), true
}

// recordControl records an If or a Loop. One that finds a size runs even if no step reads its elements.
func (c *call) recordControl(s *step) []*value {
	for _, v := range s.outputs {
		if vars, fromInputs := c.unknowns(v.Shape...); !fromInputs {
			s.needed = true
			c.sizes = sym.Union(c.sizes, vars...)
		}
	}
	return c.record(s)
}

// repetition is a loop. Its body adds steps through in, and returns whether to
// go on, the next carried values, and the values to keep from the turn.
type repetition struct {
	count, condition *value // either may be nil
	carried          []*value
	keeps            bool // whether the body gives values to keep
	body             func(in *call, turn, condition *value, carried []*value) (again *value, next, kept []*value)
}

func loopNode(c *call) []*value {
	c.check(len(c.inputs) >= 2, "it must have at least 2 inputs")
	g, carried := c.graph("body"), c.inputs[2:]
	c.check(len(g.Outputs) > len(carried), "its body must give the condition and %d carried values", len(carried))
	return c.repeat(repetition{c.reshape(c.inputs[0]), c.reshape(c.inputs[1]), carried, len(g.Outputs) > 1+len(carried),
		func(in *call, turn, condition *value, carried []*value) (again *value, next, kept []*value) {
			outputs := c.runTurn(turn, in.region, g, append([]*value{turn, condition}, carried...)...)
			again = condition
			if c.inputs[1] != nil {
				again = in.reshape(outputs[0])
			}
			return again, outputs[1 : 1+len(carried)], outputs[1+len(carried):]
		}})
}

func (c *call) repeat(r repetition) []*value {
	if r.condition == nil {
		r.condition = scalar(boolType, 1)
	}
	if results := c.unroll(r, maxUnrolled); results != nil {
		return results
	}
	var results []*value
	c.mustInline(func() {
		if allTensors(r.carried) {
			results = c.repeatOnDevice(r)
		} else { // What is wrong with ragged sequences may be right with real ones, and else is found again.
			_ = c.invalidity(func() { results = c.repeatRagged(r) })
		}
	})
	if results != nil {
		return results
	}
	return c.unrollAsking(r)
}

// unrollAsking unrolls a loop for as many turns as the run finds it to take.
func (c *call) unrollAsking(r repetition) []*value {
	if r.count != nil {
		r.count = known(r.count.Elem, nil, c.literals(r.count)...)
	}
	// Without a count, each guess that it goes on would need another.
	count, isCounted := r.count.number()
	goesOn := isCounted && count <= maxUnrolledSequence
	r.condition = known(boolType, nil, loop.Truth(c.settle(r.condition, true)))
	body := r.body
	r.body = func(in *call, turn, condition *value, carried []*value) (again *value, next, kept []*value) {
		again, next, kept = body(in, turn, condition, carried)
		if in == c {
			c.check(isTensor(again) && again.Elem == boolType, "its body must give a bool")
			again = known(boolType, nil, loop.Truth(c.settle(again, goesOn)))
		}
		return again, next, kept
	}
	results := c.unroll(r, maxUnrolledSequence)
	if results == nil {
		c.refuse(ErrUnsupported, "its structure changes from turn to turn, so it may take %d turns", maxUnrolledSequence)
	}
	return results
}

// unroll returns nil unless the host can tell that there are at most limit turns.
func (c *call) unroll(r repetition, limit int) []*value {
	count, isCounted := r.count.number()
	// A huge count is no more than a bound, on a loop that its condition ends.
	if r.count != nil && !isCounted || count > float64(limit) && count <= maxUnrolledSequence {
		return nil
	}
	var turns [][]*value
	for !r.condition.is(0) && (!isCounted || float64(len(turns)) < count) {
		if !r.condition.is(1) || len(turns) == limit {
			return nil
		}
		var kept []*value
		r.condition, r.carried, kept = r.body(c, scalar(sizeType, float64(len(turns))), r.condition, r.carried)
		c.check(allTensors(kept), "it may keep only tensors from each turn")
		turns = append(turns, kept)
	}
	if turns == nil { // Only the body can tell the types of what no turn has kept.
		var kept []*value
		if r.keeps {
			isInlined := c.mustInline(func() {
				_, _, kept = r.body(c.within(), scalar(sizeType, 0), scalar(boolType, 1), r.carried)
			})
			if isInlined {
				c.refuse(ErrUnsupported, "it takes no turn, and the types of its stacked outputs depend on one")
			}
		}
		for _, v := range kept {
			r.carried = append(slices.Clip(r.carried), c.fill(append([]sym.Expr{{}}, v.Shape...), scalar(v.Elem, 0)))
		}
		return append([]*value{}, r.carried...)
	}
	results := append([]*value{}, r.carried...)
	for i := range turns[0] {
		parts := make([]*value, len(turns))
		for turn, kept := range turns {
			parts[turn] = c.unsqueeze(kept[i], 0)
		}
		results = append(results, c.concat(0, parts...))
	}
	return results
}

func (c *call) repeatOnDevice(r repetition) []*value {
	types := []node.Type{{Elem: sizeType}, {Elem: boolType}}
	varies := map[*sym.Var]bool{}
	for _, v := range r.carried {
		types = append(types, v.Type)
	}
	for {
		in := c.within()
		parameters := make([]*value, len(types))
		in.repeats = true
		for i, t := range types {
			parameters[i] = &value{Type: t, name: c.label(), home: in.region}
		}
		outputs := in.forking(in.region, nil, func(side *call) []*value {
			again, next, kept := r.body(side, parameters[0], parameters[1], parameters[2:])
			isValid := isTensor(again) && again.Elem == boolType && allTensors(kept)
			c.check(isValid, "its body must give a bool and then tensors")
			return slices.Concat([]*value{again}, next, kept)
		})
		again := outputs[0]
		next := outputs[1 : 1+len(r.carried)]
		kept := outputs[1+len(r.carried):]
		var unchanged []int
		for slot, v := range next {
			if v == parameters[2+slot] {
				unchanged = append(unchanged, slot)
			}
		}
		if len(unchanged) > 0 {
			return c.repeatWithout(r, unchanged)
		}
		if in.widen(types[2:], next, varies) {
			continue
		}
		captured := in.captures(outputs)
		s := &step{Node: node.Node{Op: node.Loop{Carried: len(next)}, Name: c.label()}}
		s.inputs = slices.Concat([]*value{r.count, r.condition}, r.carried, captured)
		s.Regions = []*node.Graph{in.emit(slices.Concat(parameters, captured), outputs)}
		turns := sym.NewSize(c.label()).Expr()
		if r.count != nil && r.condition.is(1) && (again == parameters[1] || again.is(1)) {
			s.inputs[1] = nil // Only the count ends it, so no condition need be read back.
			if r.count.isKnown() {
				turns = c.max(c.sizesOf(r.count)[0], sym.Expr{})
			}
		}
		for _, t := range types[2:] {
			s.outputs = append(s.outputs, c.seenFromOutside(t.Elem, t.Shape))
		}
		for _, v := range kept {
			stacked := c.seenFromOutside(v.Elem, v.Shape)
			stacked.Shape = slices.Insert(stacked.Shape, 0, turns)
			s.outputs = append(s.outputs, stacked)
		}
		return c.recordControl(s)
	}
}

// widen gives an unknown to each size of the carried values that a turn changes, and reports whether there was a new one.
func (c *call) widen(types []node.Type, next []*value, varies map[*sym.Var]bool) (changed bool) {
	for i, v := range next {
		t, ok := common(types[i], v)
		if !ok {
			c.inline()
		}
		for axis, size := range types[i].Shape {
			if varies[size.Var()] {
				t.Shape[axis] = size
			} else if !size.Equal(t.Shape[axis]) {
				varies[t.Shape[axis].Var()], changed = true, true
			}
		}
		types[i] = t
	}
	return changed
}

// seenFromOutside returns a loop's result, with a new unknown for each size that the model's inputs do not give.
func (c *call) seenFromOutside(t tensor.DType, shape []sym.Expr) *value {
	for axis, size := range shape {
		if _, fromInputs := c.unknowns(size); !fromInputs {
			shape = loop.Replace(shape, axis, sym.NewSize(c.label()).Expr())
		}
	}
	return &value{Type: node.Type{Elem: t, Shape: slices.Clone(shape)}}
}

func scan(c *call) []*value {
	if c.version >= 9 {
		return c.scan(c.inputs, "scan_input_directions")
	}
	// The first version scans each item of a batch.
	if c.optional(0) != nil {
		c.refuse(ErrUnsupported, "sequence_lens, which opset 9 dropped")
	}
	batches := make([][]*value, len(c.node.Outputs))
	outer := c.occasion
	defer func() { c.occasion = outer }()
	for item := range c.static(c.ranked(1, 1).Shape[0])[0] {
		c.occasion = append(slices.Clip(outer), scalar(sizeType, float64(item)))
		var inputs []*value
		for slot := 1; slot < len(c.inputs); slot++ {
			inputs = append(inputs, c.pick(c.ranked(slot, 1), 0, sym.Const(item)))
		}
		outputs := c.scan(inputs, "directions")
		c.check(len(outputs) >= len(batches), "it has %d outputs, and its body only %d", len(batches), len(outputs))
		for i, v := range outputs[:len(batches)] {
			batches[i] = append(batches[i], c.unsqueeze(v, 0))
		}
	}
	results := make([]*value, len(batches))
	for i, parts := range batches {
		results[i] = c.concat(0, parts...)
	}
	return results
}

func (c *call) scan(inputs []*value, directions string) []*value {
	g := c.graph("body")
	states := len(inputs) - c.positive("num_scan_inputs")
	c.check(states >= 0 && len(g.Outputs) >= states && allTensors(inputs),
		"num_scan_inputs does not fit its inputs and its body")
	scanned := slices.Clone(inputs[states:])
	for i, x := range scanned {
		x = c.moveAxis(x, c.axis(entry(c.ints("scan_input_axes"), i, 0), x.rank()), 0)
		scanned[i] = c.reversedIf(entry(c.ints(directions), i, 0) != 0, x)
		c.agree(x.Shape[0], scanned[0].Shape[0], "the scanned inputs differ in length")
	}
	results := c.repeat(repetition{count: numbers(nil, scanned[0].Shape[0]), carried: inputs[:states],
		keeps: len(g.Outputs) > states,
		body: func(in *call, turn, condition *value, carried []*value) (again *value, next, kept []*value) {
			arguments := slices.Clone(carried)
			for _, x := range scanned {
				arguments = append(arguments, in.gather(x, turn, 0))
			}
			outputs := c.runTurn(turn, in.region, g, arguments...)
			return condition, outputs[:states], outputs[states:]
		}})
	for i, y := range results[states:] {
		y = c.reversedIf(entry(c.ints("scan_output_directions"), i, 0) != 0, y)
		results[states+i] = c.moveAxis(y, 0, c.axis(entry(c.ints("scan_output_axes"), i, 0), y.rank()))
	}
	return results
}

func (c *call) reversedIf(reverse bool, x *value) *value {
	if !reverse {
		return x
	}
	return c.view(x, x.Shape, func(i []sym.Expr) []sym.Expr { return loop.Replace(i, 0, x.Shape[0].AddInt(-1).Sub(i[0])) })
}
