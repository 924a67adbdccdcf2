package importer

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// A mixture of experts sends each token through k of its feed-forward networks. Only those are computed.
func init() {
	defineOne(microsoft+"MoE", func(c *call) *value {
		layer := func(slot int) expertLayer { return expertLayer{c.optional(slot), c.optional(slot + 1)} }
		return c.mixExperts(layer(2), layer(4), layer(6), nil)
	})
	defineOne(microsoft+"QMoE", func(c *call) *value {
		if c.choice("quant_type", "int", "fp4", "nvfp4", "fp8", "wfp4afp8") != "int" {
			c.refuse(ErrUnsupported, "attribute quant_type other than int")
		}
		c.without("weights_prepacked")
		return c.mixExperts(c.quantizedExperts(2, 11), c.quantizedExperts(5, 12), c.quantizedExperts(8, 13), c.optional(14))
	})
}

// expertLayer is one linear layer of every expert.
type expertLayer struct {
	weights *value // [experts, outputs, inputs]; nil if there is no such layer
	bias    *value // [experts, outputs], or nil
}

// quantizedExperts returns the layer whose weights, scales and bias start at a slot.
func (c *call) quantizedExperts(slot, zeroSlot int) expertLayer {
	if c.optional(slot) == nil {
		return expertLayer{}
	}
	bits := c.packedBits("expert_weight_bits")
	scales := c.ranked(slot+1, 2)
	// Older files declare the bytes as [experts, inputs, outputs/pack], but hold them in today's order.
	rowBytes := sym.Product(c.ranked(slot, 3).Shape[1:]).Div(scales.Shape[1])
	codes := c.unpack(c.in(slot), []sym.Expr{scales.Shape[0], scales.Shape[1], rowBytes}, bits, rowBytes.MulInt(8/bits))
	zeros := c.zeroPoints(c.optional(zeroSlot), bits, scales.Shape)
	if scales.rank() == 2 {
		scales = c.unsqueeze(scales, 2)
		zeros = c.unsqueeze(zeros, 2)
	}
	return expertLayer{c.applyAs(c.in(0).Elem, nil, op.Dequantize{}, codes, scales, zeros), c.optional(slot + 2)}
}

// mixExperts takes the tokens and the router's scores from inputs 0 and 1. Layer linear is the optional second
// factor of a gated activation. If shares is given, it weighs the chosen experts in place of the router.
func (c *call) mixExperts(up, down, linear expertLayer, shares *value) *value {
	c.without("use_sparse_mixer")
	c.check(up.weights != nil && down.weights != nil, "it lacks the weights of a layer")
	x := c.ranked(0, 2)
	tokens := c.flatten(x, x.rank()-1)
	chosen, shares := c.route(tokens.Shape[0], shares)

	tiles := c.tileRoutes(chosen, c.in(1).Shape[1])
	rows := c.gather(tokens, tiles.tokens, 0)
	hidden := c.throughExperts(up, rows, tiles.experts)
	var factor *value
	if linear.weights != nil {
		factor = c.throughExperts(linear, rows, tiles.experts)
	}
	results := c.throughExperts(down, c.activateExperts(hidden, factor), tiles.experts)

	results = c.cast(c.gather(c.flatten(results, 2), tiles.places, 0), tensor.Float32)
	mixed := c.reduce(op.ReduceSum, c.mul(results, c.unsqueeze(shares, 2)), 1)
	return c.reshape(c.cast(mixed, x.Elem), x.Shape...)
}

// route returns each token's k experts and their shares of its result.
func (c *call) route(tokens sym.Expr, given *value) (chosen, shares *value) {
	scores := c.cast(c.floating(1), tensor.Float32)
	c.check(scores.rank() == 2, "router_probs is %v; it must be a matrix", scores.Type)
	scores = c.reshape(scores, tokens, scores.Shape[1])
	k := c.int("k", 1)
	c.check(k > 0, "attribute k is %d; it must be positive", k)
	best := c.add(lower.TopK{Axis: 1, K: sym.Const(k)}, []node.Type{{}, {Elem: sizeType}}, scores)
	chosen = best[1]
	isNormalized := c.flag("normalize_routing_weights")
	// ONNX Runtime's QMoE takes the softmax of the chosen scores alone, whatever the attribute says.
	if given == nil && (isNormalized || c.node.Operator == "QMoE") {
		return chosen, c.apply(op.Softmax{}, best[0])
	}
	if given == nil {
		given = c.apply(op.Softmax{}, scores)
	}
	shares = c.apply(op.GatherElements{Axis: 1}, c.cast(given, tensor.Float32), chosen)
	if isNormalized {
		total := c.reduce(op.ReduceSum, shares, 1)
		zero := scalar(tensor.Float32, 0)
		shares = c.apply(op.If{}, c.apply(op.LogicalEquals{}, total, zero), zero, c.div(shares, total))
	}
	return chosen, shares
}

// routeTiles arranges the routes from tokens to experts for a grouped matrix product: in tiles
// of rows, each of which belongs to one expert.
type routeTiles struct {
	tokens  *value // [tiles, rows]: the token in each row
	experts *value // [tiles]
	places  *value // [tokens, k]: the row of each route, counted through all tiles
}

