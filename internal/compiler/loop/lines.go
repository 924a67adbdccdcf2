package loop

import (
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Linewise is a tensor whose lines along one axis are each computed as a whole: a scan or a sort.
type Linewise struct {
	// Axes index what is read. A sort's result may be shorter along Axis.
	Axes []*sym.Var
	Axis int
	Body *Expr
	// Combine is the operation of a scan, and "" for a sort.
	Combine ir.Op
}

// Scan returns the running op of body along an axis of shape, each element included.
// body has the widened form of t, in which the totals are kept.
func Scan(op ir.Op, t tensor.DType, shape []sym.Expr, axis int, body func(index []sym.Expr) *Expr) *Tensor {
	if sym.AtMost(shape[axis], sym.Const(1)) {
		return Map(t, shape, body)
	}
	axes := sym.NewIndices("i", shape)
	return New(t, shape, &Linewise{Axes: axes, Axis: axis, Body: body(sym.Exprs(axes)), Combine: op})
}

// MaxSorted bounds the length of a sorted line, so that twice a position fits in an int32.
const MaxSorted = 1 << 30

// SortedOrder returns the int32 positions of the kept smallest keys along an axis of shape, from the
// smallest on. Equal keys stay in order. Keys are integers, and kept is at most the size of the axis.
func SortedOrder(shape []sym.Expr, axis int, kept sym.Expr, key func(index []sym.Expr) *Expr) *Tensor {
	sorted := Replace(shape, axis, kept)
	if sym.AtMost(shape[axis], sym.Const(1)) {
		return Map(tensor.Int32, sorted, func([]sym.Expr) *Expr { return Int(tensor.Int32, 0) })
	}
	axes := sym.NewIndices("i", shape)
	return New(tensor.Int32, sorted, &Linewise{Axes: axes, Axis: axis, Body: key(sym.Exprs(axes))})
}

// Sort is a stable sort of integer keys along a nest's one Serial index. The
// nest's stores are done for each Rank, which may stop short of the line's length.
type Sort struct {
	Key  *Expr
	Rank *sym.Var
	// Position, an int32, and SortedKey stand in the stores for the element that has the rank.
	Position, SortedKey *Expr
}

// NewSort returns a sort of the lines that axes count, of which the first kept ranks are wanted.
func NewSort(axes []*sym.Var, key *Expr, kept sym.Expr) *Sort {
	rank := sym.NewIndex("rank", kept)
	points := append(slices.Clone(axes), rank)
	return &Sort{
		Key:       key,
		Rank:      rank,
		Position:  NewPlaceholder(tensor.Int32, points),
		SortedKey: NewPlaceholder(key.Type, points),
	}
}

// NewScan returns the running op of body along position, for the lines that axes count.
func NewScan(op ir.Op, axes []*sym.Var, position *sym.Var, body *Expr) *Reduction {
	points := append(slices.Clone(axes), position)
	return &Reduction{Op: op, Body: body, Result: NewPlaceholder(body.Type, points)}
}

// NewScratch returns a buffer with an element for each point of vars, and the row-major offset of the point.
func NewScratch(name string, t tensor.DType, vars ...*sym.Var) (buffer *Tensor, offset sym.Expr) {
	return NewBuffer(name, t, sym.Count(vars)), sym.Flatten(sym.Exprs(vars), sym.Sizes(vars))
}

// ScanInBlocks returns nests that together do the scan n with a thread for each block of a line:
// one reduces the blocks, one scans their totals, and one scans each block from what came before it.
// A line must be longer than a block.
func (n *Nest) ScanInBlocks(blockLength int) []*Nest {
	op := n.Scan.Op
	position := n.Serial[0]
	identity := Identity(op, n.Scan.Body.Type)
	within := sym.NewIndex("within", sym.Const(blockLength))
	inBlock := func(block *sym.Var) sym.Expr { return block.Expr().MulInt(blockLength).Add(within.Expr()) }
	withBlocks := func(block *sym.Var) []*sym.Var { // in the order of memory
		if n.Stores[0].Offset.MovesByOne(position) {
			return sym.Varying(append(slices.Clone(n.Axes), block))
		}
		return sym.Varying(slices.Concat([]*sym.Var{block}, n.Axes))
	}

	// Nothing needs the total of the last block, so all the blocks that are reduced are whole.
	whole := sym.NewIndex("block", position.Size.AddInt(-1).DivInt(blockLength))
	totals, offset := NewScratch("block totals", identity.Type, withBlocks(whole)...)
	total := Reduction{
		Op:     op,
		Body:   n.Scan.Body.Substitute(sym.Bindings{position: inBlock(whole)}),
		Result: NewPlaceholder(identity.Type, withBlocks(whole)),
	}
	nests := []*Nest{{
		Name: n.Name, Step: n.Step, Axes: withBlocks(whole), Inner: []*sym.Var{within},
		Reductions: []Reduction{total},
		Stores:     []Store{{Buffer: totals, Offset: offset, Value: total.Result}},
	}}

	running := totals
	if !whole.Size.Is(1) {
		running = NewBuffer("running totals", identity.Type, totals.Count())
		scan := NewScan(op, n.Axes, whole, totals.At(offset))
		nests = append(nests, &Nest{
			Name: n.Name, Step: n.Step, Axes: n.Axes, Serial: []*sym.Var{whole}, Scan: scan,
			Stores: []Store{{Buffer: running, Offset: offset, Value: scan.Result}},
		})
	}

	block := sym.NewIndex("block", whole.Size.AddInt(1))
	inside := Below(inBlock(block), position.Size)
	body := If(inside, n.Scan.Body.Substitute(sym.Bindings{position: inBlock(block)}), identity)
	scan := NewScan(op, withBlocks(block), within, body)
	previous := sym.Bindings{whole: block.Expr().AddInt(-1)}.Apply(offset)
	before := If(Below(sym.Expr{}, block.Expr()), running.At(previous), identity)
	r := Replacing(n.Scan.Result, Apply(op, before, scan.Result))
	r.Bindings = sym.Bindings{position: inBlock(block)}
	finish := n.Epilogue().Rewrite(r)
	for i, store := range finish.Stores {
		finish.Stores[i].When = inside.And(store.Condition())
	}
	return append(nests, &Nest{
		Name: n.Name, Step: n.Step, Axes: withBlocks(block), Serial: []*sym.Var{within}, Scan: scan,
		Stores: finish.Stores,
	})
}

// SortByCounting returns the sort n as an element-wise nest, in which each element counts those
// that precede it. That takes time by the square of a line's length.
func (n *Nest) SortByCounting() *Nest {
	position := n.Serial[0]
	key := n.Sort.Key
	rank := Sum([]sym.Expr{position.Size}, func(other []sym.Expr) *Expr {
		rival := key.Substitute(sym.Bindings{position: other[0]})
		winsTie := rival.Eq(key).And(Below(other[0], position.Expr()))
		return rival.Lt(key).Or(winsTie).Convert(tensor.Int32)
	})
	kept := n.Sort.Rank.Size
	counted := n.Epilogue().Rewrite(&Rewriter{
		Bindings: sym.Bindings{n.Sort.Rank: AsIndex(rank, kept)},
		Leaf: func(e *Expr, _ []sym.Expr) *Expr {
			switch e.key {
			case n.Sort.Position.key:
				return Number(tensor.Int32, position.Expr())
			case n.Sort.SortedKey.key:
				return key
			}
			return nil
		},
	})
	for i := range counted.Stores {
		counted.Stores[i].When = rank.Lt(Number(tensor.Int32, kept))
	}
	return &Nest{Name: n.Name, Step: n.Step, Axes: slices.Concat(n.Axes, n.Serial), Stores: counted.Stores}
}
