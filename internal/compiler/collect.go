package compiler

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
)

// value is what the compiler knows of one tensor.
type value struct {
	*loop.Tensor
	sites    []site // where its definition reads other tensors
	readers  []*value
	position int // in the compilation's order
	parts    int // the size of its expression
	folds    bool

	// When it is computed: at initialisation, in each step of a recurrence, or else once a run.
	constant bool
	within   *recurrence

	// A value may be written into another's memory, at a leading index.
	into   *value
	prefix []sym.Expr
	output int // 1 + its slot, for a graph's output

	// anchor is the product or attention that it follows element by element.
	anchor *value
	// rowLength is the length of the reduction that it follows element by element.
	rowLength *sym.Expr

	accesses []access
	kernel   *kernel // that computes it
	stored   bool
	buffer   *loop.Tensor
}

// site is one read in a definition.
type site struct {
	of      *value
	index   []sym.Expr
	folds   []*sym.Var // the reductions that enclose it
	guarded bool       // whether it lies in a branch
}

type recurrence struct {
	*loop.Recurrence
	end   *value // the value after which its steps run
	steps []Step
}

// collect orders the tensors that the outputs need. Outputs come last, and
// last of all those that overwrite an input.
func (c *compilation) collect(g *node.Graph, outputs []*loop.Tensor) {
	c.recurrences, c.externals = map[*loop.Recurrence]*recurrence{}, map[*loop.External]bool{}
	for _, x := range outputs {
		x.Def.(*loop.Mapping).Body.Walk(func(e *loop.Expr) {
			if e.Kind == loop.Element {
				c.visit(e.Tensor)
			}
		})
	}
	for _, replacing := range []bool{false, true} {
		for slot, x := range outputs {
			if (g.Outputs[slot].Replaces != nil) == replacing {
				v := c.visit(x)
				v.output, v.constant = slot+1, false
			}
		}
	}
	for _, v := range c.order {
		v.trace()
	}
}

func (c *compilation) visit(x *loop.Tensor) *value {
	if v := c.values[x]; v != nil {
		return v
	}
	v := &value{Tensor: x, constant: isStatic(x.Shape...)}
	c.values[x] = v
	if a, ok := x.Def.(*loop.Attention); ok && !c.scheduler.KeepsWhole(a) {
		parts := a.Decompose()
		parts.Name = x.Name
		x.Def = loop.Copy(parts).Def
	}
	switch def := x.Def.(type) {
	case *loop.Input:
		v.constant = def.Fixed
	case *loop.Mapping:
		c.scan(v, def.Body)
	case *loop.Product:
		c.scheduler.Prepare(def)
		c.scan(v, def.A, def.B, sizesOf(def.Depth))
	case *loop.Attention:
		c.scan(v, def.Q, def.K, def.V, def.Score, asExpr(def.Keys), sizesOf([]*sym.Var{def.Key, def.Depth}))
	case *loop.Update:
		c.visitUpdate(v, def)
	case *loop.State:
		v.constant, v.within = false, c.recurrences[def.Of]
	case *loop.Repeated:
		v.constant = false
		c.visitRecurrence(def.Of)
	case *loop.Written:
		v.constant = false
		c.visitExternal(def.By, x.Name)
	case *loop.External:
		for i, operand := range def.Operands {
			if def.Results[i] == nil {
				c.scan(v, operand.Touch())
			}
		}
		v.constant = false
	}
	v.position, c.order = len(c.order), append(c.order, v)
	return v
}

func (c *compilation) visitUpdate(v *value, def *loop.Update) {
	exprs := []*loop.Expr{sizesOf(def.Parallel), sizesOf(def.Serial)}
	for _, w := range def.Writes {
		exprs = append(exprs, w.Value, w.When)
		for _, index := range w.Index {
			exprs = append(exprs, asExpr(index))
		}
	}
	c.scan(v, exprs...)
	start := c.visit(loop.Copy(def.Start))
	v.constant, v.within = v.constant && start.constant, cmp.Or(v.within, start.within)
	start.into, start.constant, start.within = v, v.constant, v.within
	start.Name = v.Name
}

// visitRecurrence spells a recurrence out as copies: into the state before the
// first step, and after each step into the kept tensors and the state again.
func (c *compilation) visitRecurrence(def *loop.Recurrence) {
	if c.recurrences[def] != nil {
		return
	}
	r := &recurrence{Recurrence: def}
	c.recurrences[def] = r
	for i, start := range def.Start {
		c.copyInto(start, def.State[i], nil)
	}
	next := make([]*loop.Tensor, len(def.Next))
	for i, x := range def.Next {
		next[i] = loop.Copy(x)
		next[i].Strides = sym.Strides(x.Shape)
		v := c.visit(next[i])
		v.constant, v.within = false, r
	}
	for i, x := range def.Each {
		r.end = c.copyInto(x, def.Accumulated[i], r, def.Step.Expr())
	}
	for i, x := range next {
		r.end = c.copyInto(x, def.State[i], r)
		c.visit(def.Last[i]).into = c.values[def.State[i]]
	}
}

func (c *compilation) copyInto(from, to *loop.Tensor, within *recurrence, prefix ...sym.Expr) *value {
	v := c.visit(loop.Copy(from))
	v.into, v.prefix, v.constant, v.within = c.visit(to), prefix, false, within
	return v
}

// visitExternal fills the buffers that a ready-made kernel writes, and then adds a value that stands for running it.
func (c *compilation) visitExternal(def *loop.External, name string) {
	if c.externals[def] {
		return
	}
	c.externals[def] = true
	for i, result := range def.Results {
		if result != nil {
			c.copyInto(def.Operands[i], result, nil)
		}
	}
	run := loop.New(indexType, nil, def)
	run.Name = name
	c.visit(run)
}

func asExpr(index sym.Expr) *loop.Expr { return loop.Number(indexType, index) }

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

// scan visits what the expressions read, and notes where they read it.
func (c *compilation) scan(v *value, exprs ...*loop.Expr) {
	type place struct {
		key     sym.Key
		fold    *loop.Expr
		guarded bool
	}
	seen := map[place]bool{}
	var walk func(e, fold *loop.Expr, folds []*sym.Var, guarded bool)
	walk = func(e, fold *loop.Expr, folds []*sym.Var, guarded bool) {
		if e == nil || e.Kind == loop.Literal || seen[place{e.Key(), fold, guarded}] {
			return
		}
		seen[place{e.Key(), fold, guarded}] = true
		v.parts++
		v.constant = v.constant && isStatic(e.Index...)
		for _, index := range e.Index {
			for data := range loop.Sources(index) {
				walk(data, fold, folds, guarded)
			}
		}
		switch {
		case e.Kind == loop.Function:
			v.parts += functionParts
		case e.Kind == loop.Fold:
			v.folds, fold, folds = true, e, slices.Concat(folds, e.Vars)
		case e.Kind == loop.Element && e.Tensor != v.Tensor:
			if e.Tensor.Name == "" {
				e.Tensor.Name = v.Name
			}
			of := c.visit(e.Tensor)
			of.readers = append(of.readers, v)
			v.sites = append(v.sites, site{of, e.Index, folds, guarded})
			v.constant, v.within = v.constant && of.constant, cmp.Or(v.within, of.within)
		}
		for i, arg := range e.Args {
			walk(arg, fold, folds, guarded || e.Kind == loop.Branch && i > 0)
		}
	}
	for _, e := range exprs {
		walk(e, nil, nil, false)
		for _, r := range c.recurrences {
			if e != nil && e.DependsOn(r.Step) {
				v.constant, v.within = false, r
			}
		}
	}
}
