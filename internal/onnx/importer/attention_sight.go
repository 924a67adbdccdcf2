package importer

import (
	"math"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
)

// The inputs of the standard Attention that place its queries among its keys.
const (
	attentionPastKeys = 4
	attentionLengths  = 6 // nonpad_kv_seqlen
)

// sight says which keys the queries of a standard Attention see, its mask aside.
type sight struct {
	isSeen *value // broadcasts to the scores; nil if they see all
	// If past is not nil, isSeen lies within what hideOutsideWindow leaves, or hideFuture
	// if window is 0. A fused attention does not visit the other keys.
	past    *value
	window  int
	isExact bool // whether isSeen is just that
}

// sightAfter reads the node's lengths, causality and window. pastLength is that of its past keys.
func (s *scoring) sightAfter(pastLength sym.Expr) sight {
	left := s.windowSide("left_window_size")
	right := s.windowSide("right_window_size")
	if s.flag("is_causal") {
		right = 0
	}
	var v sight
	require := func(condition *value) {
		if v.isSeen != nil {
			condition = s.apply(op.LogicalAnd{}, v.isSeen, condition)
		}
		v.isSeen = condition
	}
	offset := numbers(nil, pastLength)
	lengths := s.optional(attentionLengths)
	if lengths != nil {
		require(s.apply(op.LogicalLessThan{}, s.keyPositions(), s.along(lengths, 0, 5)))
		if s.optional(attentionPastKeys) == nil { // The queries are each item's last tokens, so this may be negative.
			offset = s.sub(lengths, numbers(nil, s.scores.Shape[3]))
		}
	}
	if left >= 0 {
		require(s.apply(op.LogicalLessThanOrEqual{}, s.distances(offset), scalar(sizeType, float64(left))))
	}
	if right >= 0 {
		require(s.apply(op.LogicalGreaterThanOrEqual{}, s.distances(offset), scalar(sizeType, float64(-right))))
	}
	switch {
	case right != 0:
	case lengths != nil:
		v.past = s.apply(op.Max{}, offset, scalar(sizeType, 0))
	default:
		v.past = offset
		v.window = left + 1
		v.isExact = true
	}
	return v
}

// windowSide returns how many keys a window holds on one side of its query, or -1 for all of them.
func (c *call) windowSide(attribute string) int {
	size := c.int(attribute, -1)
	c.check(size >= -1, "attribute %s is %d; it must be at least -1", attribute, size)
	if size >= sym.MaxSize {
		return -1
	}
	return size
}

func (v sight) hide(s *scoring) {
	if v.isSeen != nil && !v.isExact {
		s.keep(v.isSeen)
	}
	switch {
	case v.window > 0:
		s.hideOutsideWindow(v.past, v.window)
	case v.past != nil:
		s.hideFuture(v.past)
	}
}

// blindRows returns which queries have all their keys hidden, by v or by an added mask, or nil if none can.
func (v sight) blindRows(s *scoring, mask *value) *value {
	seesFirstKey := v.isSeen == nil || v.isExact && v.window == 0
	if mask == nil && seesFirstKey {
		return nil
	}
	t := s.scores.Elem
	bias := scalar(t, 0)
	if mask != nil {
		bias = s.grouped(mask)
	}
	if v.isSeen != nil {
		bias = s.apply(op.If{}, v.isSeen, bias, scalar(t, math.Inf(-1)))
	}
	return s.apply(op.IsInfinity{InfinityMode: op.NegativeInfinity}, s.reduce(op.ReduceMax, bias, 4))
}
