package importer

import (
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
)

func init() {
	defineOne("Einsum", einsum)
	defineOne("Det", determinant)
}

// labelled is a tensor with a letter for each axis. The axes of an ellipsis have negative ones, counted from its end.
type labelled struct {
	*value
	labels []rune
}

// spell returns a term's labels, with count axes for its ellipsis.
func spell(term string, count int) []rune {
	before, after, hasEllipsis := strings.Cut(term, "...")
	labels := []rune(before)
	for i := count; hasEllipsis && i > 0; i-- {
		labels = append(labels, rune(-i))
	}
	return append(labels, []rune(after)...)
}

func einsum(c *call) *value {
	equation := strings.ReplaceAll(strings.Join(c.required("equation").Texts, ""), " ", "")
	left, right, isExplicit := strings.Cut(equation, "->")
	terms := strings.Split(left, ",")
	uses := map[rune]int{}
	broadcast := 0
	c.check(len(terms) == len(c.inputs), "the equation %q must have a term for each of the %d inputs", equation, len(c.inputs))
	operands := make([]labelled, len(terms))
	for i, term := range terms {
		hidden := c.in(i).rank() - len(spell(term, 0))
		operands[i] = labelled{c.in(i), spell(term, hidden)}
		broadcast = max(broadcast, hidden)
		c.check(len(operands[i].labels) == c.in(i).rank(), "the term %q does not fit %v", term, c.in(i).Type)
		c.check(c.in(i).Elem == c.in(0).Elem && c.in(i).Elem != boolType, "its inputs must be numbers of one type")
		for _, label := range operands[i].labels {
			uses[label]++
		}
	}
	result := spell(right, broadcast)
	if !isExplicit {
		result = slices.DeleteFunc(slices.Sorted(maps.Keys(uses)), func(label rune) bool { return label > 0 && uses[label] > 1 })
	}
	for i, label := range result {
		c.check(uses[label] > 0 && slices.Index(result, label) == i, "the equation %q repeats or invents a letter in its result", equation)
	}
	if len(operands) == 1 {
		operands = append(operands, labelled{value: scalar(c.in(0).Elem, 1)})
	}
	total := operands[0]
	for i := 1; i < len(operands); i++ {
		kept := slices.Clone(result)
		for _, later := range operands[i+1:] {
			kept = append(kept, later.labels...)
		}
		total = c.contract(total, operands[i], kept)
	}
	return total.value
}

// contract multiplies a by b, and sums over their labels that kept lacks.
func (c *call) contract(a, b labelled, kept []rune) labelled {
	var outer, inner []rune
	all := slices.Concat(a.labels, b.labels)
	for _, label := range slices.Concat(kept, all) {
		switch {
		case !slices.Contains(all, label) || slices.Contains(outer, label) || slices.Contains(inner, label):
		case slices.Contains(kept, label):
			outer = append(outer, label)
		default:
			inner = append(inner, label)
		}
	}
	order := slices.Concat(outer, inner)
	return labelled{c.formula(func(l *lower.Context, in []*loop.Tensor) *loop.Tensor {
		sizes := ones(len(order))
		for i, size := range slices.Concat(in[0].Shape, in[1].Shape) {
			at := slices.Index(order, all[i])
			sizes[at] = l.BroadcastShape(sizes[at:at+1], []sym.Expr{size})[0]
		}
		read := func(x *loop.Tensor, labels []rune, index []sym.Expr) *loop.Expr {
			at := make([]sym.Expr, len(labels))
			for axis, label := range labels {
				at[axis] = index[slices.Index(order, label)]
			}
			return loop.Strided(x).Broadcast(at)
		}
		sum := loop.Contract(in[0].Type, sizes[:len(outer)], sizes[len(outer):], func(i, k []sym.Expr) (*loop.Expr, *loop.Expr) {
			return read(in[0], a.labels, slices.Concat(i, k)), read(in[1], b.labels, slices.Concat(i, k))
		})
		return loop.Map(in[0].Type, sum.Shape, func(i []sym.Expr) *loop.Expr { return sum.At(i...) })
	}, a.value, b.value), outer}
}

// determinant eliminates one column at a time, with the row that is largest there.
func determinant(c *call) *value {
	x := c.floating(0)
	c.check(x.rank() >= 2, "its input is %v; it must hold matrices", x.Type)
	rows, t := x.rank()-2, x.Elem
	c.agree(x.Shape[rows], x.Shape[rows+1], "the matrices must be square")
	n := c.static(x.Shape[rows])[0]
	if n > maxKnown {
		c.refuse(ErrUnsupported, "a matrix may have %d rows, not %d", maxKnown, n)
	}
	x = c.cast(x, loop.Widened(t))
	product := c.fill(x.Shape[:rows], scalar(x.Elem, 1))
	for range n {
		pivot := c.reshape(c.applyAs(sizeType, nil, op.ArgMax{Axes: []int{rows}}, c.apply(op.Abs{}, c.pick(x, rows+1, sym.Expr{}))), x.Shape[:rows]...)
		next := c.add(lower.Formula{Name: "Det", Rule: eliminate}, nil, x, pivot, product)
		x, product = next[0], next[1]
	}
	return c.cast(product, t)
}

// eliminate exchanges the first row with the pivot's. It gives the smaller matrix, and the product times the pivot.
func eliminate(l *lower.Context) []*loop.Tensor {
	x, pivots, product := l.Inputs[0], l.Inputs[1], l.Inputs[2]
	rows := pivots.Rank()
	size := x.Shape[rows]
	at := func(item []sym.Expr, row, column sym.Expr) *loop.Expr {
		return x.At(append(slices.Clone(item), row, column)...)
	}
	pivotRow := func(item []sym.Expr, column sym.Expr) *loop.Expr {
		return at(item, loop.ClampedIndex(pivots.At(item...), size), column)
	}
	rest := loop.Map(x.Type, append(slices.Clone(pivots.Shape), size.AddInt(-1), size.AddInt(-1)), func(i []sym.Expr) *loop.Expr {
		item := i[:rows]
		row := i[rows].AddInt(1)
		column := i[rows+1].AddInt(1)
		own := func(column sym.Expr) *loop.Expr {
			return loop.Select(pivots.At(item...).Eq(loop.Number(sizeType, row)), at(item, sym.Expr{}, column), at(item, row, column))
		}
		pivot := pivotRow(item, sym.Expr{})
		factor := loop.Select(pivot.Eq(pivot.Like(0)), pivot, own(sym.Expr{}).Div(pivot))
		return loop.Apply(ir.FMA, factor.Neg(), pivotRow(item, column), own(column))
	})
	return []*loop.Tensor{loop.Stored(rest, loop.RowMajor(rest.Rank())), loop.Map(x.Type, product.Shape, func(i []sym.Expr) *loop.Expr {
		next := product.At(i...).Mul(pivotRow(i, sym.Expr{}))
		return loop.Select(pivots.At(i...).Eq(loop.Int(sizeType, 0)), next, next.Neg())
	})}
}
