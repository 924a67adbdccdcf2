package emit

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// scan does one line of a scan, or one in each lane, with the running total in a register.
func (s *Scope) scan(n *loop.Nest) {
	position := n.Serial[0]
	lanes := s.With(position, sym.Expr{}).Lanes(n.Scan.Body)
	start := s.k.Identity(n.Scan.Op, n.Scan.Body.Type, lanes)
	s.k.Repeat(position.Size, []*ir.Value{start}, func(i sym.Expr, carried []*ir.Value) []*ir.Value {
		step := s.With(position, i)
		total := s.k.Op(n.Scan.Op, carried[0], step.Value(n.Scan.Body))
		step.Given(n.Scan.Result, total).Store(n.Stores...)
		return []*ir.Value{total}
	})
}

// Search runs body at each step of a nest that has a While, as long as that holds.
func (s *Scope) Search(n *loop.Nest, body func(step *Scope)) {
	k := s.k
	position := n.Serial[0]
	k.While([]*ir.Value{k.Int(k.IndexType, 0)}, func(carried []*ir.Value) (*ir.Value, []*ir.Value) {
		inside := k.Op(ir.Lt, carried[0], k.Index(position.Size))
		step := s.With(position, k.Wrap(carried[0], position.Size))
		again := k.Both(inside, step.Masked(inside).Value(n.While))
		k.If(again, func() { body(step) })
		return again, []*ir.Value{k.OpInt(ir.Add, carried[0], 1)}
	})
}

// StoreSorted does a sort's stores for the element that has a rank, if that rank is wanted.
// All three are scalars, or vectors of one length.
func (s *Scope) StoreSorted(n *loop.Nest, rank, key, position *ir.Value) {
	k := s.k
	kept := n.Sort.Rank.Size
	rank = k.Convert(rank, k.IndexType.Elem)
	wanted := s.Masked(k.Op(ir.Lt, rank, k.Index(kept))).With(n.Sort.Rank, k.Wrap(rank, kept))
	wanted.Given(n.Sort.SortedKey, key).Given(n.Sort.Position, position).Store(n.Stores...)
}
