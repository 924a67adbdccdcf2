package loop

import (
	"fmt"

	"github.com/weft/weft/internal/compiler/sym"
)

// Fingerprint returns a key that nests share when they differ only in which
// buffers they use, as the layers of a deep model do, and those buffers in
// corresponding order. One schedule then serves them all.
func (n *Nest) Fingerprint() (sym.Key, []*Tensor) {
	if n.External != nil || n.Repetition != nil {
		return sym.UniqueKey(), n.Buffers()
	}
	f := &fingerprint{step: n.Step, numbers: map[any]int{}}
	if n.Bundle == nil {
		f.nest(n)
	}
	if n.Prologue != nil {
		f.nest(n.Prologue)
	}
	for _, member := range n.Bundle {
		f.text("member")
		f.nest(member)
	}
	return f.key, f.buffers
}

func (f *fingerprint) nest(n *Nest) {
	f.vars(n.Axes, n.Inner, n.Serial)
	if p := n.Product; p != nil {
		f.vars(p.Batch, p.Rows, p.Columns, p.Depth)
		f.exprs(p.A, p.B, p.Result)
		f.exprs(p.Auxiliary...)
		if g := p.Gate; g != nil {
			f.exprs(g.B, g.Sum, g.Value, g.Stored)
			f.add(int(g.Type))
		}
		f.text(fmt.Sprintf("%v %v %#v", p.Operand, p.AllowTF32, p.Attr))
	}
	if a := n.Attention; a != nil {
		f.vars(a.Batch, []*sym.Var{a.Query, a.Key, a.Depth, a.Feature})
		f.exprs(a.Q, a.K, a.V, a.Dot, a.Score, a.Result)
		f.index(a.FirstKey)
		f.index(a.Keys)
		if b := a.Blocks; b != nil {
			f.exprs(b.Gap, b.Peak)
			f.text(fmt.Sprint(b.Scale, b.Infinite))
		}
		if g := a.Gradient; g != nil {
			f.exprs(g.Arriving, g.Delta, g.Slope)
			f.exprs(g.Results[:]...)
		}
		f.text(fmt.Sprint(a.Operand, a.AllowTF32))
	}
	for _, r := range n.Reductions {
		f.text(string(r.Op))
		f.exprs(r.Body, r.Result)
	}
	if n.Scan != nil {
		f.text("scan " + string(n.Scan.Op))
		f.exprs(n.Scan.Body, n.Scan.Result)
	}
	if n.Sort != nil {
		f.vars([]*sym.Var{n.Sort.Rank})
		f.exprs(n.Sort.Key, n.Sort.Position, n.Sort.SortedKey)
	}
	f.exprs(n.While)
	for _, s := range n.Stores {
		f.buffer(s.Buffer)
		f.index(s.Offset)
		f.exprs(s.Value, s.When)
	}
}

// fingerprint hashes a nest with its indices, buffers and expressions numbered as they first appear.
type fingerprint struct {
	key     sym.Key
	step    *sym.Var
	numbers map[any]int
	buffers []*Tensor
}

func (f *fingerprint) add(ns ...int) {
	for _, n := range ns {
		f.key = f.key.With(uint64(n))
	}
}

func (f *fingerprint) text(s string) { f.key = f.key.WithText(s) }

// isNew adds the number of thing, and reports whether it still has to be described.
func (f *fingerprint) isNew(thing any) bool {
	number, known := f.numbers[thing]
	if !known {
		number = len(f.numbers)
		f.numbers[thing] = number
	}
	f.add(number)
	return !known
}

func (f *fingerprint) vars(lists ...[]*sym.Var) {
	for _, list := range lists {
		f.add(len(list))
		for _, v := range list {
			if f.isNew(v) {
				f.index(v.Size)
			}
		}
	}
}

func (f *fingerprint) buffer(b *Tensor) {
	if f.isNew(b) {
		f.buffers = append(f.buffers, b)
		f.text(fmt.Sprint(b.Type, b.Def))
		f.index(b.Shape[0])
	}
}

func (f *fingerprint) index(e sym.Expr) {
	constant, terms := e.Terms()
	f.add(constant, len(terms))
	for _, t := range terms {
		f.add(t.Coefficient, len(t.Factors))
		for _, a := range t.Factors {
			f.add(int(a.Kind))
			switch {
			case a.Kind != sym.Unknown:
				f.index(a.A)
				f.index(a.B)
			case !a.HasIndex() || a.Var == f.step:
				f.key = f.key.WithKey(a.Key())
			case a.Var.Data != nil:
				f.exprs(a.Var.Data.(*Expr))
				f.index(a.Var.Size)
			default:
				f.vars([]*sym.Var{a.Var})
			}
		}
	}
}

func (f *fingerprint) exprs(es ...*Expr) {
	for _, e := range es {
		if e == nil {
			f.add(-1)
			continue
		}
		if !f.isNew(e.key) {
			continue
		}
		f.add(int(e.Kind), int(e.Type), int(e.Bits), len(e.Args), len(e.Index))
		f.text(string(e.Op) + string(e.Func))
		f.vars(e.Vars)
		switch e.Kind {
		case Element:
			f.buffer(e.Tensor)
		case Assertion:
			f.text(e.Fault.Message)
		case Placeholder:
			f.vars(e.free)
		}
		f.exprs(e.Args...)
		for _, index := range e.Index {
			f.index(index)
		}
	}
}
