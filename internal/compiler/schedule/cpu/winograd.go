package cpu

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// winogradTransform is Winograd's minimal filtering algorithm F(m,3), which gives m outputs of a
// filter of three taps with m+2 multiplications: output × ((filter × taps) ⊙ (input × patch)).
// The matrices are Aᵀ, G and Bᵀ of Lavin and Gray, "Fast algorithms for convolutional neural networks".
// A convolution applies it along both axes.
type winogradTransform struct{ input, filter, output [][]float64 }

// winogradTransforms are F(2,3) and F(4,3).
var winogradTransforms = []winogradTransform{{
	input:  [][]float64{{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}},
	filter: [][]float64{{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}},
	output: [][]float64{{1, 1, 1, 0}, {0, 1, -1, -1}},
}, {
	input: [][]float64{
		{4, 0, -5, 0, 1, 0}, {0, -4, -4, 1, 1, 0}, {0, 4, -4, -1, 1, 0},
		{0, -2, -1, 2, 1, 0}, {0, 2, -1, -2, 1, 0}, {0, 4, 0, -5, 0, 1},
	},
	filter: [][]float64{
		{1. / 4, 0, 0}, {-1. / 6, -1. / 6, -1. / 6}, {-1. / 6, 1. / 6, -1. / 6},
		{1. / 24, 1. / 12, 1. / 6}, {1. / 24, -1. / 12, 1. / 6}, {0, 0, 1},
	},
	output: [][]float64{{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}},
}}

// A patch is what Lavin and Gray call a tile: here a tile is the microkernel's. It has
// inputSide² inputs, which become as many transformed points, and outputSide² outputs.
func (t winogradTransform) inputSide() int  { return len(t.input) }
func (t winogradTransform) outputSide() int { return len(t.output) }
func (t winogradTransform) points() int     { return t.inputSide() * t.inputSide() }

// winogradPlan is the Attr of a 3x3 convolution that is done by Winograd's algorithm. Its A
// is unchanged, and its B only names the transformed filter, which is laid out as [panel,
// point, channel, column in the panel]. Auxiliary names the panels of the filter itself.
type winogradPlan struct {
	winogradTransform
	channels     int
	width        int         // of a panel
	image, start [2]sym.Expr // the input's height and width, and where in it the first window starts
}

// prepareWinograd reports whether p is a convolution that gains by Winograd's algorithm, and prepares it if so.
func (s scheduler) prepareWinograd(p *loop.Product) bool {
	plan, ok := asConvolution3x3(p)
	if !ok || s.caps.VectorLanes > lineFloats {
		return false
	}
	plan.winogradTransform, ok = chooseTransform(p.Rows, s.caps.VectorLanes)
	if !ok {
		return false
	}
	plan.width = lineFloats
	if twoRegisters := 2 * s.caps.VectorLanes; sym.Count(p.Columns).ModInt(twoRegisters).Is(0) {
		plan.width = max(plan.width, twoRegisters)
	}
	readColumnsInPlace(p)
	packed := packPanels(p, tensor.Float32, plan.width)
	p.B = plan.transformFilter(packed, p.Depth[2])
	p.Auxiliary = []*loop.Expr{packed}
	p.Attr = plan
	return true
}

// asConvolution3x3 recognises a float32 convolution with a 3x3 filter, a stride
// of 1, and channels that lie last in memory and fill whole cache lines.
func asConvolution3x3(p *loop.Product) (plan winogradPlan, ok bool) {
	element, when, isElement := p.A.Read()
	if !isElement || p.Operand != tensor.Float32 || element.Tensor.Type != p.Operand {
		return plan, false
	}
	if len(p.Batch) > 0 || len(p.Rows) < 2 || len(p.Depth) != 3 || len(element.Index) != 4 {
		return plan, false
	}
	x, channel := element.Tensor, p.Depth[2]
	channels, hasFixedChannels := channel.Size.Int()
	columns, hasFixedColumns := sym.Count(p.Columns).Int()
	if !hasFixedChannels || !hasFixedColumns {
		return plan, false
	}
	plan.channels = channels
	fillsLines := min(plan.channels, columns) > 0 && plan.channels%lineFloats == 0 && columns%lineFloats == 0
	channelsLast := x.Strides != nil && x.Strides[1].Is(1) && element.Index[1].Equal(channel.Expr())
	if !fillsLines || !channelsLast || !isZeroPadding(when, element) || !repaysTransform(p) {
		return plan, false
	}
	for axis, window := range p.Rows[len(p.Rows)-2:] {
		tap := p.Depth[axis]
		plan.image[axis] = x.Shape[2+axis]
		plan.start[axis] = element.Index[2+axis].Sub(window.Expr()).Sub(tap.Expr())
		if !tap.Size.Is(3) || plan.start[axis].HasIndex() || element.Index[0].DependsOn(window, tap) {
			return plan, false
		}
	}
	return plan, true
}

