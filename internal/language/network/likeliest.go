package network

import (
	"math"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// likeliest returns the position of the first largest logit of each row, or NoToken.
func (b *builder) likeliest(logits graph.Expr) graph.Expr {
	rule := func(c *lower.Context) []*loop.Tensor {
		return []*loop.Tensor{firstLargest(newSquares(c, c.Input(0, "Logits")))}
	}
	return b.apply(lower.Formula{Name: "likeliest", Rule: rule}, logits)
}

// squares folds each row of logits into a square. A reduction of a row is then two short ones: a kernel
// in which the square's lines keep the whole device busy, and a small one over their results.
type squares struct {
	rows, side sym.Expr
	at         perToken // is minus infinity past the end of the logits
	// orLast repeats the last logit there. It has no branch, under which reductions would not share a kernel.
	orLast perToken
}

func newSquares(c *lower.Context, logits *loop.Tensor) squares {
	const vector = 16 // elements, in which the lines stay aligned
	side := math.Sqrt(float64(c.Static("the vocabulary", logits.Shape[1])))
	s := squares{rows: logits.Shape[0], side: sym.Const(int(math.Ceil(side/vector)) * vector)}
	s.at = func(row, line, column sym.Expr) *loop.Expr {
		return logits.AtOr(loop.Lowest(tensor.Float32), row, line.Mul(s.side).Add(column))
	}
	s.orLast = func(row, line, column sym.Expr) *loop.Expr {
		return logits.At(row, sym.Min(line.Mul(s.side).Add(column), logits.Shape[1].AddInt(-1)))
	}
	return s
}

// stored returns a float32 value that is computed only once.
func (s squares) stored(value perToken) perToken {
	x := loop.Map(tensor.Float32, []sym.Expr{s.rows, s.side, s.side}, func(i []sym.Expr) *loop.Expr {
		return value(i[0], i[1], i[2])
	})
	x = loop.Stored(x, loop.RowMajor(x.Rank()))
	return func(row, line, column sym.Expr) *loop.Expr { return x.At(row, line, column) }
}

// reduce returns op over each row.
func (s squares) reduce(op ir.Op, value perToken) func(row sym.Expr) *loop.Expr {
	var zero sym.Expr
	lines := s.reduceLines(op, value)
	whole := s.reduceSide(op, func(row, line sym.Expr) *loop.Expr { return lines.At(row, line, zero) })
	return func(row sym.Expr) *loop.Expr { return whole.At(row, zero) }
}

// reduceLines returns op over each line, as [rows, side, 1].
func (s squares) reduceLines(op ir.Op, value perToken) *loop.Tensor {
	lines := loop.ReduceAxes(op, []sym.Expr{s.rows, s.side, s.side}, []int{2}, func(i []sym.Expr) *loop.Expr {
		return value(i[0], i[1], i[2])
	})
	return loop.Stored(lines, loop.RowMajor(lines.Rank()))
}

// reduceSide returns op over one side of each square, as [rows, 1].
func (s squares) reduceSide(op ir.Op, value func(row, place sym.Expr) *loop.Expr) *loop.Tensor {
	return loop.ReduceAxes(op, []sym.Expr{s.rows, s.side}, []int{1}, func(i []sym.Expr) *loop.Expr { return value(i[0], i[1]) })
}

func firstLargest(s squares) *loop.Tensor {
	var zero sym.Expr
	peaks := s.reduceLines(ir.Max, s.at)
	linePeak := func(row, line sym.Expr) *loop.Expr { return peaks.At(row, line, zero) }
	peak := s.reduceSide(ir.Max, linePeak)
	find := func(value func(row, place sym.Expr) *loop.Expr) *loop.Tensor {
		return s.reduceSide(ir.Min, func(row, place sym.Expr) *loop.Expr {
			isPeak := value(row, place).Eq(peak.At(row, zero))
			return loop.Select(isPeak, loop.Number(tensor.Int32, place), loop.Number(tensor.Int32, s.side.AddInt(-1)))
		})
	}
	line := find(linePeak)
	column := find(func(row, column sym.Expr) *loop.Expr {
		return s.orLast(row, loop.AsIndex(line.At(row, zero), s.side), column)
	})
	return loop.Map(tensor.Int32, []sym.Expr{s.rows}, func(i []sym.Expr) *loop.Expr {
		id := line.At(i[0], zero).Mul(loop.Number(tensor.Int32, s.side)).Add(column.At(i[0], zero))
		isFinite := peak.At(i[0], zero).Abs().Lt(loop.Highest(tensor.Float32))
		return loop.Select(isFinite, id, id.Like(NoToken))
	})
}
