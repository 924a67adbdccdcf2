package emit

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// Cost estimates the instructions that one point of n takes without vectors.
func Cost(n *loop.Nest) sym.Expr {
	if n.Product != nil {
		n = n.WithoutProduct()
	}
	var cost sym.Expr
	for _, s := range n.Stores {
		cost = cost.Add(exprCost(s.Value)).AddInt(1)
	}
	if n.Scan != nil {
		cost = cost.Add(exprCost(n.Scan.Body))
	}
	for _, r := range n.Reductions {
		cost = cost.Add(exprCost(r.Body))
	}
	return cost.Mul(sym.Count(n.Inner)).Mul(sym.Count(n.Serial))
}

// Rough counts of instructions. They only size the chunks of work that CPU threads take.
const (
	functionCost = 20 // range reduction and a polynomial
	turnCost     = 4  // one turn of a reduction: a load, the operation, a count and a branch
)

func exprCost(e *loop.Expr) sym.Expr {
	costs := map[sym.Key]sym.Expr{}
	var total sym.Expr
	e.Walk(func(part *loop.Expr) {
		own := sym.Const(1)
		switch part.Kind {
		case loop.Function:
			own = sym.Const(functionCost)
		case loop.Fold:
			body := sym.Const(turnCost) // Only nested folds are weighed; the rest is counted once below.
			part.Args[0].Walk(func(inner *loop.Expr) { body = body.Add(costs[inner.Key()]) })
			own = body.Mul(sym.Count(part.Vars))
			costs[part.Key()] = own
		}
		total = total.Add(own)
	})
	return total
}
