package loop

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Buffer is the definition of the vectors that a Nest reads and writes. An
// Element of one has a single index, its offset.
type Buffer struct {
	// Settled says that no kernel of a run writes the buffer: it holds weights.
	Settled bool
	// IsInput says that the caller fills it before a run.
	IsInput bool
}

// NewBuffer returns a vector in memory. Elements of a packed type take a byte each there.
func NewBuffer(name string, t tensor.DType, length sym.Expr) *Tensor {
	switch {
	case t.IsSigned() && IsPacked(t):
		t = tensor.Int8
	case IsPacked(t):
		t = tensor.Uint8
	}
	buffer := New(t, []sym.Expr{length}, &Buffer{})
	buffer.Name = name
	buffer.Strides = sym.Consts(1)
	return buffer
}

// Nest is the work of one kernel, after fusion and layout. It is one of:
//
//   - element-wise: Stores at each point of Axes;
//   - rows: at each point of Axes, Reductions over Inner in order, then Stores,
//     at each point of Inner if their offset depends on it;
//   - serial: at each point of Axes, Stores at each point of Serial in order. With a Scan, a Sort
//     or a While there is one Serial index;
//   - a Product, or an Attention, with Stores at each of its results, or of its Gradient's. Axes is empty;
//   - a Repetition of other nests. Axes only says whether they have work, and Stores what they write;
//   - a Bundle of other nests, which do not depend on each other. Axes is empty, and Stores says what they write;
//   - an External, which no schedule sees. Stores only names the buffers that it writes.
//
// All the values that are stored at one point are computed before any is stored.
// No index has extent 1, but a symbolic extent may turn out to be 1, and that of
// Inner, Serial, Depth or Key may be 0. The lists run from outermost to
// innermost in memory, and neighbours that can be one index are merged.
type Nest struct {
	Name       string
	Axes       []*sym.Var
	Inner      []*sym.Var
	Reductions []Reduction
	Serial     []*sym.Var
	Scan       *Reduction // Its Result is the running total, each step included.
	Sort       *Sort
	While      *Expr // The steps end at the first for which it is false.
	Product    *Product
	Attention  *Attention
	External   *External
	Repetition *Repetition
	Bundle     []*Nest
	Stores     []Store
	// Prologue is nil but for a schedule that has asked for it. It is the rows
	// nest that comes first and stores the Product's A, which no other nest reads.
	Prologue *Nest
	// Step is set inside a Recurrence. The kernel is told it, as it is told sizes.
	Step *sym.Var
}

// Repetition is the nests of a recurrence, done in order for each value of Counter.
type Repetition struct {
	Counter *sym.Var
	Body    []*Nest
}

// Nest returns the repetition as one nest, for a schedule that makes one kernel of it.
func (r *Repetition) Nest() *Nest {
	return &Nest{Name: r.Body[0].Name, Axes: r.Body[0].Points(), Repetition: r, Stores: storesOf(r.Body)}
}

// NewBundle returns one nest for some independent ones.
func NewBundle(nests []*Nest) *Nest {
	if len(nests) == 1 {
		return nests[0]
	}
	return &Nest{Name: nests[0].Name, Bundle: nests, Stores: storesOf(nests)}
}

// storesOf returns stores that only say where some nests write.
func storesOf(nests []*Nest) (stores []Store) {
	for _, n := range nests {
		for _, store := range n.Stores {
			stores = append(stores, Store{Buffer: store.Buffer, Offset: store.Offset, Value: store.Buffer.Touch()})
		}
	}
	return stores
}

// Reduction combines Body over a nest's Inner indices. Result stands for it in
// later reductions and in the stores.
type Reduction struct {
	Op           ir.Op
	Body, Result *Expr
}

// Store writes Value to Buffer at Offset. When is nil except in serial nests, scatters and updates in place.
type Store struct {
	Buffer *Tensor
	Offset sym.Expr
	Value  *Expr
	When   *Expr
}

// Condition returns When, or true if there is none.
func (s Store) Condition() *Expr {
	if s.When == nil {
		return Truth(true)
	}
	return s.When
}

