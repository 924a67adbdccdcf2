package fusion

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
)

// bufferLimit is how many buffers one kernel may bind, or 0 for any number. It is kept in two steps:
// fit cuts up each definition that is too wide by itself, and a group takes a value only if its bindings still fit.
type bufferLimit int

// bindings is what a group's kernel binds, were nothing more inlined.
type bindings struct {
	limit   bufferLimit
	values  []*Value // stored or read
	scratch int
	status  bool
}

func (limit bufferLimit) start(root *Value) bindings {
	return bindings{limit: limit, values: []*Value{root}}
}

// with returns the bindings once the group computes v.
func (b bindings) with(v *Value) bindings {
	if b.limit == 0 {
		return b
	}
	b.values = slices.DeleteFunc(slices.Clone(b.values), func(w *Value) bool { return w == v && !v.Stored })
	for _, s := range v.sites {
		b.bind(s.of)
	}
	b.scratch += scratchFor(v.Tensor)
	b.status = b.status || v.hasAssert
	return b
}

// union returns the bindings of two groups together. Only element-wise groups merge, and those use no scratch.
func (b bindings) union(other bindings) bindings {
	b.values = slices.Clone(b.values)
	for _, v := range other.values {
		b.bind(v)
	}
	b.status = b.status || other.status
	return b
}

func (b *bindings) bind(v *Value) {
	if !slices.Contains(b.values, v) {
		b.values = append(b.values, v)
	}
}

func (b bindings) fit() bool {
	return b.limit == 0 || len(b.values) <= b.limit.forTensors(b.scratch, b.status)
}

// forTensors returns how many buffers are left for tensors. One is always set aside for the sizes of a run.
func (limit bufferLimit) forTensors(scratch int, status bool) int {
	left := int(limit) - scratch - 1
	if status {
		left--
	}
	return left
}

// forReads returns how many other tensors a kernel may read that stores one tensor, computed from exprs.
func (limit bufferLimit) forReads(scratch int, exprs ...*loop.Expr) int {
	asserts := slices.ContainsFunc(exprs, func(e *loop.Expr) bool { return e.Contains(loop.Assertion) })
	return limit.forTensors(scratch, asserts) - 1
}

// scratchFor returns how many scratch buffers a schedule may add to a kernel because it computes x.
func scratchFor(x *loop.Tensor) int {
	switch def := x.Def.(type) {
	case *loop.Product:
		return schedule.ProductScratch
	case *loop.Attention:
		return schedule.AttentionScratch
	case *loop.Linewise:
		return schedule.LinewiseScratch
	case *loop.Mapping:
		if def.Body.Kind == loop.Fold {
			return schedule.ReductionScratch
		}
	}
	return 0
}

func (limit bufferLimit) holdsAttention(a *loop.Attention) bool {
	exprs := attentionExprs(a)
	return limit == 0 || loop.CountTensors(exprs...) <= limit.forReads(schedule.AttentionScratch, exprs...)
}

// fit moves parts of x's definition into tensors of their own, until one kernel can bind all that it reads.
func (limit bufferLimit) fit(x *loop.Tensor) {
	if limit == 0 {
		return
	}
	switch def := x.Def.(type) {
	case *loop.Mapping:
		body := loop.Use{Expr: def.Body, Over: def.Axes}
		def.Body = loop.Outline(x, limit.forReads(scratchFor(x), def.Body), body)[0]
	case *loop.Product:
		a := loop.Use{Expr: def.A, Over: slices.Concat(def.Batch, def.Rows, def.Depth)}
		b := loop.Use{Expr: def.B, Over: slices.Concat(def.Batch, def.Columns, def.Depth)}
		operands := loop.Outline(x, limit.forReads(scratchFor(x), def.A, def.B), a, b)
		def.A, def.B = operands[0], operands[1]
	case *loop.Linewise:
		body := loop.Use{Expr: def.Body, Over: def.Axes}
		def.Body = loop.Outline(x, limit.forReads(scratchFor(x), def.Body), body)[0]
	case *loop.Update:
		limit.fitUpdate(x, def)
	}
}

func (limit bufferLimit) fitUpdate(x *loop.Tensor, def *loop.Update) {
	exprs := updateExprs(def)
	reads := limit.forReads(0, exprs...)
	if loop.CountTensors(exprs...) <= reads {
		return
	}
	over := slices.Concat(def.Parallel, def.Serial)
	var uses []loop.Use
	for _, w := range def.Writes {
		uses = append(uses, loop.Use{Expr: w.When, Over: over}, loop.Use{Expr: w.Value, Over: over, When: w.When})
		for _, index := range w.Index {
			uses = append(uses, loop.Use{Expr: asExpr(index), Over: over, When: w.When})
		}
	}
	exprs = loop.Outline(x, reads, uses...)
	for i := range def.Writes {
		w := &def.Writes[i]
		w.When, w.Value = exprs[0], exprs[1]
		w.Index = make([]sym.Expr, x.Rank())
		for axis, size := range x.Shape {
			w.Index[axis] = loop.AsIndex(exprs[2+axis], size)
		}
		exprs = exprs[2+x.Rank():]
	}
}
