package compiler

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// buildSteps gives each stored value a layout and a buffer, and each kernel a nest.
func (c *compilation) buildSteps() {
	c.elideCopies()
	remaining := map[*kernel]int{}
	for _, v := range c.order {
		if v.stored && v.kernel != nil {
			// A kernel with several roots runs in the place of the last.
			k := v.kernel.final()
			if remaining[k]++; remaining[k] == len(k.roots) {
				c.addStep(v, c.nest(k))
			}
		}
		for _, r := range c.recurrences {
			if r.end == v {
				c.plan.Run = append(c.plan.Run, Step{Counter: r.Step, Body: r.steps})
			}
		}
	}
	for _, n := range Nests(c.plan.Run) {
		for _, read := range n.Reads() {
			if _, housed := c.plan.Homes[read.Tensor]; !housed && read.Tensor.Def.(*loop.Buffer).Settled {
				c.plan.Homes[read.Tensor] = Home{Role: Persistent}
			}
		}
	}
}

// Nests returns the nests of steps, each once, in order.
func Nests(steps []Step) []*loop.Nest {
	var nests []*loop.Nest
	for _, step := range steps {
		if nests = append(nests, Nests(step.Body)...); step.Nest != nil {
			nests = append(nests, step.Nest)
		}
	}
	return nests
}

func (c *compilation) addStep(v *value, n *loop.Nest) {
	switch {
	case len(n.Stores) == 0 || sym.Count(n.Points()).Is(0):
	case v.constant:
		c.plan.Init = append(c.plan.Init, Step{Nest: tidy(n)})
	case v.within != nil:
		n.Step = v.within.Step
		v.within.steps = append(v.within.steps, Step{Nest: tidy(n)})
	default:
		c.plan.Run = append(c.plan.Run, Step{Nest: tidy(n)})
	}
}

// elideCopies lets a stored value be computed in the memory that it would be
// copied to: an output's, or that of an update which alone reads it.
func (c *compilation) elideCopies() {
	for _, v := range c.order {
		from := c.values[v.Copied()]
		if from == nil || !v.stored || !from.stored || from.kernel == nil || from.into != nil || !from.runsWith(v) || len(v.kernel.final().roots) > 1 {
			continue
		}
		strides := v.Strides
		if v.output == 0 {
			if v.into == nil || v.into.recurs() || len(from.readers) > 1 {
				continue
			}
			strides = sym.Strides(v.Shape)
		}
		if from.Strides == nil || sym.EqualAll(from.Strides, strides) {
			from.into, v.kernel = v, nil
		}
	}
}

func (v *value) recurs() bool {
	switch v.Def.(type) {
	case *loop.State, *loop.Repeated:
		return true
	}
	return false
}

// place returns the buffer and offset of a stored value's element. A value with no layout yet becomes row-major.
func (c *compilation) place(v *value, index []sym.Expr) (*loop.Tensor, sym.Expr) {
	if v.into != nil {
		return c.place(v.into, slices.Concat(v.prefix, index))
	}
	if v.Strides == nil {
		v.Strides = sym.Strides(v.Shape)
	}
	if v.buffer == nil {
		v.buffer = loop.NewBuffer(v.Name, v.Type, loop.Extent(v.Shape, v.Strides))
		v.buffer.Def.(*loop.Buffer).Settled = v.constant
		switch def := v.Def.(type) {
		case *loop.Input:
			c.plan.Homes[v.buffer] = Home{Role: Input, Slot: def.Slot}
		case *loop.Constant:
			c.plan.Homes[v.buffer] = Home{Role: Constant, Data: def.Data}
		}
		if v.output > 0 {
			c.plan.Homes[v.buffer] = Home{Role: Output, Slot: v.output - 1}
		}
	}
	return v.buffer, sym.Dot(index, v.Strides)
}

// inliner writes out the expressions of one kernel.
type inliner struct {
	*compilation
	kernel *kernel
	nest   *loop.Nest
	result *loop.Expr // of the anchor
	done   map[inlined]*loop.Expr
}

type inlined struct {
	value *value
	index sym.Key
}

func (in *inliner) rewriter(vars []*sym.Var, point []sym.Expr) *loop.Rewriter {
	return &loop.Rewriter{Bindings: sym.Bind(vars, point), Leaf: func(e *loop.Expr, index []sym.Expr) *loop.Expr {
		if e.Kind != loop.Element {
			return nil
		}
		v := in.values[e.Tensor]
		if !v.stored {
			return in.compute(v, index)
		}
		if _, ok := v.Def.(*loop.Constant); ok {
			if known := v.At(index...); known.Kind == loop.Literal {
				return known
			}
		}
		buffer, offset := in.place(v, index)
		return buffer.At(offset)
	}}
}

