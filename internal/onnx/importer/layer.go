package importer

import (
	"slices"
	"strings"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
)

func init() {
	defineOne("MatMul", func(c *call) *value { return c.matMul(c.in(0), c.in(1)) })
	defineOne("Gemm", func(c *call) *value {
		c.check(c.in(0).rank() == 2 && c.in(1).rank() == 2, "A is %v and B is %v; both must be matrices", c.in(0).Type, c.in(1).Type)
		o := op.Gemm{TransA: c.flag("transA"), TransB: c.flag("transB"), Alpha: new(c.float("alpha", 1)), Beta: new(c.float("beta", 1))}
		return c.multiplyCodes(c.apply(o, c.inputs...), o, c.in(0), c.in(1), c.optional(2))
	})
	defineOne("Conv", func(c *call) *value { return c.convolveCodes(c.apply(c.fitted(c.convolution()), c.inputs...)) })
	defineOne("ConvTranspose", func(c *call) *value {
		o := c.convolution()
		o.Direction = op.Backward
		o.OutputPadding = c.ints("output_padding")
		return c.apply(c.fitted(o), c.inputs...)
	})
	define("MaxPool", func(c *call) []*value {
		if y := c.maxPoolCodes(c.pooling()); y != nil {
			return []*value{y}
		}
		return c.add(c.fitted(c.pooling()), []node.Type{{}, {Elem: sizeType}}, c.in(0))
	})
	defineOne("AveragePool", func(c *call) *value {
		p := c.pooling()
		return c.apply(c.fitted(op.AveragePooling{
			WindowSize: p.WindowSize, Strides: p.Strides, Dilations: p.Dilations, StartPadding: p.StartPadding, EndPadding: p.EndPadding,
			IncludePadding: c.flag("count_include_pad"),
		}), c.in(0))
	})
	defineOne("LpPool", func(c *call) *value {
		p := c.pooling()
		return c.apply(c.fitted(op.LpPooling{
			WindowSize: p.WindowSize, Strides: p.Strides, Dilations: p.Dilations, StartPadding: p.StartPadding, EndPadding: p.EndPadding,
			P: c.int("p", 2),
		}), c.in(0))
	})
	defineOne("GlobalAveragePool", func(c *call) *value { return c.apply(op.AveragePooling{}, c.in(0)) })
	defineOne("GlobalMaxPool", func(c *call) *value { return c.apply(op.MaxPooling{}, c.in(0)) })
	defineOne("GlobalLpPool", func(c *call) *value { return c.apply(op.LpPooling{P: c.int("p", 2)}, c.in(0)) })
	defineOne("MaxUnpool", maxUnpool)
	defineOne("Col2Im", func(c *call) *value {
		x := c.ranked(0, 3)
		o := op.Fold{WindowSizes: c.intsOf(c.in(2)), Strides: c.ints("strides"), Dilations: c.ints("dilations")}
		o.StartPadding, o.EndPadding = c.pads()
		channels := x.Shape[1].Div(sym.Max(sym.Product(sym.Consts(o.WindowSizes...)), sym.Const(1)))
		return c.applyAs(0, append([]sym.Expr{x.Shape[0], channels}, c.sizesOf(c.in(1))...), o, x)
	})
}

func (c *call) matMul(a, b *value) *value {
	operands := c.broadcast(2, a, b)
	a, b = operands[0], operands[1]
	product := c.apply(op.Gemm{}, a, b)
	if fused := c.fuseAttention(a, b, product); fused != nil {
		return fused
	}
	return c.multiplyCodes(product, op.Gemm{}, a, b, nil)
}

func (c *call) autoPad() string {
	return c.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
}

func (c *call) pads() (start, end []int) {
	pads := c.ints("pads")
	c.check(len(pads)%2 == 0, "pads is %v; it must have two numbers for each spatial axis", pads)
	if c.autoPad() != "NOTSET" {
		return nil, nil
	}
	return pads[:len(pads)/2], pads[len(pads)/2:]
}

func (c *call) convolution() op.Convolution {
	o := op.Convolution{Strides: c.ints("strides"), Dilations: c.ints("dilations"), GroupCount: c.int("group", 1)}
	o.StartPadding, o.EndPadding = c.pads()
	return o
}

func (c *call) pooling() op.MaxPooling {
	o := op.MaxPooling{WindowSize: c.required("kernel_shape").Ints, Strides: c.ints("strides"), Dilations: c.ints("dilations")}
	o.StartPadding, o.EndPadding = c.pads()
	return o
}

// fitted adds the ways of placing windows that only ONNX has.
func (c *call) fitted(operator op.Operator) lower.Fitted {
	fit := lower.Fit{Ceil: c.flag("ceil_mode"), ColumnMajor: c.flag("storage_order")}
	fit.AllowShort = strings.HasSuffix(c.node.Operator, "Pool")
	switch c.autoPad() {
	case "SAME_UPPER":
		fit.Padding = lower.SameUpper
	case "SAME_LOWER":
		fit.Padding = lower.SameLower
	}
	if sizes := c.ints("output_shape"); len(sizes) > 0 {
		fit.Sizes = sym.Consts(sizes[max(len(sizes)-(c.ranked(0, 3).rank()-2), 0):]...)
	}
	switch operator.(type) {
	case op.MaxPooling, op.AveragePooling, op.LpPooling:
		fit.Short = fit.Padding == 0 && c.mayBeShort()
	}
	return lower.Fitted{Op: operator, Fit: fit}
}

// mayBeShort reports whether a pooling must serve an image that is smaller than its window.
func (c *call) mayBeShort() bool {
	x, p := c.ranked(0, 3), c.pooling()
	for i, size := range x.Shape[2:] {
		span := sym.Const((entry(p.WindowSize, i, 1)-1)*entry(p.Dilations, i, 1) + 1)
		padded := size.AddInt(entry(p.StartPadding, i, 0) + entry(p.EndPadding, i, 0))
		_, isFixed := size.Int()
		switch {
		case sym.AtMost(span, padded):
		case isFixed:
			return true
		case !c.variantsCheck(size) && !c.takesUsualCase():
			return true
		}
	}
	return false
}

func maxUnpool(c *call) *value {
	x, p := c.ranked(0, 3), c.pooling()
	c.check(len(p.WindowSize) == x.rank()-2, "kernel_shape is %v; it must have a size for each spatial axis", p.WindowSize)
	shape := slices.Clone(x.Shape)
	for i, window := range p.WindowSize {
		padding := entry(p.StartPadding, i, 0) + entry(p.EndPadding, i, 0)
		shape[2+i] = shape[2+i].AddInt(-1).MulInt(entry(p.Strides, i, 1)).AddInt(window - padding)
	}
	if c.optional(2) != nil {
		// The indices count in this shape, as in PyTorch and ONNX Runtime.
		shape = c.sizesOf(c.in(2))
		c.check(len(shape) == x.rank(), "output_shape is %v; it must have %d sizes", shape, x.rank())
		for _, size := range shape {
			c.atMost(sym.Expr{}, size, "output_shape is %v; no size may be negative", shape)
		}
	}
	return c.applyAs(0, shape, lower.CheckedUnpooling(), x, c.in(1))
}
