package layout

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/fusion"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// Nest returns the loop nest of a group, or nil if it has nothing to do. Layouts propagate
// forwards, so the groups that it reads must have had their turn.
func (l *Layout) Nest(g *fusion.Group) *loop.Nest {
	root := g.Roots[0]
	in := &inliner{Layout: l, group: g, nest: &loop.Nest{Name: root.Name}, done: map[inlined]*loop.Expr{}}
	switch def := root.Def.(type) {
	case *loop.Update:
		in.writeUpdate(root, def)
	case *loop.Linewise:
		in.writeLinewise(root, def)
	case *loop.External:
		in.writeExternal(def)
	case *loop.Backward:
		in.writeBackward(def)
	default:
		in.writeRoots()
	}
	if len(in.nest.Stores) == 0 || sym.Count(in.nest.Points()).Is(0) {
		return nil
	}
	return ArrangeLoops(in.nest)
}

// inliner writes out the expressions of one group.
type inliner struct {
	*Layout
	group  *fusion.Group
	nest   *loop.Nest
	result *loop.Expr // stands for the anchor
	done   map[inlined]*loop.Expr
}

type inlined struct {
	value *fusion.Value
	index sym.Key
}

// rewriter binds vars to point, and turns each read of a tensor into its expression or a read of its buffer.
func (in *inliner) rewriter(vars []*sym.Var, point []sym.Expr) *loop.Rewriter {
	return &loop.Rewriter{Bindings: sym.Bind(vars, point), Leaf: func(e *loop.Expr, index []sym.Expr) *loop.Expr {
		if e.Kind != loop.Element {
			return nil
		}
		v := in.graph.Of(e.Tensor)
		if !v.Stored {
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

// compute returns an element of one of the group's values.
func (in *inliner) compute(v *fusion.Value, index []sym.Expr) *loop.Expr {
	if v.IsAnchor() {
		return in.result
	}
	key := inlined{v, loop.IndexKey(index)}
	if e := in.done[key]; e != nil {
		return e
	}
	def := v.Def.(*loop.Mapping)
	if slices.Contains(in.group.Reductions, v) {
		in.done[key] = in.addReduction(def, index)
	} else {
		in.done[key] = in.rewriter(def.Axes, index).Expr(def.Body)
	}
	return in.done[key]
}

// addReduction gives the nest a reduction along its rows, and returns what stands for the result.
func (in *inliner) addReduction(def *loop.Mapping, index []sym.Expr) *loop.Expr {
	fold := def.Body
	r := in.rewriter(slices.Concat(def.Axes, fold.Vars), slices.Concat(index, in.group.AlongRow(fold.Vars)))
	body := r.Expr(fold.Args[0])
	result := loop.NewPlaceholder(fold.Type, in.group.Rows)
	in.nest.Reductions = append(in.nest.Reductions, loop.Reduction{Op: fold.Op, Body: body, Result: result})
	return result
}

// writeRoots gives the nest a store for each root. A root that is free to choose its
// layout follows its anchor, or else its largest input.
func (in *inliner) writeRoots() {
	g, n := in.group, in.nest
	point := sym.Exprs(g.Axes)
	var followed []sym.Expr
	switch {
	case g.Anchor != nil:
		point = in.writeAnchor()
		followed = []sym.Expr{sym.Flatten(g.AnchorAt, g.Anchor.Shape)}
	case g.Inner != nil:
		n.Axes = g.Rows
		n.Inner = g.Inner
	default:
		n.Axes = sym.Varying(g.Axes)
	}
	for _, v := range g.Roots {
		n.Stores = append(n.Stores, loop.Store{Value: in.compute(v, point)})
	}
	if root := g.Roots[0]; root.Strides == nil && root.Into == nil {
		followed = append(followed, readOffsets(n)...)
		root.Strides = loop.OrderedStrides(root.Shape, memoryOrder(g.Axes, followed))
	}
	for i, v := range g.Roots {
		n.Stores[i].Buffer, n.Stores[i].Offset = in.place(v, point)
	}
}

// writeAnchor gives the nest its product or attention, and returns the group's axes in terms of that one's.
func (in *inliner) writeAnchor() []sym.Expr {
	g, n := in.group, in.nest
	var axes []*sym.Var
	switch def := g.Anchor.Def.(type) {
	case *loop.Product:
		n.Product = def
		axes = def.Axes
	case *loop.Attention:
		n.Attention = def
		axes = def.Axes()
	}
	*n = *n.Rewrite(in.rewriter(nil, nil))
	n.Name = cmp.Or(g.Anchor.Name, n.Name)
	in.result = loop.NewPlaceholder(g.Anchor.Type, sym.Varying(axes))
	if n.Product != nil {
		n.Product.Result = in.result
	} else {
		n.Attention.Result = in.result
	}
	point, _ := loop.InvertIndex(g.Axes, g.AnchorAt, g.Anchor.Shape, sym.Exprs(axes))
	return point
}

// writeBackward gives the nest a store for each gradient that is read, in the layout of its operand.
func (in *inliner) writeBackward(def *loop.Backward) {
	n := in.nest
	n.Attention = def.Attention
	*n = *n.Rewrite(in.rewriter(nil, nil))
	a := n.Attention
	for i, part := range def.Parts {
		v := in.graph.Of(part)
		if v == nil || v.Count().Is(0) {
			continue
		}
		axes := a.OperandAxes()[i]
		var followed []sym.Expr
		if element, _, isRead := a.Operands()[i].Read(); isRead && element.Index[0].MovesByOne(axes[len(axes)-1]) {
			followed = element.Index
		}
		v.Strides = loop.OrderedStrides(v.Shape, memoryOrder(axes, followed))
		store := loop.Store{Value: a.Gradient.Results[i]}
		store.Buffer, store.Offset = in.place(v, sym.Exprs(axes))
		n.Stores = append(n.Stores, store)
	}
}

func (in *inliner) writeUpdate(v *fusion.Value, def *loop.Update) {
	n := in.nest
	n.Axes = sym.Varying(def.Parallel)
	n.Serial = sym.Varying(def.Serial)
	r := in.rewriter(nil, nil)
	if def.While != nil {
		n.Serial = def.Serial // A search needs its index, even for one step.
		n.While = r.Expr(def.While)
	}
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
}

func (in *inliner) writeLinewise(v *fusion.Value, def *loop.Linewise) {
	n := in.nest
	position := def.Axes[def.Axis]
	n.Axes = sym.Varying(slices.Delete(slices.Clone(def.Axes), def.Axis, def.Axis+1))
	n.Serial = []*sym.Var{position}
	body := in.rewriter(nil, nil).Expr(def.Body)
	point := sym.Exprs(def.Axes)
	var store loop.Store
	if def.Combine == "" {
		n.Sort = loop.NewSort(n.Axes, body, v.Shape[def.Axis])
		point[def.Axis] = n.Sort.Rank.Expr()
		store.Value = n.Sort.Position
	} else {
		n.Scan = loop.NewScan(def.Combine, n.Axes, position, body)
		store.Value = n.Scan.Result
		if v.Type.IsInteger() {
			store.Value = store.Value.Cast(v.Type) // Memory would not wrap a 4-bit value.
		}
	}
	store.Buffer, store.Offset = in.place(v, point)
	n.Stores = []loop.Store{store}
}

func (in *inliner) writeExternal(def *loop.External) {
	n := in.nest
	n.External = &loop.External{Dispatch: def.Dispatch}
	for i, operand := range def.Operands {
		x := cmp.Or(def.Results[i], operand)
		buffer, _ := in.place(in.graph.Of(x), make([]sym.Expr, x.Rank()))
		n.External.Operands = append(n.External.Operands, buffer)
		if def.Results[i] != nil {
			n.Stores = append(n.Stores, loop.Store{Buffer: buffer, Value: buffer.Touch()})
		}
	}
}
