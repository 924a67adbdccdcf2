package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// An implicit GEMM loads each pixel once for every tap, and with few output channels those loads take far
// longer than the products. kn2row (Vasudevan, Anderson and Gregg, 2017) moves the taps along one axis from the
// depth to the columns. The product is then as many times wider and shallower. It gives each tap's sums for
// each position of the image, and a second kernel shifts and adds them.

// kn2row is a convolution in that form.
type kn2row struct {
	filter  *loop.Nest // copies the weights, with the tap as part of the column
	product *gemm
	add     *loop.Nest
	sums    sym.Expr // how many the product stores
}

// shift says that an operand depends on a row and a tap only through position = row + dilation*tap - skipped.
type shift struct {
	row, tap, position *sym.Var
	dilation, skipped  int
	value              *loop.Expr // the operand, over position
}

// outerShift returns the shift of a convolution's image along its outermost taps, if their stride is 1.
func (j job) outerShift(p *loop.Product) (s shift, ok bool) {
	element, _, plain := p.A.Read()
	if !plain || len(p.Depth) < 2 {
		return s, false
	}
	s.tap = p.Depth[0]
	tapStep, _, _ := element.Index[0].Linear(s.tap)
	for _, s.row = range p.Rows {
		rowStep, _, linear := element.Index[0].Linear(s.row)
		if !linear || rowStep.Is(0) {
			continue
		}
		quotient, exact := tapStep.DivExactly(rowStep)
		dilation, fixed := quotient.Int()
		// With fewer rows than the dilation, some positions would lie under no window.
		if !exact || !fixed || dilation < 1 || j.guards.AtMost(s.row.Size, dilation-1) {
			continue
		}
		s.dilation = dilation
		s.position = sym.NewIndex("position", s.row.Size.Add(s.tap.Size.AddInt(-1).MulInt(dilation)))
		s.value = p.A.Substitute(sym.Bindings{s.row: s.position.Expr(), s.tap: {}})
		if s.value.Substitute(sym.Bindings{s.position: s.positionOf(s.tap.Expr())}).Key() == p.A.Key() {
			return s.withoutPadding(), true
		}
	}
	return s, false
}

func (s shift) positionOf(tap sym.Expr) sym.Expr {
	return s.row.Expr().Add(tap.MulInt(s.dilation)).AddInt(-s.skipped)
}

// withoutPadding leaves out the positions at either end where the operand is zero: half of all, for a small image under a large window.
func (s shift) withoutPadding() shift {
	size := s.position.Size
	isPadding := func(position sym.Expr) bool {
		value := s.value.Substitute(sym.Bindings{s.position: position})
		return value.Kind == loop.Literal && value.Bits == 0
	}
	least, _ := size.Range()
	trailing := 0
	for s.skipped < least-1 && isPadding(sym.Const(s.skipped)) {
		s.skipped++
	}
	for s.skipped+trailing < least-1 && isPadding(size.AddInt(-1-trailing)) {
		trailing++
	}
	inner := sym.NewIndex("position", size.AddInt(-s.skipped-trailing))
	s.value = s.value.Substitute(sym.Bindings{s.position: inner.Expr().AddInt(s.skipped)})
	s.position = inner
	return s
}

// asKn2row returns a product as kn2row, or nil if it is no convolution of floats with few outputs.
func (j job) asKn2row(n *loop.Nest) *kn2row {
	const (
		maxOutputs = 128     // of a group, which fill a tile as they are
		maxSums    = 1 << 27 // which take 512 MiB
		scratch    = 2       // the filter and the sums
	)
	p := n.Product
	outputs, fixed := sym.Count(p.Columns).Int()
	if !fixed || outputs > maxOutputs || p.B.Kind != loop.Element || !p.Result.Type.IsFloat() || !j.canBind(n, scratch) {
		return nil
	}
	s, ok := j.outerShift(p)
	if !ok {
		return nil
	}
	taps, fixed := s.tap.Size.Int()
	if !fixed {
		return nil
	}
	wide := *p
	wide.Rows = slices.Clone(p.Rows)
	wide.Rows[slices.Index(p.Rows, s.row)] = s.position
	wide.Columns = []*sym.Var{sym.NewIndex("column", sym.Const(roundUp(taps*outputs, chunkLanes)))}
	wide.Depth = p.Depth[1:]
	// The sums lie as the output does, so that both kernels coalesce their accesses.
	axes := slices.Concat(wide.Rows, wide.Batch, wide.Columns)
	if isContiguous(n.Stores[0].Offset, p.Rows...) {
		axes = slices.Concat(wide.Batch, wide.Columns, wide.Rows)
	}
	if !j.guards.AtMost(sym.Count(axes), maxSums) {
		return nil
	}
	filter := widenedFilter(p, &wide)
	wide.A = s.value
	wide.B = storedElement(filter.Stores[0])
	wide.Result = loop.NewPlaceholder(p.Result.Type, axes)
	sums := scratchStore("sums of taps", axes, wide.Result)

	output := sym.Flatten(sym.Exprs(p.Columns), sym.Sizes(p.Columns))
	total := loop.Sum(sym.Consts(taps), func(tap []sym.Expr) *loop.Expr {
		column := tap[0].MulInt(outputs).Add(output)
		position := s.positionOf(tap[0])
		sum := storedElement(sums).Substitute(sym.Bindings{s.position: position, wide.Columns[0]: column})
		return masked(loop.Inside([]sym.Expr{position}, []sym.Expr{s.position.Size}), sum)
	})
	filter.Name, filter.Step = n.Name, n.Step
	return &kn2row{
		filter:  filter,
		product: j.newGemm(&loop.Nest{Name: n.Name, Step: n.Step, Product: &wide, Stores: []loop.Store{sums}}).orInParts(),
		add:     n.StoresWith(inOutputOrder(n), p.Result, total),
		sums:    sym.Count(axes),
	}
}

// widenedFilter returns the nest that copies p's weights for wide, whose columns are p's first taps and columns.
func widenedFilter(p, wide *loop.Product) *loop.Nest {
	vars := slices.Concat(p.Depth[:1], p.Columns)
	column := wide.Columns[0].Expr()
	weight := p.B.Substitute(sym.Bind(vars, sym.Unflatten(column, sym.Sizes(vars))))
	axes := slices.Concat(wide.Batch, wide.Columns, wide.Depth)
	store := scratchStore("filter", axes, masked(loop.Below(column, sym.Count(vars)), weight))
	store.Buffer = loop.NewBuffer("filter", p.B.Tensor.Type, sym.Count(axes))
	return &loop.Nest{Axes: axes, Stores: []loop.Store{store}}
}

// cycles estimates the time of all three kernels.
func (k *kn2row) cycles() float64 {
	p := k.product
	moving := float64(p.guards.Class(k.sums)) / partialSumRate / float64(p.caps.Multiprocessors)
	return p.cycles(p.cheapest()) + moving + 2*launchCycles
}

func (k *kn2row) launches() []*emit.Launch {
	p := k.product
	return slices.Concat(p.schedule(k.filter), p.launches(p.cheapest()), []*emit.Launch{p.elementWise(k.add)})
}
