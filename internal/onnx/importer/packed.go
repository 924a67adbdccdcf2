package importer

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// These operators take weights that are packed into bytes. Each reader unpacks what it needs, so
// the weights stay packed in memory.
func init() {
	defineOne(microsoft+"GatherBlockQuantized", gatherBlockQuantized)
	defineOne(microsoft+"MatMulNBits", matMulNBits)
	defineOne(microsoft+"MatMulBnb4", matMulBnb4)
}

// packedBits returns an attribute that says how many bits a weight has.
func (c *call) packedBits(name string) int {
	bits := c.int(name, 4)
	if fieldTypes[bits] == 0 {
		c.refuse(ErrUnsupported, "attribute %s is %d; weft has 2, 4 and 8", name, bits)
	}
	return bits
}

// fieldTypes gives the type of a weight by its bits.
var fieldTypes = map[int]tensor.DType{2: tensor.Uint2, 4: tensor.Uint4, 8: tensor.Uint8}

// unpack takes packed as bytes of the given shape, and returns the first count fields of each row. Low bits come first.
func (c *call) unpack(packed *value, shape []sym.Expr, bits int, count sym.Expr) *value {
	c.check(packed.Elem == tensor.Uint8, "%q is %v; it must hold bytes", packed.name, packed.Type)
	c.agree(packed.count(), sym.Product(shape), "%q is %v; the node's sizes call for %v", packed.name, packed.Type, shape)
	last := len(shape) - 1
	perByte := 8 / bits
	fields := loop.Replace(shape, last, shape[last].MulInt(perByte))
	if packed.data != nil {
		return c.narrow(constant(packed.name, fieldTypes[bits], c.static(fields...), packed.data), last, sym.Expr{}, count)
	}
	all := c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Inline(fieldTypes[bits], fields, func(i []sym.Expr) *loop.Expr {
			byteAt := loop.Replace(i, last, i[last].DivInt(perByte))
			return bitField(in[0].At(byteAt...), i[last].ModInt(perByte).MulInt(bits), bits)
		})
	}, c.reshape(packed, shape...))
	return c.narrow(all, last, sym.Expr{}, count)
}

// bitField returns count bits of an unsigned integer, from the given one up.
func bitField(word *loop.Expr, first sym.Expr, count int) *loop.Expr {
	return loop.Apply(ir.Shr, word, loop.Number(word.Type, first)).And(loop.Int(word.Type, 1<<count-1))
}

// zeroPoints returns the packed zero points of a grid of blocks. Where there are none, each is half the range.
func (c *call) zeroPoints(packed *value, bits int, grid []sym.Expr) *value {
	if packed == nil {
		return c.fill(grid, constant("", fieldTypes[bits], nil, []byte{1 << (bits - 1)}))
	}
	last := len(grid) - 1
	return c.unpack(packed, loop.Replace(grid, last, grid[last].CeilDivInt(8/bits)), bits, grid[last])
}

func gatherBlockQuantized(c *call) *value {
	table := c.ranked(0, 1)
	scales := c.ranked(2, 1)
	zeros := c.optional(3)
	if table.Elem == tensor.Uint8 {
		bits := c.packedBits("bits")
		table = c.unpack(table, table.Shape, bits, table.Shape[table.rank()-1].MulInt(8/bits))
		zeros = c.zeroPoints(zeros, bits, scales.Shape)
	}
	block := c.int("block_size", 128)
	c.check(block > 0, "attribute block_size is %d; it must be positive", block)
	blocks := loop.Replace(ones(table.rank()), c.axis(c.int("quantize_axis", 1), table.rank()), sym.Const(block))
	expanded := c.apply(op.Dequantize{BlockSizes: c.static(blocks...)}, table, scales, zeros)
	return c.gather(expanded, c.in(1), c.axis(c.int("gather_axis", 0), table.rank()))
}

func matMulNBits(c *call) *value {
	c.without("weight_prepacked")
	x := c.ranked(0, 1)
	block := c.extent("block_size")
	bits := c.packedBits("bits")
	shape := sym.Consts(c.extent("N"), c.extent("K"))
	grid := loop.Replace(shape, 1, shape[1].CeilDivInt(block))
	codes := c.unpack(c.in(1), loop.Replace(shape, 1, grid[1].MulInt(block*bits).CeilDivInt(8)), bits, shape[1])
	scales := c.reshape(c.floating(2), grid...)
	bias := c.optional(5)
	zeros := c.optional(3)
	if zeros == nil || !zeros.Elem.IsFloat() {
		zeros = c.zeroPoints(zeros, bits, grid)
	}
	zeros = c.reshape(zeros, grid...)

	if groups := c.optional(4); groups != nil {
		order := columnsByGroup(groups, c.static(shape[1])[0], block)
		if order == nil {
			// Gathering the blocks' numbers checks them.
			groups = c.gather(c.positions(grid[1]), c.narrow(c.flat(groups), 0, sym.Expr{}, shape[1]), 0)
			return c.apply(op.Gemm{TransB: true}, x, c.dequantizeGroups(codes, scales, zeros, c.cast(groups, tensor.Int32)), bias)
		}
		c.agree(x.Shape[x.rank()-1], shape[1], "its input is %v, but K is %v", x.Type, shape[1])
		x = c.gather(x, order, x.rank()-1)
		codes = c.permuteColumns(codes, order)
	}
	if zeros.Elem.IsFloat() {
		// The product takes the usual zero points. What the true ones add needs only the sum of each block of x.
		usual := c.zeroPoints(nil, bits, grid)
		offsets := c.mul(c.sub(c.cast(usual, zeros.Elem), zeros), scales)
		bias = c.apply(op.Gemm{TransB: true}, c.blockSums(x, block), offsets, bias)
		zeros = usual
	}

	weights := c.applyAs(x.Elem, nil, op.Dequantize{BlockSizes: []int{1, block}}, codes, scales, zeros)
	// The level is the least accuracy that A needs: 0 or 1 for float32, 2 for float16, 3 for bfloat16 and 4 for int8.
	const int8Level = 4
	if c.int("accuracy_level", 0) == int8Level {
		return c.apply(lower.WithInt8Activations{Gemm: op.Gemm{TransB: true}}, x, weights, bias)
	}
	return c.apply(op.Gemm{TransB: true}, x, weights, bias)
}

