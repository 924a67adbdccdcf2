package compiler

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
)

// Fusion stores whatever has several readers, and a backward pass is full of those. This file merges the nests
// that result (sibling and multi-output fusion):
//
//   - reductions along the same rows of the same data, such as a normalisation's statistics and its gradient;
//   - such a reduction, and element-wise work on its results;
//   - small element-wise nests of one size, such as an optimiser's updates of biases.

// Where merging stops paying. These are judgements, and not tuned to any device.
const (
	siblingDistance = 16      // steps between two reductions; further apart, merging would hold memory for long
	mostReductions  = 4       // of a merged nest
	mostStores      = 24      // whose values wait in registers together
	smallNest       = 1 << 15 // elements, which take less time than a launch
)

// merger builds a list of steps, moving each nest up into an earlier one where it can.
type merger struct {
	*Plan
	bufferLimit        int
	steps              []Step
	lastWrite, lastUse map[any]int // 1 + the position in steps
	openSmall          map[int]int // by size, the position of the last small nest
}

func (p *Plan) mergeSiblings(bufferLimit int) {
	m := &merger{Plan: p, bufferLimit: bufferLimit, lastWrite: map[any]int{}, lastUse: map[any]int{}, openSmall: map[int]int{}}
	for _, step := range p.Run {
		at, merged := m.findHost(step.Nest)
		if merged != nil {
			m.steps[at].Nest = merged
		} else {
			at = len(m.steps)
			m.steps = append(m.steps, step)
			if size, isSmall := smallSize(step.Nest); isSmall {
				m.openSmall[size] = at
			}
		}
		m.noteUses(step, at)
	}
	p.Run = m.steps
}

func (m *merger) noteUses(step Step, at int) {
	for _, n := range Nests([]Step{step}) {
		for _, buffer := range n.Buffers() {
			m.lastUse[m.memoryOf(buffer)] = max(m.lastUse[m.memoryOf(buffer)], at+1)
		}
		for _, store := range n.Stores {
			m.lastWrite[m.memoryOf(store.Buffer)] = at + 1
		}
	}
}

// findHost returns the position of an earlier nest that can do n's work too, and the two as one, or nil.
func (m *merger) findHost(n *loop.Nest) (at int, merged *loop.Nest) {
	if !isPlain(n) {
		return 0, nil
	}
	// n may join the step that computes what it reads, but none that uses what it writes.
	lastSource, lastUser := -1, -1
	for _, read := range n.Reads() {
		lastSource = max(lastSource, m.lastWrite[m.memoryOf(read.Tensor)]-1)
	}
	for _, store := range n.Stores {
		lastUser = max(lastUser, m.lastUse[m.memoryOf(store.Buffer)]-1)
	}
	for at := len(m.steps) - 1; at >= max(lastSource, lastUser+1, len(m.steps)-siblingDistance); at-- {
		if merged := m.alongRows(m.steps[at].Nest, n); merged != nil {
			return at, merged
		}
	}
	size, isSmall := smallSize(n)
	if at, isOpen := m.openSmall[size]; isSmall && isOpen && at > max(lastSource, lastUser) {
		host := m.steps[at].Nest
		return at, m.joined(host, n.Rewrite(&loop.Rewriter{Bindings: sym.Bind(n.Axes, sym.Exprs(host.Axes))}))
	}
	return 0, nil
}

// isPlain reports whether n is element-wise work or rows, with no other reduction inside, and no mask that varies.
func isPlain(n *loop.Nest) bool {
	isOfRows := n != nil && n.Product == nil && n.Attention == nil && n.External == nil && n.Repetition == nil
	isMasked := func(s loop.Store) bool { return s.When != nil && len(s.When.Indices()) > 0 }
	return isOfRows && len(n.Serial) == 0 && !n.Contains(loop.Fold) && !slices.ContainsFunc(n.Stores, isMasked)
}

// smallSize returns the size of a small element-wise nest that stores whole buffers in order. A scatter does not.
func smallSize(n *loop.Nest) (size int, isSmall bool) {
	if !isPlain(n) || len(n.Axes) != 1 || len(n.Reductions) > 0 {
		return 0, false
	}
	size, isFixed := n.Axes[0].Size.Int()
	return size, isFixed && size <= smallNest && storesInOrder(n)
}

