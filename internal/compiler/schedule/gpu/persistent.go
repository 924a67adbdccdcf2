package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// A small recurrent layer is one persistent kernel. Its lines, which are the directions and the items of
// the batch, do not depend on each other, so a group takes one line through all the steps. Each thread
// holds the weights of one column, the state stays in shared memory, and a barrier replaces each launch.

const (
	// heldWeights is how many weights a group keeps in registers: 5/8 of the 64 Ki of a multiprocessor.
	// Each thread has at most heldByThread of them. The others wait in shared memory.
	heldWeights  = 40 << 10
	heldByThread = 96
	// maxLineWaves bounds the lines for each multiprocessor. Past it, matrix kernels repay their launches.
	maxLineWaves = 8
	// depthLanes is how many elements of the state one access to shared memory brings.
	depthLanes = 4
)

// persistentPlan is a recurrence's body in terms of one line.
type persistentPlan struct {
	counter *sym.Var
	lines   []*sym.Var
	phases  []phase
	carried []carriedBuffer
	threads int
}

// phase is one nest of the body, with a thread for each value of column.
type phase struct {
	nest   *loop.Nest
	column *sym.Var
	// For a product: its vectors along the depth, their lanes, and how many of them are held in registers.
	vectors, lanes, held int
}

// carriedBuffer is one that the body both writes and reads. A line's part of it moves to shared memory.
type carriedBuffer struct {
	whole, part *loop.Tensor
	isState     bool // it is read before it is written
}

// RepeatsWhole reports whether the recurrence can be one persistent kernel.
func (s scheduler) RepeatsWhole(r *loop.Repetition) bool { return planPersistent(s.caps, r) != nil }

// planPersistent returns nil unless the body's lines are independent, and a line fits one group.
func planPersistent(caps ir.Capabilities, r *loop.Repetition) *persistentPlan {
	first := r.Body[0].Product
	if first == nil {
		return nil
	}
	p := &persistentPlan{counter: r.Counter, lines: slices.Concat(first.Batch, first.Rows)}
	if sym.AtMost(sym.Const(maxLineWaves*caps.Multiprocessors+1), sym.Count(p.lines)) {
		return nil
	}
	for _, n := range r.Body {
		if !p.addPhase(n) {
			return nil
		}
	}
	if p.threads > caps.MaxGroupThreads || !p.localise() || p.shareOutWeights() > caps.MaxSharedBytes {
		return nil
	}
	return p
}

func (p *persistentPlan) line() sym.Expr { return sym.Flatten(sym.Exprs(p.lines), sym.Sizes(p.lines)) }

// perLine returns a count divided among the lines, if that gives a whole number.
func (p *persistentPlan) perLine(count sym.Expr) (int, bool) {
	each, isExact := count.DivExactly(sym.Count(p.lines))
	n, isFixed := each.Int()
	return n, isExact && isFixed && n > 0
}

// addPhase binds n's points to a line and a column, if it is element-wise or a product of a fixed depth.
func (p *persistentPlan) addPhase(n *loop.Nest) bool {
	points := n.Points()
	width, ok := p.perLine(sym.Count(points))
	if !ok || n.Attention != nil || n.External != nil || hasRows(n) || len(n.Serial) > 0 {
		return false
	}
	f := phase{column: sym.NewIndex("column", sym.Const(width))}
	point := sym.Unflatten(p.line().MulInt(width).Add(f.column.Expr()), sym.Sizes(points))
	f.nest = n.Rewrite(&loop.Rewriter{Bindings: sym.Bind(points, point)})
	if product := f.nest.Product; product != nil {
		depth, isFixed := sym.Count(product.Depth).Int()
		if !isFixed || len(product.Depth) != 1 || !product.A.Type.IsFloat() || product.B.DependsOn(p.counter) {
			return false
		}
		f.lanes = min(depth&-depth, depthLanes)
		f.vectors = depth / f.lanes
	}
	p.phases = append(p.phases, f)
	p.threads = max(p.threads, width)
	return true
}