func (in *inliner) compute(v *value, index []sym.Expr) *loop.Expr {
	k, key := in.kernel, inlined{v, keyOf(index)}
	if v.anchor == v {
		return in.result
	} else if e := in.done[key]; e != nil {
		return e
	}
	def := v.Def.(*loop.Mapping)
	if slices.Contains(k.reductions, v) {
		r := in.rewriter(slices.Concat(def.Axes, def.Body.Vars), slices.Concat(index, k.alongRow(def.Body.Vars)))
		reduction := loop.Reduction{Op: def.Body.Op, Body: r.Expr(def.Body.Args[0]), Result: loop.NewPlaceholder(def.Body.Type, k.rows)}
		in.nest.Reductions, in.done[key] = append(in.nest.Reductions, reduction), reduction.Result
	} else {
		in.done[key] = in.rewriter(def.Axes, index).Expr(def.Body)
	}
	return in.done[key]
}

func (c *compilation) nest(k *kernel) *loop.Nest {
	root := k.roots[0]
	in := &inliner{compilation: c, kernel: k, nest: &loop.Nest{Name: root.Name}, done: map[inlined]*loop.Expr{}}
	switch def := root.Def.(type) {
	case *loop.Update:
		return in.update(root, def)
	case *loop.External:
		return in.external(def)
	}
	n, point := in.nest, sym.Exprs(k.axes)
	var followed []sym.Expr // offsets whose order a new layout should follow
	switch {
	case k.anchorAt != nil || root.anchor == root:
		point, followed = in.anchor(), []sym.Expr{sym.Flatten(k.anchorAt, k.anchor.Shape)}
	case k.inner != nil:
		n.Axes, n.Inner = k.rows, k.inner
	default:
		n.Axes = sym.Varying(k.axes)
	}
	for _, v := range k.roots {
		n.Stores = append(n.Stores, loop.Store{Value: in.compute(v, point)})
	}
	if root.Strides == nil && root.into == nil {
		for _, read := range largestFirst(n.Reads()) {
			followed = append(followed, read.Index[0])
		}
		root.Strides = loop.OrderedStrides(root.Shape, memoryOrder(k.axes, followed))
	}
	for i, v := range k.roots {
		n.Stores[i].Buffer, n.Stores[i].Offset = c.place(v, point)
	}
	return n
}

// anchor gives the nest its product or attention, and returns the kernel's axes in terms of that one's.
func (in *inliner) anchor() []sym.Expr {
	k, n := in.kernel, in.nest
	var axes []*sym.Var
	switch def := k.anchor.Def.(type) {
	case *loop.Product:
		axes, n.Product = def.Axes, def
	case *loop.Attention:
		axes, n.Attention = def.Axes(), def
	}
	*n = *n.Rewrite(in.rewriter(nil, nil))
	n.Name = cmp.Or(k.anchor.Name, n.Name)
	if in.result = loop.NewPlaceholder(k.anchor.Type, sym.Varying(axes)); n.Product != nil {
		n.Product.Result = in.result
	} else {
		n.Attention.Result = in.result
	}
	point, _ := invert(k.axes, k.anchorAt, k.anchor.Shape, sym.Exprs(axes))
	return point
}

func (in *inliner) update(v *value, def *loop.Update) *loop.Nest {
	n, r := in.nest, in.rewriter(nil, nil)
	n.Axes, n.Serial = sym.Varying(def.Parallel), sym.Varying(def.Serial)
	for _, w := range def.Writes {
		store := loop.Store{Value: r.Expr(w.Value), When: r.Expr(w.When)}
		if v.Type.IsInteger() {
			store.Value = store.Value.Cast(v.Type) // Memory would not wrap a 4-bit value.
		}
		store.Buffer, store.Offset = in.place(v, r.Indices(w.Index))
		if !v.Count().Is(0) && !sym.Count(n.Serial).Is(0) {
			n.Stores = append(n.Stores, store)
		}
	}
	return n
}

func (in *inliner) external(def *loop.External) *loop.Nest {
	n := in.nest
	n.External = &loop.External{Dispatch: def.Dispatch}
	for i, operand := range def.Operands {
		x := cmp.Or(def.Results[i], operand)
		buffer, _ := in.place(in.values[x], make([]sym.Expr, x.Rank()))
		if n.External.Operands = append(n.External.Operands, buffer); def.Results[i] != nil {
			n.Stores = append(n.Stores, loop.Store{Buffer: buffer, Value: buffer.Touch()})
		}
	}
	return n
}
