package fusion

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

// functionSize is what a mathematical function counts for, in operations, beyond its call.
const functionSize = 8

// site is one read in a definition.
type site struct {
	of      *Value
	index   []sym.Expr
	folds   []*sym.Var // the indices of the reductions that enclose it
	guarded bool       // whether it lies in a branch
}

// collector builds a Graph by depth-first search from the outputs.
type collector struct {
	*Graph
	scheduler   schedule.Scheduler
	limit       bufferLimit
	recurrences map[*loop.Recurrence]*Recurrence
	externals   map[*loop.External]bool
}

func collect(outputs []Output, scheduler schedule.Scheduler) *Graph {
	c := &collector{
		Graph:       &Graph{byTensor: map[*loop.Tensor]*Value{}},
		scheduler:   scheduler,
		limit:       bufferLimit(scheduler.BufferLimit()),
		recurrences: map[*loop.Recurrence]*Recurrence{},
		externals:   map[*loop.External]bool{},
	}
	for _, out := range outputs {
		c.limit.fit(out.Tensor)
		out.Tensor.Def.(*loop.Mapping).Body.Walk(func(e *loop.Expr) {
			if e.Kind == loop.Element {
				c.visit(e.Tensor)
			}
		})
	}
	for _, replacing := range []bool{false, true} {
		for slot, out := range outputs {
			if out.Replaces == replacing {
				v := c.visit(out.Tensor)
				v.Output = slot + 1
				v.Constant = false
			}
		}
	}
	return c.Graph
}

// visit adds x to the graph, after all that it reads.
func (c *collector) visit(x *loop.Tensor) *Value {
	if v := c.byTensor[x]; v != nil {
		return v
	}
	v := &Value{Tensor: x, Constant: isStatic(x.Shape...)}
	c.byTensor[x] = v
	if decomposed := c.decompose(x); decomposed != nil {
		decomposed.Name = x.Name
		x.Def = loop.Copy(decomposed).Def
	}
	if m, ok := x.Def.(*loop.Mapping); ok {
		if preparer, ok := c.scheduler.(schedule.WindowPreparer); ok && m.Body.Contains(loop.Fold) {
			preparer.PrepareWindows(m)
		}
	}
	c.limit.fit(x)
	switch def := x.Def.(type) {
	case *loop.Input:
		v.Constant = def.Fixed
	case *loop.Mapping:
		c.scan(v, def.Body)
	case *loop.Product:
		c.scheduler.Prepare(def)
		c.scan(v, def.A, def.B, sizesOf(def.Depth))
		c.scan(v, def.Auxiliary...)
	case *loop.Attention:
		c.scan(v, attentionExprs(def)...)
	case *loop.Backward:
		c.scan(v, attentionExprs(def.Attention)...)
		v.Constant = false
	case *loop.Part:
		def.Of.Name = cmp.Or(def.Of.Name, x.Name)
		v.runAfter(c.visit(def.Of))
	case *loop.Update:
		c.visitUpdate(v, def)
	case *loop.Linewise:
		c.scan(v, def.Body, sizesOf(def.Axes))
	case *loop.State:
		v.Constant = false
		v.Within = c.recurrences[def.Of]
	case *loop.Repeated:
		v.Constant = false
		c.visitRecurrence(def.Of)
	case *loop.Written:
		v.Constant = false
		c.visitExternal(def.By, x.Name)
	case *loop.External:
		for i, operand := range def.Operands {
			if def.Results[i] == nil {
				c.scan(v, operand.Touch())
			}
		}
		v.Constant = false
	}
	v.position = len(c.Values)
	c.Values = append(c.Values, v)
	return v
}

// decompose returns x from plain products, if it is an attention or its gradient and no kernel takes it whole.
func (c *collector) decompose(x *loop.Tensor) *loop.Tensor {
	isWhole := func(a *loop.Attention) bool { return c.scheduler.KeepsWhole(a) && c.limit.holdsAttention(a) }
	switch def := x.Def.(type) {
	case *loop.Attention:
		if !isWhole(def) {
			return def.Decompose()
		}
	case *loop.Part:
		if !isWhole(def.Of.Def.(*loop.Backward).Attention) {
			return def.Decompose()
		}
	}
	return nil
}

func attentionExprs(a *loop.Attention) []*loop.Expr {
	return append(a.Exprs(), asExpr(a.FirstKey), asExpr(a.Keys), sizesOf([]*sym.Var{a.Key, a.Depth}))
}

func updateExprs(u *loop.Update) []*loop.Expr {
	exprs := []*loop.Expr{sizesOf(u.Parallel), sizesOf(u.Serial)}
	for _, w := range u.Writes {
		exprs = append(exprs, w.Value, w.When)
		for _, index := range w.Index {
			exprs = append(exprs, asExpr(index))
		}
	}
	if u.While != nil {
		exprs = append(exprs, u.While)
	}
	return exprs
}

// visitUpdate adds a copy of the starting tensor into v's memory, for the writes to follow.
func (c *collector) visitUpdate(v *Value, def *loop.Update) {
	c.scan(v, updateExprs(def)...)
	start := c.visit(loop.Copy(def.Start))
	v.runAfter(start)
	start.Name = v.Name
	start.Into = v
	start.Constant = v.Constant
	start.Within = v.Within
}