// localise makes the phases use a line's part of each carried buffer. It fails if one reaches beyond that.
func (p *persistentPlan) localise() bool {
	var read []*loop.Tensor
	for _, f := range p.phases {
		for _, e := range f.nest.Reads() {
			read = append(read, e.Tensor)
		}
		for _, store := range f.nest.Stores {
			p.carried = append(p.carried, carriedBuffer{whole: store.Buffer, isState: slices.Contains(read, store.Buffer)})
		}
	}
	p.carried = slices.DeleteFunc(p.carried, func(c carriedBuffer) bool { return !slices.Contains(read, c.whole) })
	for i, c := range p.carried {
		length, ok := p.perLine(c.whole.Count())
		isSame := func(other carriedBuffer) bool { return other.whole == c.whole }
		isWrittenTwice := slices.ContainsFunc(p.carried[:i], isSame)
		if !ok || isWrittenTwice {
			return false
		}
		p.carried[i].part = loop.NewBuffer(c.whole.Name, c.whole.Type, sym.Const(length))
	}

	isLocal := true
	moved := func(buffer *loop.Tensor, offset sym.Expr) (*loop.Tensor, sym.Expr) {
		i := slices.IndexFunc(p.carried, func(c carriedBuffer) bool { return c.whole == buffer })
		if i < 0 {
			return buffer, offset
		}
		part := p.carried[i].part
		offset = offset.Sub(p.line().Mul(part.Count()))
		isLocal = isLocal && offset.IsNonNegative() && sym.AtMost(offset.AddInt(1), part.Count())
		return part, offset
	}
	for i, f := range p.phases {
		n := f.nest.Rewrite(&loop.Rewriter{Leaf: func(e *loop.Expr, index []sym.Expr) *loop.Expr {
			if e.Kind != loop.Element {
				return nil
			}
			buffer, offset := moved(e.Tensor, index[0])
			return buffer.At(offset)
		}})
		for s, store := range n.Stores {
			n.Stores[s].Buffer, n.Stores[s].Offset = moved(store.Buffer, store.Offset)
		}
		p.phases[i].nest = n
		isLocal = isLocal && (n.Product == nil || !p.changes(n.Product.B))
	}
	return isLocal
}

// changes reports whether e reads what the steps compute.
func (p *persistentPlan) changes(e *loop.Expr) (found bool) {
	e.Walk(func(part *loop.Expr) {
		isCarried := slices.ContainsFunc(p.carried, func(c carriedBuffer) bool { return c.part == part.Tensor })
		found = found || isCarried || part.Kind == loop.Placeholder
	})
	return found
}

// shareOutWeights decides which weights lie in registers, and returns the shared memory that is then needed.
func (p *persistentPlan) shareOutWeights() (sharedBytes int) {
	const alignment = 16
	for _, c := range p.carried {
		length, _ := c.part.Count().Int()
		sharedBytes += c.part.Type.Bytes(length) + alignment
	}
	words := min(heldWeights/p.threads, heldByThread)
	for i := range p.phases {
		if f := &p.phases[i]; f.nest.Product != nil {
			vectorBytes := f.nest.Product.B.Type.Bytes(f.lanes)
			f.held = min(f.vectors, 4*words/vectorBytes)
			words -= f.held * vectorBytes / 4
			sharedBytes += (f.vectors-f.held)*vectorBytes*p.threads + alignment
		}
	}
	return sharedBytes
}

// prefetched returns the largest parts of a phase's stores that read memory but nothing that the steps compute.
func (p *persistentPlan) prefetched(f phase) []*loop.Expr {
	var parts []*loop.Expr
	seen := map[sym.Key]bool{}
	var visit func(e *loop.Expr)
	visit = func(e *loop.Expr) {
		if seen[e.Key()] || !e.Contains(loop.Element) {
			return
		}
		seen[e.Key()] = true
		if !p.changes(e) {
			parts = append(parts, e)
		} else if e.Kind == loop.Arithmetic || e.Kind == loop.Function {
			for _, arg := range e.Args {
				visit(arg)
			}
		}
	}
	for _, store := range f.nest.Stores {
		if store.When == nil {
			visit(store.Value)
		}
	}
	return parts
}