// columnsByGroup returns the order of columns that brings each group together as a whole
// block, as GPTQ's activation order allows. It returns nil if there is no such order.
func columnsByGroup(groups *value, columns, block int) *value {
	if groups.data == nil || !groups.Elem.IsInteger() || !groups.count().Is(columns) {
		return nil
	}
	groupOf := groups.elements()
	order := loop.RowMajor(columns)
	slices.SortStableFunc(order, func(a, b int) int { return compareLiterals(groupOf[a], groupOf[b]) })
	for position, column := range order {
		if floatOf(groupOf[column]) != float64(position/block) {
			return nil
		}
	}
	return vectorOf(tensor.Int32, order)
}

// permuteColumns is a gather that leaves the matrix packed.
func (c *call) permuteColumns(matrix, order *value) *value {
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Inline(in[0].Type, in[0].Shape, func(i []sym.Expr) *loop.Expr {
			return in[0].At(i[0], loop.AsIndex(in[1].At(i[1]), in[0].Shape[1]))
		})
	}, matrix, order)
}

// blockSums adds up x in blocks along its last axis.
func (c *call) blockSums(x *value, block int) *value {
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		x := in[0]
		last := x.Rank() - 1
		return loop.Map(x.Type, loop.Replace(x.Shape, last, x.Shape[last].CeilDivInt(block)), func(i []sym.Expr) *loop.Expr {
			return loop.Sum(sym.Consts(block), func(k []sym.Expr) *loop.Expr {
				return x.AtOr(loop.Int(x.Type, 0), loop.Replace(i, last, i[last].MulInt(block).Add(k[0]))...)
			})
		})
	}, x)
}

// dequantizeGroups is op.Dequantize of a matrix whose columns each name their block, and whose zero points may be floats.
func (c *call) dequantizeGroups(codes, scales, zeros, groups *value) *value {
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		codes, scales, zeros, groups := in[0], in[1], in[2], in[3]
		return loop.Inline(scales.Type, codes.Shape, func(i []sym.Expr) *loop.Expr {
			group := loop.AsIndex(groups.At(i[1]), scales.Shape[1])
			centred := codes.At(i...).Convert(scales.Type).Sub(zeros.At(i[0], group).Convert(scales.Type))
			return centred.Mul(scales.At(i[0], group))
		})
	}, codes, scales, zeros, groups)
}

// bnb4Levels holds what each code of bitsandbytes' FP4 and NF4 stands for. NF4 is from QLoRA (Dettmers et al. 2023).
var bnb4Levels = [][]float64{
	{
		0, 1.0 / 192, 2.0 / 3, 1, 1.0 / 3, 0.5, 1.0 / 6, 0.25,
		0, -1.0 / 192, -2.0 / 3, -1, -1.0 / 3, -0.5, -1.0 / 6, -0.25,
	},
	{
		-1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453,
		-0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0,
		0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224,
		0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1,
	},
}

func matMulBnb4(c *call) *value {
	x := c.floating(0)
	shape := sym.Consts(c.extent("N"), c.extent("K"))
	block := c.extent("block_size")
	kind := c.requiredInt("quant_type")
	c.check(kind >= 0 && kind < len(bnb4Levels), "attribute quant_type is %d; it must be 0 or 1", kind)
	c.check(c.in(1).Elem == tensor.Uint8, "input 1 is %v; it must hold bytes", c.in(1).Type)
	bytes := c.narrow(c.flat(c.in(1)), 0, sym.Expr{}, sym.Product(shape).CeilDivInt(2))
	scales := c.narrow(c.flat(c.floating(2)), 0, sym.Expr{}, sym.Product(shape).CeilDivInt(block))
	var levels []*loop.Expr
	for _, level := range bnb4Levels[kind] {
		levels = append(levels, loop.Float(x.Elem, level))
	}
	weights := c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		bytes, scales := in[0], in[1]
		return loop.Inline(x.Elem, shape, func(i []sym.Expr) *loop.Expr {
			at := sym.Flatten(i, shape)
			// The high half of a byte comes first.
			code := bitField(bytes.At(at.DivInt(2)), sym.Const(4).Sub(at.ModInt(2).MulInt(4)), 4)
			return loop.Quantisation{
				Type:   tensor.Uint4,
				Code:   code.Convert(tensor.Int32),
				Zero:   loop.Int(tensor.Int32, 0),
				Scale:  scales.At(at.DivInt(block)).Convert(x.Elem),
				Levels: levels,
			}.Expr()
		})
	}, bytes, scales)
	return c.apply(op.Gemm{TransB: c.int("transB", 1) != 0}, x, weights)
}
