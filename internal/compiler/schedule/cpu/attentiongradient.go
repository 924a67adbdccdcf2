package cpu

import (
	"math"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

func (s scheduler) scheduleAttentionGradient(n *loop.Nest, guards *sym.Guards) []*emit.Launch {
	if zeroing, isEmpty := schedule.ZeroGradients(n, guards); isEmpty {
		return s.scheduleEach(zeroing, guards)
	}
	var launches []*emit.Launch
	for _, pass := range schedule.GradientPasses(n) {
		launches = append(launches, s.newBuilder(pass.Nest, guards).gradientPass(pass))
	}
	return launches
}

// gradientKernel is a pass of attention's gradient. Each of its pairings has the two products of a
// forward attention, whose queries are the rows and whose keys and values are the columns. A work item is a panel of rows.
type gradientKernel struct {
	*builder
	*schedule.GradientPass
	dots, flows *attentionKernel
}

func (b *builder) gradientPass(p *schedule.GradientPass) *emit.Launch {
	width := b.queryPanelWidth()
	height := min(maxTileHeight(b.Caps, width/b.lanes), maxRowPointers)
	// The products of a block of columns take half of L1.
	blockColumns := roundUp(b.Caps.CacheBytes[0]/4/tensor.Float32.Bytes(width), height)
	asAttention := func(pair schedule.Pairing) *attentionKernel {
		a := &attentionKernel{builder: b, width: width, height: height}
		a.Attention = &loop.Attention{
			Batch: p.Batch, Query: p.Row, Key: p.Column, Depth: pair.Head, Feature: pair.Head,
			Q: pair.Rows, K: pair.Columns, V: pair.Columns,
		}
		a.packedQ = b.newScratch(tensor.Float32, roundUp(pair.HeadSize, b.lanes)*width)
		a.scores = b.newScratch(tensor.Float32, blockColumns*width)
		if pair.Sum != nil {
			a.Result = pair.Sum.Value
			a.stores = []loop.Store{*pair.Sum}
			a.output = b.newScratch(tensor.Float32, roundUp(pair.HeadSize, b.lanes)*width)
		}
		return a
	}
	g := gradientKernel{builder: b, GradientPass: p, dots: asAttention(p.Dots), flows: asAttention(p.Flows)}

	cycles := p.Column.Size.AddInt(width).MulInt(2*(p.Dots.HeadSize+p.Flows.HeadSize) + functionInstructions)
	counts := append(sym.Sizes(p.Batch), p.Row.Size.CeilDivInt(width))
	return b.parallelFor(counts, cycles, func(item []sym.Expr) {
		firstRow := last(item).MulInt(width)
		batch := b.Scope().WithAll(p.Batch, item[:len(p.Batch)])
		// Lanes past the last row repeat it.
		rows := batch.With(p.Row, b.computed(sym.Min(firstRow.Add(b.Lane(width)), p.Row.Size.AddInt(-1)), p.Row.Size))
		for _, a := range []*attentionKernel{g.dots, g.flows} {
			a.batch, a.queries = batch, rows
			a.packQueries(firstRow)
			if a.stores != nil {
				a.clearOutput()
			}
		}
		if p.ByQuery {
			g.byQuery(firstRow, blockColumns)
		} else {
			g.byKey(firstRow, blockColumns)
		}
	})
}

// eachBlock computes both products for each block of a range of columns, and then runs body.
func (g gradientKernel) eachBlock(
	first, end sym.Expr, blockColumns int, carried []*ir.Value,
	body func(first, count sym.Expr, carried []*ir.Value) []*ir.Value,
) []*ir.Value {
	blocks := end.Sub(first).CeilDivInt(blockColumns)
	maxBlocks := g.Column.Size.CeilDivInt(blockColumns)
	return g.Carry(sym.Expr{}, blocks, maxBlocks, carried, func(block sym.Expr, carried []*ir.Value) []*ir.Value {
		start := first.Add(block.MulInt(blockColumns))
		count := g.computed(sym.Min(end.Sub(start), sym.Const(blockColumns)), sym.Const(blockColumns+1))
		g.dots.computeDots(start, count)
		g.flows.computeDots(start, count)
		return body(start, count, carried)
	})
}

// at returns the scope of the panel's rows and the i-th column of a block, with their products.
func (g gradientKernel) at(rows *emit.Scope, first, i sym.Expr) *emit.Scope {
	s := rows.With(g.Column, g.computed(first.Add(i), g.Column.Size))
	return s.Given(g.Dot, g.dots.scores.load(g.dots.row(i))).Given(g.Flows.Product, g.flows.scores.load(g.flows.row(i)))
}

func (g gradientKernel) raised(score, peak *ir.Value) *ir.Value {
	return maths.Call(g.Builder, maths.SoftmaxExp, g.Sub(score, peak))
}

func (g gradientKernel) byQuery(firstQuery sym.Expr, blockColumns int) {
	dots, flows := g.dots, g.flows
	dots.FirstKey, dots.Keys = g.FirstKey, g.Keys
	first, end := dots.keysOfPanel(firstQuery, nil)
	queries := dots.queries.Given(g.Gradient.Delta, dots.queries.Value(g.Gradient.Delta))
	vector := ir.F32.WithLanes(dots.width)
	// A finite peak keeps a block of masked keys from making the later ones NaN.
	start := []*ir.Value{g.Float(vector, -math.MaxFloat32), g.Bits(vector, 0)}
	statistics := g.eachBlock(first, end, blockColumns, start, func(first, count sym.Expr, old []*ir.Value) []*ir.Value {
		peak := g.Repeat(count, old[:1], func(i sym.Expr, peak []*ir.Value) []*ir.Value {
			s := g.at(queries, first, i)
			score := s.Value(g.MaskedScore())
			flows.scores.store(flows.row(i), s.Value(g.Factor()))
			dots.scores.store(dots.row(i), score)
			return []*ir.Value{g.Select(g.Op(ir.Lt, peak[0], score), score, peak[0])}
		})[0]
		correction := g.raised(old[0], peak)
		sum := g.Repeat(count, []*ir.Value{g.Mul(old[1], correction)}, func(i sym.Expr, sum []*ir.Value) []*ir.Value {
			weight := g.raised(dots.scores.load(dots.row(i)), peak)
			dots.scores.store(dots.row(i), g.Mul(weight, flows.scores.load(flows.row(i))))
			return []*ir.Value{g.Add(sum[0], weight)}
		})[0]
		if dots.stores != nil {
			dots.accumulateValues(first, count, correction)
		}
		return []*ir.Value{peak, sum}
	})
	share := g.Op(ir.Div, g.Float(ir.F32, 1), statistics[1])
	inside := g.firstLanes(dots.width, g.Query.Size.Sub(firstQuery))
	s := dots.batch.Tail(inside).With(g.Query, firstQuery.Add(g.Lane(dots.width)))
	s.Given(g.Peak.Value, statistics[0]).Given(g.Share.Value, share).Store(g.Peak, g.Share)
	if dots.stores != nil {
		dots.epilogue(firstQuery, share)
	}
}

func (g gradientKernel) byKey(firstKey sym.Expr, blockColumns int) {
	dots, flows := g.dots, g.flows
	one := g.Float(ir.F32, 1)
	first, end := g.queriesOfPanel(firstKey)
	g.eachBlock(first, end, blockColumns, nil, func(first, count sym.Expr, _ []*ir.Value) []*ir.Value {
		g.Loop(count, func(i sym.Expr) {
			s := g.at(dots.queries, first, i)
			raised := g.raised(g.Splat(s.Value(g.MaskedScore()), dots.width), s.Value(schedule.Stored(g.Peak)))
			weight := g.Mul(raised, s.Value(schedule.Stored(g.Share)))
			dots.scores.store(dots.row(i), g.Mul(weight, s.Value(g.Factor())))
			flows.scores.store(flows.row(i), weight)
		})
		for _, a := range []*attentionKernel{dots, flows} {
			if a.stores != nil {
				a.accumulateValues(first, count, one)
			}
		}
		return nil
	})
	for _, a := range []*attentionKernel{dots, flows} {
		if a.stores != nil {
			a.epilogue(firstKey, one)
		}
	}
}

// queriesOfPanel returns the range of queries that see any key of a panel.
func (g gradientKernel) queriesOfPanel(firstKey sym.Expr) (first, end sym.Expr) {
	if !g.Keys.DependsOn(g.Query) && !g.FirstKey.DependsOn(g.Query) {
		return sym.Expr{}, g.Query.Size
	}
	beforeFirst, beforeEnd := g.QueriesBefore(firstKey, firstKey.AddInt(g.dots.width))
	zero := g.Index(sym.Expr{})
	counts := g.Repeat(g.Query.Size, []*ir.Value{zero, zero}, func(query sym.Expr, counts []*ir.Value) []*ir.Value {
		s := g.dots.batch.With(g.Query, query)
		through := g.Index(query.AddInt(1))
		return []*ir.Value{g.Select(s.Value(beforeFirst), through, counts[0]), g.Select(s.Value(beforeEnd), through, counts[1])}
	})
	size := g.Query.Size.AddInt(1)
	return g.Wrap(counts[0], size), g.Wrap(counts[1], size)
}
