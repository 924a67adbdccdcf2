package schedule

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// GradientPass is one of the two kernels of attention's backward pass, after FlashAttention-2 (Dao, 2023).
// Each keeps a block of rows, and takes it past the columns, computing the scores again as it goes.
//
// In the first the rows are queries. It gives dQ, and each query's statistics from an online softmax. In the
// second the rows are keys, and it gives dK and dV. One kernel could give all three from five products
// instead of seven, but only by atomic sums, whose bits differ from run to run.
type GradientPass struct {
	*loop.Attention
	Nest        *loop.Nest // with the pass's stores
	ByQuery     bool
	Row, Column *sym.Var
	// Dots is Q·K, and Flows is Arriving·V.
	Dots, Flows Pairing
	// Peak holds a query's greatest score, and Share the reciprocal of the sum of its exponentials. A log-sum-exp
	// would be one number, but loses the sum beside a large mask.
	Peak, Share loop.Store
}

// Pairing is a product of rows with columns along a head.
type Pairing struct {
	Rows, Columns *loop.Expr
	Head          *sym.Var
	HeadSize      int
	Product       *loop.Expr // stands for it
	// Sum, unless nil, stores the pass's weighted sum of Columns: by dDot for Dots, and by P for Flows.
	Sum *loop.Store
}

// GradientPasses returns the passes of a nest whose attention has a Gradient, and heads of fixed sizes.
func GradientPasses(n *loop.Nest) []*GradientPass {
	a := n.Attention
	g := a.Gradient
	var sums [3]*loop.Store
	for _, store := range n.Stores {
		sums[slices.Index(g.Results[:], store.Value)] = &store
	}
	queries := append(slices.Clone(a.Batch), a.Query)
	statistics := loop.NewBuffer("statistics", a.Dot.Type, sym.Count(queries).MulInt(2))
	offset := sym.Flatten(sym.Exprs(queries), sym.Sizes(queries))
	depth, _ := a.Depth.Size.Int()
	features, _ := a.Feature.Size.Int()
	flow := loop.NewPlaceholder(a.Dot.Type, append(slices.Clone(queries), a.Key))
	byQuery := GradientPass{
		Attention: a,
		ByQuery:   true,
		Row:       a.Query,
		Column:    a.Key,
		Dots:      Pairing{a.Q, a.WhereSeen(a.K), a.Depth, depth, a.Dot, sums[0]},
		Flows:     Pairing{g.Arriving, a.WhereSeen(a.V), a.Feature, features, flow, nil},
		Peak:      loop.Store{Buffer: statistics, Offset: offset, Value: loop.NewPlaceholder(a.Dot.Type, queries)},
		Share:     loop.Store{Buffer: statistics, Offset: offset.Add(sym.Count(queries)), Value: loop.NewPlaceholder(a.Dot.Type, queries)},
	}
	byKey := byQuery
	byKey.ByQuery = false
	byKey.Row, byKey.Column = a.Key, a.Query
	byKey.Dots = byQuery.Dots.transposed(sums[1])
	byKey.Flows = byQuery.Flows.transposed(sums[2])

	byQuery.setNest(n, byQuery.Peak, byQuery.Share)
	byKey.setNest(n)
	if len(byKey.Nest.Stores) == 0 {
		return []*GradientPass{&byQuery}
	}
	return []*GradientPass{&byQuery, &byKey}
}

func (p Pairing) transposed(sum *loop.Store) Pairing {
	p.Rows, p.Columns = p.Columns, p.Rows
	p.Sum = sum
	return p
}

func (p *GradientPass) setNest(whole *loop.Nest, stores ...loop.Store) {
	for _, sum := range []*loop.Store{p.Dots.Sum, p.Flows.Sum} {
		if sum != nil {
			stores = append(stores, *sum)
		}
	}
	p.Nest = &loop.Nest{Name: whole.Name, Step: whole.Step, Attention: p.Attention, Stores: stores}
}

// ZeroGradients returns the nests that stand in for the passes where there are no queries or no keys.
func ZeroGradients(n *loop.Nest, guards *sym.Guards) (nests []*loop.Nest, isEmpty bool) {
	a := n.Attention
	if !guards.AtMost(sym.Min(a.Query.Size, a.Key.Size), 0) {
		return nil, false
	}
	for _, store := range n.Stores {
		axes := a.OperandAxes()[slices.Index(a.Gradient.Results[:], store.Value)]
		store.Value = store.Value.Like(0)
		if !guards.AtMost(sym.Count(axes), 0) {
			nests = append(nests, &loop.Nest{Name: n.Name, Step: n.Step, Axes: sym.Varying(axes), Stores: []loop.Store{store}})
		}
	}
	return nests, true
}

// MaskedScore is Score, but minus infinity for a key that the query does not see.
func (p *GradientPass) MaskedScore() *loop.Expr {
	return loop.Select(p.Sees(), p.Score, p.Score.Like(math.Inf(-1)))
}

// Factor is what turns P into dDot.
func (p *GradientPass) Factor() *loop.Expr {
	return p.Flows.Product.Sub(p.Gradient.Delta).Mul(p.Gradient.Slope)
}

// Stored returns what the first pass has left in Peak or Share.
func Stored(statistic loop.Store) *loop.Expr { return statistic.Buffer.At(statistic.Offset) }

// QueriesBefore returns two conditions on Query, for a block of keys. Each holds up to some query and for none
// after it: the first while the block lies beyond what a query sees, and the second until it lies behind.
func (p *GradientPass) QueriesBefore(firstKey, endKey sym.Expr) (start, end *loop.Expr) {
	return loop.AtMost(p.Keys, firstKey), loop.Below(p.FirstKey, endKey)
}
