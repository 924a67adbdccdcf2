package lower

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

// A transposed convolution is done by sub-pixel decomposition. Positions of the image with the same
// remainder of the stride, a phase, meet the same taps. Each phase is therefore a forward correlation with a
// smaller filter, and no work goes into the zeros between strides. Phases whose filters have one shape are
// channels of one correlation. No filter is padded to another's shape, as 0 times an infinity is NaN.

// maxPhaseGroups bounds the correlations of one operator. Past it, each element is summed by itself.
const maxPhaseGroups = 64

// phaseRun is some consecutive phases along one axis, whose filters have one shape. The m-th tap of
// phase first+i is firstTap + i + m*tapStep. At a position p it meets window p/stride - lag - m*windowStep.
type phaseRun struct {
	first, phases     int
	taps              sym.Expr
	firstTap, tapStep int
	lag, windowStep   int
}

// phaseRuns returns the phases of an axis that have taps. It fails if their number is unknown or too great.
func (s *sliding) phaseRuns(axis int, separate bool) (runs []phaseRun, ok bool) {
	stride, dilation := s.strides[axis], s.dilations[axis]
	common := gcd(stride, dilation)
	run := phaseRun{phases: 1, taps: s.taps[axis], tapStep: stride / common, windowStep: dilation / common}
	if run.tapStep == 1 {
		return []phaseRun{run}, true
	}
	taps, known := s.taps[axis].Int()
	for tap := 0; known && tap < min(taps, run.tapStep) && len(runs) <= maxPhaseGroups; tap += run.phases {
		run.firstTap = tap
		run.first = tap * dilation % stride
		run.lag = tap * dilation / stride
		run.taps = sym.Const(taps - tap).CeilDivInt(run.tapStep)
		if dilation == 1 && !separate {
			// The first taps%stride phases have one tap more than the rest.
			run.phases = stride - tap
			if tap < taps%stride {
				run.phases = taps%stride - tap
			}
		}
		runs = append(runs, run)
	}
	return runs, known
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// phaseGroups returns each combination of a run along every axis, or nil if there are too many.
// With separate, each run is one phase.
func (s *sliding) phaseGroups(separate bool) [][]phaseRun {
	groups := [][]phaseRun{nil}
	for axis := range s.taps {
		runs, ok := s.phaseRuns(axis, separate)
		if !ok || len(groups)*len(runs) > maxPhaseGroups {
			return nil
		}
		var longer [][]phaseRun
		for _, group := range groups {
			for _, run := range runs {
				longer = append(longer, append(slices.Clip(group), run))
			}
		}
		groups = longer
	}
	return groups
}

// spread is the adjoint of respond with respect to the image.
func (k correlation) spread(response, filter *loop.Tensor, t tensor.DType, finish epilogue) *loop.Tensor {
	shape := k.imageShape(response.Shape[0])
	var groups [][]phaseRun
	if k.out.Is(1) && !k.groups.Is(1) {
		groups = k.phaseGroups(true) // Each phase is then a plain depthwise correlation.
	}
	if groups == nil {
		groups = k.phaseGroups(false)
	}
	if groups == nil {
		return mapChannelsLast(t, shape, func(i []sym.Expr) *loop.Expr { return finish(k.spreadAt(response, filter, i), i) })
	}
	sums := make([]*loop.Tensor, len(groups))
	for n, group := range groups {
		sums[n] = k.correlatePhases(group, response, filter, loop.Widened(t))
	}
	return mapChannelsLast(t, shape, func(i []sym.Expr) *loop.Expr {
		sum := loop.Int(t, 0) // for a phase with no taps
		for n, group := range groups {
			inGroup, index := k.locate(group, i)
			sum = loop.If(inGroup, sums[n].At(index...), sum)
		}
		return finish(sum, i)
	})
}

// phaseChannels returns the sizes of the parts of a channel in a group's correlation: [group, phases..., channel].
func (k correlation) phaseChannels(group []phaseRun) []sym.Expr {
	sizes := []sym.Expr{k.groups}
	for _, run := range group {
		sizes = append(sizes, sym.Const(run.phases))
	}
	return append(sizes, k.in)
}

// firstStride returns the stride that the image starts in, along an axis.
func (s *sliding) firstStride(axis int) sym.Expr { return s.start[axis].DivInt(s.strides[axis]) }

// correlatePhases returns the image's elements in a group of phases, as [batch, phaseChannels, strides...].
func (k correlation) correlatePhases(group []phaseRun, response, filter *loop.Tensor, t tensor.DType) *loop.Tensor {
	channels := k.phaseChannels(group)
	forward := correlation{groups: k.groups, in: k.out, out: sym.Product(channels[1:]), operand: k.operand}
	forward.sliding = &sliding{image: k.windows, strides: slices.Repeat([]int{1}, len(group))}
	for axis, run := range group {
		reach := run.taps.AddInt(-1).MulInt(run.windowStep).AddInt(run.lag)
		strides := k.start[axis].Add(k.image[axis]).CeilDivInt(k.strides[axis])
		forward.taps = append(forward.taps, run.taps)
		forward.dilations = append(forward.dilations, run.windowStep)
		forward.start = append(forward.start, reach.Sub(k.firstStride(axis)))
		forward.windows = append(forward.windows, strides.Sub(k.firstStride(axis)))
	}
	shape := slices.Concat([]sym.Expr{sym.Product(channels), k.out}, forward.taps)
	weights := loop.View(filter, shape, func(i []sym.Expr) []sym.Expr {
		channel := sym.Unflatten(i[0], channels)
		source := []sym.Expr{channel[0].Mul(k.out).Add(i[1]), channel[len(group)+1]}
		for axis, run := range group {
			m := run.taps.AddInt(-1).Sub(i[2+axis])
			source = append(source, m.MulInt(run.tapStep).Add(channel[1+axis]).AddInt(run.firstTap))
		}
		return source
	})
	return forward.respond(response, weights, t, keepSum)
}

// locate returns whether an element of the image is in a group of phases, and its index in their correlation.
func (k correlation) locate(group []phaseRun, index []sym.Expr) (inGroup *loop.Expr, at []sym.Expr) {
	inGroup = loop.Truth(true)
	channel := []sym.Expr{index[1].Div(k.in)}
	strides := make([]sym.Expr, len(group))
	for axis, run := range group {
		position := index[2+axis].Add(k.start[axis])
		phase := position.ModInt(k.strides[axis]).AddInt(-run.first)
		inGroup = inGroup.And(loop.Inside([]sym.Expr{phase}, sym.Consts(run.phases)))
		if run.phases == 1 {
			phase = sym.Expr{}
		}
		channel = append(channel, phase)
		strides[axis] = position.DivInt(k.strides[axis]).Sub(k.firstStride(axis))
	}
	flat := sym.Flatten(append(channel, index[1].Mod(k.in)), k.phaseChannels(group))
	return inGroup, slices.Concat([]sym.Expr{index[0], flat}, strides)
}

// spreadAt returns one element of the image as a plain sum.
func (k correlation) spreadAt(response, filter *loop.Tensor, index []sym.Expr) *loop.Expr {
	return k.sumCovering(spatial(index), func(window, tap []sym.Expr) *loop.Expr {
		return loop.Sum([]sym.Expr{k.out}, func(out []sym.Expr) *loop.Expr {
			channel := index[1].Div(k.in).Mul(k.out).Add(out[0])
			weight := filter.At(slices.Concat([]sym.Expr{channel, index[1].Mod(k.in)}, tap)...)
			return response.At(slices.Concat([]sym.Expr{index[0], channel}, window)...).Mul(weight)
		})
	})
}
