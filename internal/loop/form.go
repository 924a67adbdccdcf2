package loop

import (
	"fmt"
	"slices"

	"github.com/weft/weft/internal/sym"
)

// Form returns a key that nests share if they differ only in their names and in
// which buffers they use, as the layers of a model do, and those buffers in an
// order that such nests agree on. Nests of one form can share a schedule.
func (n *Nest) Form() (sym.Key, []*Tensor) {
	if n.External != nil {
		return sym.UniqueKey(), nil
	}
	f := former{vars: map[*sym.Var]int{}, exprs: map[sym.Key]sym.Key{}}
	key := f.bind(sym.Key{}, n.Axes, n.Inner, n.Serial)
	if n.Step != nil {
		key = key.WithKey(n.Step.Expr().Key())
	}
	var exprs []*Expr
	if p := n.Product; p != nil {
		key = withText(f.bind(key, p.Batch, p.Rows, p.Columns, p.Depth), fmt.Sprintf("product %v %T %v", p.Operand, p.Attr, p.Attr))
		exprs = append(exprs, p.A, p.B, p.Result)
	}
	if a := n.Attention; a != nil {
		key = withText(f.bind(key, a.Batch, []*sym.Var{a.Query, a.Key, a.Depth, a.Feature}), fmt.Sprint("attention ", a.Operand))
		key, exprs = key.WithKey(f.index(a.Keys)), append(exprs, a.Q, a.K, a.V, a.Dot, a.Score, a.Result)
	}
	for _, r := range n.Reductions {
		key, exprs = withText(key, string(r.Op)), append(exprs, r.Body, r.Result)
	}
	for _, s := range n.Stores {
		key, exprs = key.WithKey(f.buffer(s.Buffer)).WithKey(f.index(s.Offset)), append(exprs, s.Value, s.When)
	}
	for _, e := range exprs {
		key = key.WithKey(f.expr(e))
	}
	return key, f.buffers
}

// former numbers indices, buffers and placeholders in the order that it meets them.
type former struct {
	vars    map[*sym.Var]int
	buffers []*Tensor
	exprs   map[sym.Key]sym.Key
}

func withText(key sym.Key, text string) sym.Key {
	for _, c := range []byte(text) {
		key = key.With(uint64(c))
	}
	return key.With(0)
}

func (f *former) bind(key sym.Key, lists ...[]*sym.Var) sym.Key {
	for _, vars := range lists {
		key = key.With(uint64(len(vars)))
		for _, v := range vars {
			if f.vars[v] == 0 {
				f.vars[v] = len(f.vars) + 1
			}
			key = key.With(uint64(f.vars[v])).WithKey(f.index(v.Size))
		}
	}
	return key
}

func (f *former) buffer(x *Tensor) sym.Key {
	if !slices.Contains(f.buffers, x) {
		f.buffers = append(f.buffers, x)
	}
	key := sym.Key{}.With(uint64(slices.Index(f.buffers, x))).With(uint64(x.Type)).WithKey(f.index(x.Count()))
	if def, ok := x.Def.(*Buffer); ok && def.Settled {
		key = key.With(1)
	}
	return key
}

func (f *former) expr(e *Expr) sym.Key {
	if e == nil {
		return sym.Key{}
	} else if key, ok := f.exprs[e.key]; ok {
		return key
	}
	key := withText(f.bind(sym.Key{}.With(uint64(e.Kind)).With(uint64(e.Type)).With(e.Bits), e.Vars), string(e.Op)+string(e.Func))
	switch e.Kind {
	case Element:
		key = key.WithKey(f.buffer(e.Tensor))
	case Placeholder:
		key = key.With(uint64(len(f.exprs)))
	case Assertion:
		key = withText(key, e.Fault.Message)
	}
	for _, arg := range e.Args {
		key = key.WithKey(f.expr(arg))
	}
	for _, index := range e.Index {
		key = key.WithKey(f.index(index))
	}
	f.exprs[e.key] = key
	return key
}

// index adds up the keys of terms and of factors, because their order depends on which indices they hold.
func (f *former) index(e sym.Expr) sym.Key {
	sum := func(a, b sym.Key) sym.Key { return sym.Key{a[0] + b[0], a[1] + b[1]} }
	constant, terms := e.Terms()
	var all sym.Key
	for _, t := range terms {
		var factors sym.Key
		for _, a := range t.Factors {
			factors = sum(factors, f.atom(a))
		}
		all = sum(all, factors.With(uint64(t.Coefficient)))
	}
	return all.With(uint64(constant))
}

func (f *former) atom(a *sym.Atom) sym.Key {
	key := sym.Key{}.With(uint64(a.Kind))
	if a.Kind != sym.Unknown {
		return key.WithKey(f.index(a.A)).WithKey(f.index(a.B))
	} else if data, ok := a.Var.Data.(*Expr); ok {
		return key.WithKey(f.expr(data)).WithKey(f.index(a.Var.Size))
	} else if number := f.vars[a.Var]; number != 0 {
		return key.With(uint64(number))
	}
	return a.Key()
}