// repaysTransform reports whether the filter is constant, or serves enough pixels to be transformed in each run, as in training.
func repaysTransform(p *loop.Product) bool {
	const fewPixels = 1024
	const assumedSize = 16 // of a symbolic batch or side
	pixels := sym.Count(p.Rows).Eval(func(*sym.Var) int { return assumedSize })
	return p.B.IsConstant() || pixels > fewPixels
}

// chooseTransform returns the quickest transform for outputs [batch..., height,
// width], and whether it beats the direct product. A larger patch saves more
// multiplications, but has more weights to fetch from memory.
func chooseTransform(outputs []*sym.Var, lanes int) (best winogradTransform, gains bool) {
	const assumedSide = 64 // of a symbolic image
	// So many rows must share a weight for their work to take as long as fetching it: 12 with AVX2. On a Xeon with
	// AVX-512, 14x14 images of 256 channels were an eighth quicker with the F(2,3) that this chooses than with F(4,3).
	rowsToHideFetch := max(12, lanes*3/2)
	size := func(e sym.Expr, assumed int) int {
		if n, known := e.Int(); known {
			return n
		}
		return assumed
	}
	heightAt := len(outputs) - 2
	batch := size(sym.Count(outputs[:heightAt]), 1)
	height := size(outputs[heightAt].Size, assumedSide)
	width := size(last(outputs).Size, assumedSide)
	direct := 3 * 3 * max(batch*height*width, rowsToHideFetch)
	least := direct * 3 / 4 // The transforms are not free.
	for _, t := range winogradTransforms {
		patches := batch * ceilDiv(height, t.outputSide()) * ceilDiv(width, t.outputSide())
		if cost := t.points() * max(patches, rowsToHideFetch); cost < least {
			best = t
			least = cost
		}
	}
	return best, best.input != nil
}

// transformFilter returns an element of the transformed filter, G × taps × Gᵀ.
func (w winogradPlan) transformFilter(packed *loop.Expr, channel *sym.Var) *loop.Expr {
	var data []byte
	for _, down := range w.filter {
		for _, across := range w.filter {
			for tap := range 3 * 3 {
				factor := float32(down[tap/3] * across[tap%3])
				data = binary.LittleEndian.AppendUint32(data, math.Float32bits(factor))
			}
		}
	}
	factors := loop.NewConstant(tensor.Float32, []int{w.points(), 3, 3}, data)
	shape := slices.Concat(packed.Tensor.Shape[:1], sym.Consts(w.points(), w.channels, w.width))
	transformed := loop.Map(tensor.Float32, shape, func(i []sym.Expr) *loop.Expr {
		panel, point, channel, column := i[0], i[1], i[2], i[3]
		return loop.Sum(sym.Consts(3, 3), func(tap []sym.Expr) *loop.Expr {
			return factors.At(point, tap[0], tap[1]).Mul(packed.Tensor.At(panel, tap[0], tap[1], channel, column))
		})
	})
	transformed.Name = "winograd"
	stored := loop.Stored(transformed, loop.RowMajor(len(shape)))
	return stored.At(packed.Index[0], sym.Expr{}, channel.Expr(), last(packed.Index))
}

// applyMatrix returns matrix × vector. Every row of the matrix has a 1, from which its sum starts.
func (b *builder) applyMatrix(matrix [][]float64, vector []*ir.Value) []*ir.Value {
	results := make([]*ir.Value, len(matrix))
	for i, row := range matrix {
		one := slices.Index(row, 1)
		sum := vector[one]
		for j, factor := range row {
			switch {
			case j == one || factor == 0:
			case factor == 1:
				sum = b.Add(sum, vector[j])
			case factor == -1:
				sum = b.Sub(sum, vector[j])
			default:
				sum = b.Op(ir.FMA, vector[j], b.Float(sum.Type, factor), sum)
			}
		}
		results[i] = sum
	}
	return results
}
