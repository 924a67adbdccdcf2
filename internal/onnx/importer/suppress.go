package importer

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() { defineOne("NonMaxSuppression", suppress) }

// suppress is NonMaxSuppression. Only the scores that pass the threshold become candidates. Those
// are sorted by class and by falling score, and each class then chooses greedily among its own.
// A class here is one of a batch item, and a candidate is the row-major position of its score.
func suppress(c *call) *value {
	boxes := c.cast(c.floating(0), tensor.Float32)
	scores := c.floating(1)
	const misfit = "boxes is %v and scores %v; they must be [batch boxes 4] and [batch classes boxes]"
	c.check(boxes.rank() == 3 && scores.rank() == 3, misfit, boxes.Type, scores.Type)
	c.agree(boxes.Shape[2], sym.Const(4), misfit, boxes.Type, scores.Type)
	c.agree(boxes.Shape[0], scores.Shape[0], "boxes and scores differ in batch size")
	c.agree(boxes.Shape[1], scores.Shape[2], "boxes and scores differ in their count of boxes")
	if scores.count().Is(0) {
		return c.fill(sym.Consts(0, 3), scalar(sizeType, 0))
	}
	threshold := c.setting(4, known(scores.Elem, nil, loop.Lowest(scores.Elem)))
	passed := c.nonZeroBits(c.apply(op.LogicalGreaterThan{}, scores, threshold))
	candidates := c.members(passed)
	candidates = c.gather(candidates, c.sortOrder(c.gather(c.flat(scores), candidates, 0), false), 0)
	s := suppression{shape: scores.Shape, isCentred: c.flag("center_point_box")}
	classes := c.each(tensor.Int32, func(x ...*loop.Expr) *loop.Expr {
		return loop.Number(tensor.Int32, s.classOf(x[0]))
	}, candidates)
	candidates = c.gather(candidates, c.sortOrder(classes, true), 0)

	chosen := c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return s.choose(in[0], in[1], bitSet[*loop.Tensor]{in[2], in[3]}, in[4].At(), in[5].At())
	}, boxes, candidates, passed.words, passed.counts, c.setting(2, scalar(sizeType, 0)), c.setting(3, scalar(boxes.Elem, 0)))
	return c.coordinates(c.gather(candidates, c.where(chosen), 0), scores.Shape)
}

// suppression is the plan of a NonMaxSuppression.
type suppression struct {
	shape     []sym.Expr // of the scores
	isCentred bool
}

func (s suppression) classOf(candidate *loop.Expr) sym.Expr {
	return loop.AsIndex(candidate, sym.Product(s.shape)).Div(s.shape[2])
}

// corners is a box: the low ends of its two axes, and then the high ones.
type corners [4]*loop.Expr

func (s suppression) cornersOf(boxes *loop.Tensor, candidate *loop.Expr) (box corners) {
	place := sym.Unflatten(loop.AsIndex(candidate, sym.Product(s.shape)), s.shape)
	for axis := range 2 {
		u := boxes.At(place[0], place[2], sym.Const(axis))
		v := boxes.At(place[0], place[2], sym.Const(axis+2))
		if s.isCentred {
			box[axis], box[axis+2] = u.Sub(v.Times(0.5)), u.Add(v.Times(0.5))
		} else {
			box[axis], box[axis+2] = u.Min(v), u.Max(v)
		}
	}
	return box
}

func (a corners) area() *loop.Expr { return a[2].Sub(a[0]).Mul(a[3].Sub(a[1])) }

// overlap returns the intersection of two boxes over their union, which is NaN for two empty ones.
func (a corners) overlap(b corners) *loop.Expr {
	side := func(axis int) *loop.Expr {
		return a[axis+2].Min(b[axis+2]).Sub(a[axis].Max(b[axis])).Max(a[axis].Like(0))
	}
	shared := side(0).Mul(side(1))
	return shared.Div(a.area().Add(b.area()).Sub(shared))
}

// choose marks the candidates that survive. passed is the set of candidates among the scores.
func (s suppression) choose(
	boxes, candidates *loop.Tensor, passed bitSet[*loop.Tensor], limit, maxOverlap *loop.Expr,
) *loop.Tensor {
	const t = tensor.Int32
	total := candidates.Count()
	classes := sym.Product(s.shape[:2])
	// The state has a mark for each candidate, then a row as long for each corner of the boxes
	// chosen so far, and last each class's count of those. A class has the same stretch of each row.
	corner := func(n int, at sym.Expr) sym.Expr { return total.MulInt(1 + n).Add(at) }
	counter := func(class sym.Expr) sym.Expr { return corner(len(corners{}), class) }
	start := loop.Map(t, []sym.Expr{counter(classes)}, func([]sym.Expr) *loop.Expr { return loop.Int(t, 0) })
	before := func(class sym.Expr) *loop.Expr { return rankOf(passed, class.Mul(s.shape[2])) }
	step := func(self *loop.Tensor, p []sym.Expr, turn sym.Expr) (*loop.Expr, []loop.Write) {
		class := p[0]
		first := loop.AsIndex(before(class), total.AddInt(1))
		taken := self.At(counter(class))
		here := first.Add(turn)
		hasMore := loop.Number(tensor.Uint32, here).Lt(before(class.AddInt(1)))

		box := s.cornersOf(boxes, candidates.At(here))
		rivals := loop.AsIndex(taken, total)
		clashes := loop.Sum([]sym.Expr{rivals}, func(r []sym.Expr) *loop.Expr {
			var rival corners
			for n := range rival {
				rival[n] = self.At(corner(n, first.Add(r[0]))).Bitcast(tensor.Float32)
			}
			return box.overlap(rival).Gt(maxOverlap).Convert(t)
		})
		keep := clashes.Eq(taken.Like(0))
		writes := []loop.Write{
			{Index: []sym.Expr{here}, Value: taken.Like(1), When: keep},
			{Index: []sym.Expr{counter(class)}, Value: taken.Plus(1), When: keep},
		}
		for n, x := range box {
			place := corner(n, first.Add(rivals))
			writes = append(writes, loop.Write{Index: []sym.Expr{place}, Value: x.Bitcast(t), When: keep})
		}
		return hasMore.And(taken.Convert(sizeType).Lt(limit)), writes
	}
	state := loop.Searched(start, []sym.Expr{classes}, s.shape[2], step)
	return loop.View(state, candidates.Shape, func(i []sym.Expr) []sym.Expr { return i })
}
