package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/layout"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// Fusion joins work that suits different kernels: a microkernel has its vectors along the channels, whatever
// the layout of the result, or the rows of a normalisation that follows. The functions here cut such a nest in two.

// splitProduct returns two nests for a product that stores along its rows, as into an image with the channels
// first. One stores the sums as the microkernel has them, and a transposition does the epilogue.
func splitProduct(n *loop.Nest, lanes int) []*loop.Nest {
	p := n.Product
	if p.Attr == nil || len(p.Rows) == 0 || len(p.Columns) == 0 || !n.Stores[0].Offset.MovesByOne(last(p.Rows)) {
		return nil
	}
	store, stored := temporary(p.Result, n.Points())
	epilogue := layout.ArrangeLoops(n.StoresWith(n.Points(), p.Result, stored))
	if _, ok := transpositionOf(epilogue, lanes); !ok {
		return nil
	}
	product := *n
	product.Stores = []loop.Store{store}
	return []*loop.Nest{&product, epilogue}
}

// splitWindow returns two nests for one that holds a sliding window, but whose own
// last axis is not the window's channels, or which reduces along rows too.
func splitWindow(n *loop.Nest, lanes int) []*loop.Nest {
	fold := soleFold(n)
	if fold == nil || len(n.Serial) > 0 {
		return nil
	}
	axes := slices.DeleteFunc(slices.Concat(n.Axes, n.Inner), func(v *sym.Var) bool { return !fold.DependsOn(v) })
	channel := slices.IndexFunc(axes, func(v *sym.Var) bool { return slidesAlong(fold, v, axes) })
	// Several axes may slide, as in Col2Im. If the last does, another split would only turn them round for ever.
	if channel < 0 || len(n.Inner) == 0 && slidesAlong(fold, last(n.Axes), axes) {
		return nil
	}
	axes = slices.Concat(axes[:channel], axes[channel+1:], axes[channel:channel+1])
	store, stored := temporary(fold, axes)
	window := &loop.Nest{Name: n.Name, Step: n.Step, Axes: axes, Stores: []loop.Store{store}}
	if windowOf(window, lanes) == nil {
		return nil
	}
	return []*loop.Nest{window, layout.ArrangeLoops(n.Rewrite(loop.Replacing(fold, stored)))}
}

// slidesAlong reports whether a fold reads an image, an element that moves with all of axes, consecutively along v.
func slidesAlong(fold *loop.Expr, v *sym.Var, axes []*sym.Var) bool {
	return anyPart(fold, func(e *loop.Expr) bool {
		isImage := e.Kind == loop.Element && !slices.ContainsFunc(axes, func(axis *sym.Var) bool { return !e.DependsOn(axis) })
		return isImage && e.Index[0].MovesByOne(v)
	})
}

// rowsAsFold returns a nest whose rows are large windows with each window as one expression, or else nil.
func rowsAsFold(n *loop.Nest) *loop.Nest {
	_, along := emit.SplitStores(n)
	if len(n.Reductions) != 1 || len(along) > 0 || n.Contains(loop.Fold) {
		return nil
	}
	reduction := n.Reductions[0]
	taps, known := sym.Ints(sym.Sizes(n.Inner))
	if !known || len(taps) < 2 || slices.Max(taps) > widestWindow {
		return nil
	}
	if vectorisesAlongRows(n) && !reduction.Body.Contains(loop.Branch) { // With no padding, it may be any reduction.
		return nil
	}
	return n.StoresWith(n.Axes, reduction.Result, reduction.Fold(n.Inner))
}

// foldAsRows is the converse of rowsAsFold. If a nest's one fold reads a short run of neighbours at each point, it
// returns the nest with those runs as its rows, or else nil. Vectors across such runs would gather.
func foldAsRows(n *loop.Nest, lanes int) *loop.Nest {
	fold := soleFold(n)
	if fold == nil || len(fold.Vars) != 1 || len(n.Axes) == 0 || len(n.Inner) > 0 {
		return nil
	}
	term := fold.Vars[0]
	column := last(n.Axes)
	count, known := fold.Index[0].Int()
	if !known || count < lanes || !term.Size.Is(count) {
		return nil
	}
	readsRuns := anyPart(fold, func(e *loop.Expr) bool {
		if e.Kind != loop.Element || !e.Index[0].MovesByOne(term) {
			return false
		}
		step, _, isLinear := e.Index[0].Linear(column)
		return isLinear && sym.AtMost(term.Size, step)
	})
	if !readsRuns {
		return nil
	}
	result := loop.NewPlaceholder(fold.Type, n.Axes)
	rows := n.StoresWith(n.Axes, fold, result)
	rows.Inner = fold.Vars
	rows.Reductions = []loop.Reduction{{Op: fold.Op, Body: fold.Args[0], Result: result}}
	if !vectorisesAlongRows(rows) || !hasShortRows(rows, lanes) {
		return nil
	}
	return rows
}

// temporary returns the store of e to a new buffer, in the order of axes, and the element that reads it back.
func temporary(e *loop.Expr, axes []*sym.Var) (loop.Store, *loop.Expr) {
	buffer := loop.NewBuffer("sums", e.Type, sym.Count(axes))
	offset := sym.Flatten(sym.Exprs(axes), sym.Sizes(axes))
	return loop.Store{Buffer: buffer, Offset: offset, Value: e}, buffer.At(offset)
}
