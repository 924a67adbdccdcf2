package network

import (
	"math"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

// This file has the loops that draw a token. They sort nothing: top-k and top-p each keep the tokens within some gap
// below the largest logit, and a radix select finds that gap. As in transformers' top-k, tokens that tie are all kept.

// drawTable has a row of words for each Draw: its settings, two random words, and then pairs for the tokens seen.
type drawTable struct{ *loop.Tensor }

const (
	temperatureAt = iota
	topKAt        // infinite if there is none, as is the next
	topPAt
	minPAt
	repetitionAt
	presenceAt
	frequencyAt
	randomAt
	seenAt = randomAt + 2
)

func (t drawTable) word(row sym.Expr, at int) *loop.Expr { return t.At(row, sym.Const(at)) }

func (t drawTable) setting(row sym.Expr, at int) *loop.Expr {
	return t.word(row, at).Bitcast(tensor.Float32)
}

// The bits that a round of the radix select finds. A GPU pays for each round, and a processor for each digit that it tries.
const gpuDigitBits, cpuDigitBits = 4, 1

// samplingStages is what a sampling program does.
type samplingStages struct {
	vocabulary, digitBits int
	penalties, topK, topP bool
}

// perToken is a value for each place in the squares.
type perToken = func(row, line, column sym.Expr) *loop.Expr

// sample applies the stages in transformers' order, and draws by the Gumbel-max trick.
func (stages samplingStages) sample(c *lower.Context, logits *loop.Tensor, draws drawTable) *loop.Tensor {
	if stages.penalties {
		logits = penalised(logits, draws)
	}
	s := newSquares(c, logits)
	peak := s.reduce(ir.Max, s.at)
	gap := s.stored(func(row, line, column sym.Expr) *loop.Expr { return peak(row).Sub(s.at(row, line, column)).Abs() })
	// A token's weight is its probability as a share of the likeliest one's.
	weight := s.stored(func(row, line, column sym.Expr) *loop.Expr {
		below := gap(row, line, column)
		share := loop.Call(maths.Exp, below.Neg().Div(draws.setting(row, temperatureAt)))
		return loop.Select(below.Eq(below.Like(0)), below.Like(1), share)
	})
	isKept := func(_, _, _ sym.Expr) *loop.Expr { return loop.Truth(true) }
	if stages.topK {
		one := func(_, _, _ sym.Expr) *loop.Expr { return loop.Float(tensor.Float32, 1) }
		isKept = stages.nearest(s, gap, one, func(row sym.Expr) *loop.Expr { return draws.setting(row, topKAt) })
	}
	if stages.topP {
		inTopK := isKept
		kept := func(row, line, column sym.Expr) *loop.Expr {
			w := weight(row, line, column)
			return loop.Select(inTopK(row, line, column), w, w.Like(0))
		}
		total := s.reduce(ir.Add, kept)
		inTopP := stages.nearest(s, gap, kept, func(row sym.Expr) *loop.Expr { return total(row).Mul(draws.setting(row, topPAt)) })
		isKept = func(row, line, column sym.Expr) *loop.Expr {
			return inTopK(row, line, column).And(inTopP(row, line, column))
		}
	}
	s.at = s.stored(func(row, line, column sym.Expr) *loop.Expr {
		noise := draws.gumbel(row, line.Mul(s.side).Add(column))
		score := noise.Mul(draws.setting(row, temperatureAt)).Sub(gap(row, line, column))
		isLikely := weight(row, line, column).Ge(draws.setting(row, minPAt))
		return loop.Select(isKept(row, line, column).And(isLikely), score, loop.Lowest(score.Type))
	})
	s.orLast = s.at
	return firstLargest(s)
}

// nearest returns whether a token is among the fewest, by their gaps, whose amounts reach a goal.
// Gaps are never negative, so their bits are in their order.
func (stages samplingStages) nearest(s squares, gap, amount perToken, goal func(row sym.Expr) *loop.Expr) perToken {
	var zero sym.Expr
	key := func(row, line, column sym.Expr) *loop.Expr { return gap(row, line, column).Bitcast(tensor.Uint32) }
	digits := sym.Const(1<<stages.digitBits - 1) // but for 0
	// limit is the largest key, of those with the digits so far, before which the goal is not reached.
	limit := loop.Map(tensor.Uint32, []sym.Expr{s.rows}, func([]sym.Expr) *loop.Expr { return loop.Int(tensor.Uint32, 0) })
	for place := tensor.Uint32.Bits() - stages.digitBits; place >= 0; place -= stages.digitBits {
		unit := math.Ldexp(1, place)
		lines := loop.ReduceAxes(ir.Add, []sym.Expr{s.rows, s.side, digits, s.side}, []int{3}, func(i []sym.Expr) *loop.Expr {
			tried := limit.At(i[0]).Add(loop.Number(tensor.Uint32, i[2].AddInt(1)).Times(unit))
			x := amount(i[0], i[1], i[3])
			return loop.Select(key(i[0], i[1], i[3]).Lt(tried), x, x.Like(0))
		})
		lines = loop.Stored(lines, loop.RowMajor(lines.Rank()))
		totals := loop.ReduceAxes(ir.Add, lines.Shape, []int{1}, func(i []sym.Expr) *loop.Expr { return lines.At(i...) })
		limit = loop.Stored(loop.Map(tensor.Uint32, limit.Shape, func(i []sym.Expr) *loop.Expr {
			digit := loop.Sum([]sym.Expr{digits}, func(d []sym.Expr) *loop.Expr {
				return totals.At(i[0], zero, d[0], zero).Lt(goal(i[0])).Convert(tensor.Uint32)
			})
			return limit.At(i[0]).Add(digit.Times(unit))
		}), []int{0})
	}
	return func(row, line, column sym.Expr) *loop.Expr { return key(row, line, column).Le(limit.At(row)) }
}

// penalised returns the logits with those of the tokens seen lessened.
func penalised(logits *loop.Tensor, draws drawTable) *loop.Tensor {
	const farthest = math.MaxFloat32 / 2 // so that every gap is finite
	vocabulary := logits.Shape[1]
	each := []sym.Expr{logits.Shape[0], draws.Shape[1].AddInt(-seenAt).DivInt(2)}
	return loop.Updated(logits, each, nil, func(_ *loop.Tensor, i, _ []sym.Expr) []loop.Write {
		row, pair := i[0], i[1].MulInt(2).AddInt(seenAt)
		id := draws.At(row, pair)
		count := draws.At(row, pair.AddInt(1)).Convert(tensor.Float32)
		index := []sym.Expr{row, loop.ClampedIndex(id, vocabulary)}
		logit := logits.At(index...)
		repetition := draws.setting(row, repetitionAt)
		logit = loop.Select(logit.Gt(logit.Like(0)), logit.Div(repetition), logit.Mul(repetition))
		bounded := func(x *loop.Expr) *loop.Expr { return x.Min(x.Like(farthest)).Max(x.Like(-farthest)) }
		penalty := draws.setting(row, presenceAt).Add(count.Mul(draws.setting(row, frequencyAt)))
		logit = bounded(logit).Sub(loop.Select(count.Gt(count.Like(0)), penalty, penalty.Like(0)))
		return []loop.Write{{Index: index, Value: bounded(logit), When: id.Lt(loop.Number(id.Type, vocabulary))}}
	})
}

// gumbel returns a token's noise, from a hash of its id and the row's random words.
func (t drawTable) gumbel(row, id sym.Expr) *loop.Expr {
	bits := mixed(loop.Number(tensor.Uint32, id).Add(t.word(row, randomAt)))
	bits = mixed(bits.Add(t.word(row, randomAt+1)))
	// Rare tokens win with the numbers nearest to 0, where floats are finest.
	uniform := bits.Convert(tensor.Float32).Plus(0.5).Times(0x1p-32)
	uniform = uniform.Min(uniform.Like(1 - 0x1p-24))
	exponential := loop.Call(maths.Log1p, uniform.Neg()).Neg()
	return loop.Call(maths.Log, exponential).Neg()
}

// mixed is MurmurHash3's finaliser.
func mixed(x *loop.Expr) *loop.Expr {
	folded := func(x *loop.Expr, bits float64) *loop.Expr {
		return loop.Apply(ir.Xor, x, loop.Apply(ir.Shr, x, x.Like(bits)))
	}
	x = folded(x, 16).Times(0x85EBCA6B)
	x = folded(x, 13).Times(0xC2B2AE35)
	return folded(x, 16)
}