// runAfter moves v to a phase in which what it reads is there.
func (v *Value) runAfter(read *Value) {
	v.Constant = v.Constant && read.Constant
	v.Within = cmp.Or(v.Within, read.Within)
}

// runIn makes v part of each step of r, or of each run if r is nil.
func (v *Value) runIn(r *Recurrence) {
	v.Constant = false
	v.Within = r
}

// visitRecurrence spells a recurrence out as copies: into the state before the
// first step, and after each step into the kept tensors and the state again.
func (c *collector) visitRecurrence(def *loop.Recurrence) {
	if c.recurrences[def] != nil {
		return
	}
	r := &Recurrence{Recurrence: def}
	c.recurrences[def] = r
	c.Recurrences = append(c.Recurrences, r)
	for i, start := range def.Start {
		c.copyInto(start, def.State[i], nil)
	}
	// The next state is stored aside first, since the step may still read the old one.
	next := make([]*loop.Tensor, len(def.Next))
	for i, x := range def.Next {
		next[i] = loop.Copy(x)
		next[i].Strides = sym.Strides(x.Shape)
		c.visit(next[i]).runIn(r)
	}
	for i, x := range def.Each {
		r.End = c.copyInto(x, def.Accumulated[i], r, def.Step.Expr())
	}
	for i, x := range next {
		r.End = c.copyInto(x, def.State[i], r)
		c.visit(def.Last[i]).Into = c.byTensor[def.State[i]]
	}
}

func (c *collector) copyInto(from, to *loop.Tensor, within *Recurrence, prefix ...sym.Expr) *Value {
	v := c.visit(loop.Copy(from))
	v.Into = c.visit(to)
	v.Prefix = prefix
	v.runIn(within)
	return v
}

// visitExternal fills the buffers that a ready-made kernel writes, and then adds a value that stands for running it.
func (c *collector) visitExternal(def *loop.External, name string) {
	if c.externals[def] {
		return
	}
	c.externals[def] = true
	for i, result := range def.Results {
		if result != nil {
			c.copyInto(def.Operands[i], result, nil)
		}
	}
	run := loop.New(tensor.Int64, nil, def) // Nothing reads it, so any type would do.
	run.Name = name
	c.visit(run)
}

func asExpr(index sym.Expr) *loop.Expr { return loop.Number(tensor.Int64, index) }

func sizesOf(vars []*sym.Var) *loop.Expr { return asExpr(sym.Count(vars)) }

// isStatic reports whether no expression holds a symbolic size.
func isStatic(exprs ...sym.Expr) bool {
	for _, e := range exprs {
		for a := range e.Atoms() {
			if a.Kind == sym.Unknown && !a.Var.IsIndex() {
				return false
			}
		}
	}
	return true
}

// scan visits what the expressions of v's definition read, and notes where they read it.
func (c *collector) scan(v *Value, exprs ...*loop.Expr) {
	s := scanner{collector: c, value: v, seen: map[occurrence]bool{}}
	for _, e := range exprs {
		s.walk(e, context{})
		for _, r := range c.Recurrences {
			if e != nil && e.DependsOn(r.Step) {
				v.runIn(r)
			}
		}
	}
}

type scanner struct {
	*collector
	value *Value
	seen  map[occurrence]bool
}

// context is what encloses a part of an expression.
type context struct {
	fold    *loop.Expr // the innermost reduction, or nil
	folds   []*sym.Var
	guarded bool
}

// occurrence is a part of an expression that a kernel computes once.
type occurrence struct {
	key     sym.Key
	fold    *loop.Expr
	guarded bool
}

func (s *scanner) walk(e *loop.Expr, in context) {
	if e == nil || e.Kind == loop.Literal {
		return
	}
	here := occurrence{e.Key(), in.fold, in.guarded}
	if s.seen[here] {
		return
	}
	s.seen[here] = true
	v := s.value
	v.size++
	v.Constant = v.Constant && isStatic(e.Index...)
	for _, index := range e.Index {
		for data := range loop.Sources(index) {
			s.walk(data, in)
		}
	}
	switch {
	case e.Kind == loop.Function:
		v.size += functionSize
	case e.Kind == loop.Assertion:
		v.hasAssert = true
	case e.Kind == loop.Fold:
		v.hasFold = true
		in.fold = e
		in.folds = slices.Concat(in.folds, e.Vars)
	case e.Kind == loop.Element && e.Tensor != v.Tensor: // An update reads itself.
		s.noteRead(e, in)
	}
	for i, arg := range e.Args {
		if e.Kind == loop.Branch && i > 0 {
			in.guarded = true
		}
		s.walk(arg, in)
	}
}

func (s *scanner) noteRead(e *loop.Expr, in context) {
	v := s.value
	if e.Tensor.Name == "" {
		e.Tensor.Name = v.Name
	}
	of := s.visit(e.Tensor)
	of.Readers = append(of.Readers, v)
	v.sites = append(v.sites, site{of, e.Index, in.folds, in.guarded})
	v.runAfter(of)
}
