package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

// Prepare lays operands out for tensor cores. Constant weights become contiguous along
// the depth. A depth that cannot be copied in aligned chunks, such as the three
// channels of an image, is padded in both operands.
func (s scheduler) Prepare(p *loop.Product) {
	readPointwiseInPlace(p)
	s.prepareBytes(p)
	if s.packWeights(p) {
		return
	}
	const fewResults = 1 << 12 // which do not repay padded copies
	inParts := s.mayUseParts(p)
	if !hasTensorCores(s.caps, p.Operand) && !inParts || len(p.Rows) == 0 || len(p.Columns) == 0 {
		return
	}
	if s.staysInPlace(p) {
		return
	}
	depth := last(p.Depth)
	size, fixed := depth.Size.Int()
	if !fixed {
		return
	}
	padded := roundUp(size, chunkOf(p.Operand))
	if size <= chunkLanes/2 {
		padded = chunkLanes / 2
	}
	if padded == size {
		b := padAlong(p.B, depth, depth)
		if b != nil && !inParts && p.B.IsConstant() && !isStoredAlong(p.B, depth) {
			p.B = b
		}
		return
	}
	if len(p.Depth) > 1 && isStoredAcross(p.A, p.Rows) && isStoredAcross(p.B, p.Columns) {
		return // as for the gradient of a filter, whose depth is the pixels
	}
	if sym.AtMost(sym.Count(p.Rows).Mul(sym.Count(p.Columns)), sym.Const(fewResults)) {
		return
	}
	longer := sym.NewIndex(depth.Name, sym.Const(padded))
	a := padAlong(p.A, depth, longer)
	b := padAlong(p.B, depth, longer)
	if a != nil && b != nil {
		p.A, p.B = a, b
		p.Depth = append(slices.Clone(p.Depth[:len(p.Depth)-1]), longer)
	}
}

// mayUseParts reports whether a product is of float32, and large enough that parts would repay a padded copy.
func (s scheduler) mayUseParts(p *loop.Product) bool {
	const fewColumns = 16
	isDeep := sym.AtMost(sym.Const(minPartDepth), sym.Count(p.Depth))
	isNarrow := sym.AtMost(sym.Count(p.Columns), sym.Const(fewColumns))
	return p.Operand == tensor.Float32 && isDeep && !isNarrow && job{caps: s.caps}.gainsFromParts(partCount(p.AllowTF32))
}

// readPointwiseInPlace has a 1x1 convolution read an input with its channels first where it lies, as
// a transposed matrix, and not from a copy. Each channel must start at a whole vector.
func readPointwiseInPlace(p *loop.Product) {
	const minLanes = 4
	if p.A.Kind != loop.Element || len(p.Depth) != 1 || len(p.Rows) == 0 {
		return
	}
	input := schedule.CopiedInput(p.A.Tensor)
	if input == nil {
		return
	}
	offset := sym.Dot(p.A.Index, input.Strides)
	step, _, linear := offset.Linear(p.Depth[0])
	isAligned := linear && step.ModInt(minLanes).Is(0)
	if isContiguous(offset, p.Rows...) && (isAligned || !isHalf(p.Operand)) {
		p.A = input.At(p.A.Index...)
	}
}

func isStoredAlong(e *loop.Expr, index *sym.Var) bool {
	element, _, _ := e.Read()
	strides := element.Tensor.Strides
	return strides != nil && isContiguous(sym.Dot(element.Index, strides), index)
}

// isStoredAcross reports whether an operand is contiguous along its outer indices, so that it is copied along those.
func isStoredAcross(e *loop.Expr, outer []*sym.Var) bool {
	element, _, isRead := e.Read()
	if !isRead {
		return false
	}
	strides := element.Tensor.Strides
	if strides == nil {
		strides = sym.Strides(element.Tensor.Shape)
	}
	return isContiguous(sym.Dot(element.Index, strides), outer...)
}

// axisOfRuns returns the only axis of an element that index moves along, or -1. That axis must consist of
// runs that index walks from end to end, as the channels of a convolution's groups are. It also says which run is read.
func axisOfRuns(element *loop.Expr, index *sym.Var) (axis int, run sym.Expr) {
	movesWithIndex := func(i sym.Expr) bool { return i.DependsOn(index) }
	axis = slices.IndexFunc(element.Index, movesWithIndex)
	if axis < 0 || slices.ContainsFunc(element.Index[axis+1:], movesWithIndex) {
		return -1, run
	}
	run, startsRun := element.Index[axis].Sub(index.Expr()).DivExactly(index.Size)
	runs, isWhole := element.Tensor.Shape[axis].DivExactly(index.Size)
	if !startsRun || !isWhole || movesWithIndex(run) || !runs.Is(1) && !run.HasIndex() {
		return -1, run
	}
	return axis, run
}

// padAlong returns e over longer in place of index, read from a copy that is padded with zeros
// and contiguous along it. It returns nil unless e is an element with an axisOfRuns.
func padAlong(e *loop.Expr, index, longer *sym.Var) *loop.Expr {
	element, mask, plain := e.Read()
	if !plain || !element.Tensor.Type.IsFloat() || mask != nil && mask.DependsOn(index) {
		return nil
	}
	axis, run := axisOfRuns(element, index)
	if axis < 0 {
		return nil
	}
	x := element.Tensor
	source := x.At
	if def, ok := x.Def.(*loop.Mapping); ok && def.Body.Kind == loop.Element {
		// x is itself a copy or a conversion, which need not be made.
		source = func(i ...sym.Expr) *loop.Expr { return def.Body.Substitute(sym.Bind(def.Axes, i)) }
	}
	runs := x.Shape[axis].Div(index.Size)
	copied := loop.Map(x.Type, loop.Replace(x.Shape, axis, runs.Mul(longer.Size)), func(i []sym.Expr) *loop.Expr {
		inRun := i[axis].Mod(longer.Size)
		position := i[axis].Div(longer.Size).Mul(index.Size).Add(inRun)
		return loop.If(loop.Below(inRun, index.Size), source(loop.Replace(i, axis, position)...), element.Like(0))
	})
	order := append(slices.Delete(loop.RowMajor(x.Rank()), axis, axis+1), axis)
	position := run.Mul(longer.Size).Add(longer.Expr())
	read := loop.Stored(loop.Copy(copied), order).At(loop.Replace(element.Index, axis, position)...)
	if mask != nil {
		return loop.If(mask, read, read.Like(0))
	}
	return read
}