// Rewrite returns a copy of n with every expression rewritten. The lists of indices stay as they are.
func (n *Nest) Rewrite(r *Rewriter) *Nest {
	m := *n
	m.Reductions = slices.Clone(n.Reductions)
	m.Stores = slices.Clone(n.Stores)
	for i, x := range m.Reductions {
		m.Reductions[i] = Reduction{x.Op, r.Expr(x.Body), r.Expr(x.Result)}
	}
	for i, s := range m.Stores {
		m.Stores[i] = Store{s.Buffer, r.Index(s.Offset), r.Expr(s.Value), r.Expr(s.When)}
	}
	if n.Scan != nil {
		m.Scan = &Reduction{n.Scan.Op, r.Expr(n.Scan.Body), r.Expr(n.Scan.Result)}
	}
	if s := n.Sort; s != nil {
		m.Sort = &Sort{Key: r.Expr(s.Key), Rank: s.Rank, Position: r.Expr(s.Position), SortedKey: r.Expr(s.SortedKey)}
	}
	m.While = r.Expr(n.While)
	if n.Product != nil {
		p := *n.Product
		p.A, p.B = r.Expr(p.A), r.Expr(p.B)
		p.Result = r.Expr(p.Result)
		p.Auxiliary = slices.Clone(p.Auxiliary)
		for i, e := range p.Auxiliary {
			p.Auxiliary[i] = r.Expr(e)
		}
		if g := p.Gate; g != nil {
			p.Gate = &Gate{B: r.Expr(g.B), Sum: r.Expr(g.Sum), Value: r.Expr(g.Value), Stored: r.Expr(g.Stored), Type: g.Type}
		}
		m.Product = &p
	}
	if n.Attention != nil {
		m.Attention = n.Attention.rewrite(r)
	}
	if n.Prologue != nil {
		m.Prologue = n.Prologue.Rewrite(r)
	}
	return &m
}

// Walk calls visit for each distinct part of the nest's expressions.
func (n *Nest) Walk(visit func(*Expr)) { n.walk(&Walker{Visit: visit}) }

func (n *Nest) walk(w *Walker) {
	if n.Prologue != nil {
		n.Prologue.walk(w)
	}
	if p := n.Product; p != nil {
		w.Expr(p.A)
		w.Expr(p.B)
		for _, e := range p.Auxiliary {
			w.Expr(e)
		}
		if p.Gate != nil {
			w.Expr(p.Gate.B)
			w.Expr(p.Gate.Value)
		}
	}
	if a := n.Attention; a != nil {
		for _, e := range a.Exprs() {
			w.Expr(e)
		}
		w.Index(a.FirstKey)
		w.Index(a.Keys)
	}
	if n.External != nil {
		for _, buffer := range n.External.Operands {
			w.Expr(buffer.Touch())
		}
	}
	for _, r := range n.Reductions {
		w.Expr(r.Body)
	}
	if n.Scan != nil {
		w.Expr(n.Scan.Body)
	}
	if n.Sort != nil {
		w.Expr(n.Sort.Key)
	}
	w.Expr(n.While)
	if n.Repetition != nil {
		for _, inner := range n.Repetition.Body {
			inner.walk(w)
		}
	}
	if n.Bundle != nil {
		for _, member := range n.Bundle {
			member.walk(w)
		}
		return
	}
	for _, s := range n.Stores {
		w.Expr(s.When)
		w.Expr(s.Value)
		w.Index(s.Offset)
	}
}

// Contains reports whether some part of the nest's expressions is of the given kind.
func (n *Nest) Contains(kind Kind) (found bool) {
	n.Walk(func(e *Expr) { found = found || e.Kind == kind })
	return found
}

// Reads returns each distinct element that the nest reads.
func (n *Nest) Reads() []*Expr {
	var reads []*Expr
	n.Walk(func(e *Expr) {
		if e.Kind == Element {
			reads = append(reads, e)
		}
	})
	return reads
}

// Buffers returns each buffer that the nest reads or writes, once.
func (n *Nest) Buffers() []*Tensor {
	var buffers []*Tensor
	add := func(buffer *Tensor) {
		if !slices.Contains(buffers, buffer) {
			buffers = append(buffers, buffer)
		}
	}
	for _, read := range n.Reads() {
		add(read.Tensor)
	}
	for _, store := range n.Stores {
		add(store.Buffer)
	}
	return buffers
}

// IndexExprs returns every offset, bound and condition that the nest computes from indices.
func (n *Nest) IndexExprs() []sym.Expr {
	var all []sym.Expr
	n.Walk(func(e *Expr) { all = append(all, e.Index...) })
	for _, s := range n.Stores {
		all = append(all, s.Offset)
	}
	if n.Attention != nil {
		all = append(all, n.Attention.FirstKey, n.Attention.Keys)
	}
	return all
}

// Points returns the indices of the nest's independent results.
func (n *Nest) Points() []*sym.Var {
	switch {
	case n.Product != nil:
		return slices.Concat(n.Product.Batch, n.Product.Rows, n.Product.Columns)
	case n.Attention != nil && n.Attention.Gradient != nil:
		return n.Attention.Batch // Keys have gradients even if there are no queries.
	case n.Attention != nil:
		return n.Attention.Axes()
	case n.Sort != nil:
		return append(slices.Clone(n.Axes), n.Sort.Rank)
	}
	return n.Axes
}