// A tile of tileRows rows unpacks its expert's weights once for all of them, but an expert's last tile
// is part empty. Tiles are used once the experts have tiledRoutes routes each, on average.
const (
	tileRows    = 16
	tiledRoutes = 4
)

func (c *call) tileRoutes(chosen *value, experts sym.Expr) routeTiles {
	routes := chosen.count()
	expertOf := c.flat(chosen)
	tokenOf := c.flat(c.fill(chosen.Shape, c.unsqueeze(c.positions(chosen.Shape[0]), 1)))
	if isTiled, decided := c.compare(experts.MulInt(tiledRoutes), routes); decided && !isTiled {
		return routeTiles{c.unsqueeze(tokenOf, 1), expertOf, c.reshape(c.positions(routes), chosen.Shape...)}
	}

	// This is a counting sort, in which each expert's routes start on a new tile.
	rows := scalar(sizeType, tileRows)
	exclusiveSum := op.CumulativeSummation{HasExclusiveSum: true}
	isRouted := c.cast(c.apply(op.LogicalEquals{}, c.unsqueeze(expertOf, 1), c.positions(experts)), tensor.Int32)
	counts := c.cast(c.flat(c.reduce(op.ReduceSum, isRouted, 0)), sizeType)
	firstTiles := c.apply(exclusiveSum, c.div(c.plus(counts, scalar(sizeType, tileRows-1)), rows))
	ranks := c.apply(op.GatherElements{Axis: 1}, c.apply(exclusiveSum, isRouted), c.unsqueeze(expertOf, 1))
	places := c.plus(c.mul(c.gather(firstTiles, expertOf, 0), rows), c.cast(c.flat(ranks), sizeType))

	tiles := routes.Add(experts.MulInt(tileRows - 1)).DivInt(tileRows)
	scatter := func(length sym.Expr, at, values *value) *value {
		return c.apply(op.ScatterElements{}, c.fill([]sym.Expr{length}, scalar(sizeType, 0)), at, values)
	}
	return routeTiles{
		tokens:  c.reshape(scatter(tiles.MulInt(tileRows), places, tokenOf), tiles, sym.Const(tileRows)),
		experts: scatter(tiles, c.div(places, rows), expertOf),
		places:  c.reshape(places, chosen.Shape...),
	}
}

// throughExperts applies to each tile of rows the layer of that tile's expert.
func (c *call) throughExperts(layer expertLayer, rows, experts *value) *value {
	weights := layer.weights
	c.check(weights.rank() == 3 && weights.Elem == rows.Elem, "%q is %v, which does not fit the input", weights.name, weights.Type)
	c.agree(weights.Shape[0], c.in(1).Shape[1], "%q must have a matrix for each of the router's experts", weights.name)
	weights = c.reshape(weights, weights.Shape[0], sym.Product(weights.Shape[1:]).Div(rows.Shape[2]), rows.Shape[2])
	y := c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		rows, weights := loop.Strided(in[0]), in[1]
		experts := loop.Stored(in[2], []int{0})
		shape := loop.Replace(rows.Shape, 2, weights.Shape[1])
		sums := loop.Contract(rows.Type, shape, rows.Shape[2:], func(i, k []sym.Expr) (*loop.Expr, *loop.Expr) {
			expert := loop.AsIndex(experts.At(i[0]), weights.Shape[0])
			return rows.At(i[0], i[1], k[0]), weights.At(expert, i[2], k[0])
		})
		return loop.Map(rows.Type, shape, func(i []sym.Expr) *loop.Expr { return sums.At(i...) })
	}, rows, weights, c.cast(experts, tensor.Int32))
	if layer.bias == nil {
		return y
	}
	return c.plus(y, c.unsqueeze(c.gather(c.reshape(layer.bias, weights.Shape[:2]...), experts, 0), 1))
}

// activateExperts applies the activation between an expert's layers. factor may be nil.
func (c *call) activateExperts(x, factor *value) *value {
	switch c.choice("activation_type", "relu", "gelu", "silu", "swiglu", "identity") {
	case "relu":
		x = c.apply(op.Relu{}, x)
	case "gelu":
		x = c.gelu(x, true)
	case "silu":
		x = c.silu(x)
	case "swiglu":
		return c.clampedSwiGLU(x, factor)
	}
	if factor == nil {
		return x
	}
	return c.mul(x, factor)
}

func (c *call) clampedSwiGLU(gate, linear *value) *value {
	const concatenated = 2
	switch {
	case linear != nil:
	case c.int("swiglu_fusion", 0) == concatenated:
		gate, linear = c.halves(gate)
	default:
		pairs := c.reshape(gate, slices.Concat(gate.Shape[:2], []sym.Expr{gate.Shape[2].DivInt(2), sym.Const(2)})...)
		gate = c.pick(pairs, 3, sym.Const(0))
		linear = c.pick(pairs, 3, sym.Const(1))
	}
	limit := c.float("swiglu_limit", float32(math.Inf(1)))
	gate = c.apply(op.Min{}, gate, scalar(gate.Elem, limit))
	gate = c.apply(lower.Literally(op.Swish{SigmoidInputScale: c.float("activation_alpha", 1)}), gate)
	linear = c.as("Clip", linear, scalar(gate.Elem, -limit), scalar(gate.Elem, limit))
	return c.mul(gate, c.plus(linear, scalar(gate.Elem, c.float("activation_beta", 0))))
}