func storesInOrder(n *loop.Nest) bool {
	position := sym.Flatten(sym.Exprs(n.Axes), sym.Sizes(n.Axes))
	return !slices.ContainsFunc(n.Stores, func(s loop.Store) bool { return !s.Offset.Equal(position) })
}

// alongRows returns a nest of reductions with n's work added, or nil if that cannot be or would gain nothing.
func (m *merger) alongRows(host, n *loop.Nest) *loop.Nest {
	if host == nil || len(host.Reductions) == 0 || !sym.EqualAll(sym.Sizes(host.Axes), sym.Sizes(n.Axes)) {
		return nil
	}
	reduces := len(n.Reductions) > 0
	if reduces && !sym.EqualAll(sym.Sizes(host.Inner), sym.Sizes(n.Inner)) || !reduces && !storesInOrder(n) {
		return nil
	}
	storesAlongRow := func(s loop.Store) bool { return s.Offset.DependsOn(host.Inner...) }
	if !isPlain(host) || slices.ContainsFunc(host.Stores, storesAlongRow) || m.updatesInPlace(n) {
		return nil
	}
	if slices.ContainsFunc(n.Stores, func(s loop.Store) bool { return s.When != nil }) {
		return nil
	}
	results := map[sym.Key]*loop.Expr{}
	for _, r := range n.Reductions {
		results[r.Result.Key()] = loop.NewPlaceholder(r.Result.Type, host.Axes)
	}
	isSound, readsHost := true, false
	vars := slices.Concat(n.Axes, n.Inner)
	moved := n.Rewrite(&loop.Rewriter{
		Bindings: sym.Bind(vars, sym.Exprs(slices.Concat(host.Axes, host.Inner)[:len(vars)])),
		Leaf: func(e *loop.Expr, index []sym.Expr) *loop.Expr {
			if e.Kind == loop.Placeholder {
				return results[e.Key()]
			}
			i := slices.IndexFunc(host.Stores, func(s loop.Store) bool { return s.Buffer == e.Tensor })
			if i < 0 {
				return nil
			}
			readsHost = true
			isSound = isSound && host.Stores[i].Offset.Equal(index[0])
			return host.Stores[i].Value.Cast(e.Tensor.Type)
		},
	})
	if !isSound || !readsHost && !sharesRows(host, moved) {
		return nil
	}
	return m.joined(host, moved)
}

// updatesInPlace reports whether n reads memory that it writes, which only element-wise schedules allow for.
func (m *merger) updatesInPlace(n *loop.Nest) bool {
	return slices.ContainsFunc(n.Reads(), func(read *loop.Expr) bool {
		return slices.ContainsFunc(n.Stores, func(s loop.Store) bool { return m.memoryOf(s.Buffer) == m.memoryOf(read.Tensor) })
	})
}

// sharesRows reports whether two nests over the same indices read some row alike, or only a little between them.
func sharesRows(a, b *loop.Nest) bool {
	if len(b.Reductions) > 0 && sym.AtMost(sym.Count(a.Axes).Mul(sym.Count(a.Inner)), sym.Const(smallNest)) {
		return true
	}
	ofA := a.Reads()
	return slices.ContainsFunc(b.Reads(), func(read *loop.Expr) bool {
		isSame := func(other *loop.Expr) bool { return other.Key() == read.Key() }
		return read.DependsOn(a.Inner...) && read.DependsOn(a.Axes...) && slices.ContainsFunc(ofA, isSame)
	})
}

// joined returns host with the work of n, which has the same indices, or nil if that is too much for one kernel.
func (m *merger) joined(host, n *loop.Nest) *loop.Nest {
	both := *host
	both.Reductions = slices.Concat(host.Reductions, n.Reductions)
	both.Stores = slices.Concat(n.Stores, host.Stores) // Schedules take the first for the largest.
	const sizesAndStatus = 2
	buffers := len(both.Buffers()) + len(both.Reductions)*schedule.ReductionScratch + sizesAndStatus
	if len(both.Reductions) > mostReductions || len(both.Stores) > mostStores || m.bufferLimit > 0 && buffers > m.bufferLimit {
		return nil
	}
	return &both
}