// StoresWith returns the element-wise nest that does n's stores at each point
// of axes, with value for the placeholder result.
func (n *Nest) StoresWith(axes []*sym.Var, result, value *Expr) *Nest {
	stores := &Nest{Name: n.Name, Axes: axes, Stores: n.Stores, Step: n.Step}
	return stores.Rewrite(Replacing(result, value))
}

// StepFolds returns the reductions over one index that the conditions of n's stores always
// compute. The schedule of a search shares them among lanes or threads.
func (n *Nest) StepFolds() []*Expr {
	var folds []*Expr
	seen := map[sym.Key]bool{}
	var visit func(e *Expr)
	visit = func(e *Expr) {
		if seen[e.key] {
			return
		}
		seen[e.key] = true
		if e.Kind == Fold && len(e.Vars) == 1 {
			folds = append(folds, e)
		} else if e.Kind == Arithmetic {
			for _, arg := range e.Args {
				visit(arg)
			}
		}
	}
	for _, s := range n.Stores {
		visit(s.Condition())
	}
	return folds
}

// Epilogue returns a nest of n's stores alone, for asking what they read and compute.
func (n *Nest) Epilogue() *Nest { return &Nest{Stores: n.Stores} }

// WithoutProduct returns a product nest as an element-wise one that sums each result by itself.
func (n *Nest) WithoutProduct() *Nest {
	return n.StoresWith(n.Points(), n.Product.Result, n.Product.Sum())
}

// ProductAsRows returns a product nest as a reduction along its depth. axes are its points, in any order.
func (n *Nest) ProductAsRows(axes []*sym.Var) *Nest {
	p := n.Product
	return &Nest{
		Name: n.Name, Step: n.Step, Axes: axes, Inner: p.Depth, Stores: n.Stores,
		Reductions: []Reduction{{Op: ir.Add, Body: p.A.Mul(p.B), Result: p.Result}},
	}
}

// Fold returns the reduction as an expression over the given inner indices.
func (r Reduction) Fold(inner []*sym.Var) *Expr { return fold(r.Op, inner, sym.Sizes(inner), r.Body) }

func (n *Nest) String() string {
	if n.External != nil {
		return fmt.Sprintf("dispatch %q in %v groups\n", n.External.Kernel.Name, n.External.Groups)
	}
	if r := n.Repetition; r != nil {
		return fmt.Sprintf("repeat %v < %v\n%v\n", r.Counter.Expr(), r.Counter.Size, r.Body)
	}
	var text strings.Builder
	if n.Bundle != nil {
		for _, member := range n.Bundle {
			text.WriteString(member.String())
		}
		return text.String()
	}
	list := func(name string, vars []*sym.Var) {
		for _, v := range vars {
			fmt.Fprintf(&text, "%s %v < %v\n", name, v.Expr(), v.Size)
		}
	}
	list("for", n.Points())
	list("inner", n.Inner)
	list("serial", n.Serial)
	if p := n.Product; p != nil {
		fmt.Fprintf(&text, "  _ = add{%v < %v}(mul(%v, %v))\n", sym.Exprs(p.Depth), sym.Sizes(p.Depth), p.A, p.B)
		if p.Gate != nil {
			fmt.Fprintf(&text, "  _ = %v, of the same sum with %v\n", p.Gate.Value, p.Gate.B)
		}
	}
	if a := n.Attention; a != nil {
		fmt.Fprintf(&text, "  _ = attention(%v, %v, %v, score %v)\n", a.Q, a.K, a.V, a.Score)
	}
	for _, r := range n.Reductions {
		fmt.Fprintf(&text, "  _ = %s of %v\n", r.Op, r.Body)
	}
	if n.Scan != nil {
		fmt.Fprintf(&text, "  _ = running %s of %v\n", n.Scan.Op, n.Scan.Body)
	}
	if n.Sort != nil {
		fmt.Fprintf(&text, "  _ = sorted by %v\n", n.Sort.Key)
	}
	if n.While != nil {
		fmt.Fprintf(&text, "  while %v\n", n.While)
	}
	for _, s := range n.Stores {
		fmt.Fprintf(&text, "  %q[%v] = %v\n", s.Buffer.Name, s.Offset, s.Value)
	}
	if n.Prologue != nil {
		fmt.Fprintf(&text, "after\n%v", n.Prologue)
	}
	return text.String()
}
