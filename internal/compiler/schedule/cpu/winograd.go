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

// filtering is one of Winograd's minimal algorithms for a window of three taps. Along
// each axis, the results of a patch are output × ((filter × taps) ⊙ (input × patch)).
// See Lavin and Gray, "Fast algorithms for convolutional neural networks".
type filtering struct{ input, filter, output [][]float64 }

var filterings = []filtering{{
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

// patch returns the side of the input that one patch covers, and results that of its output.
func (f filtering) patch() int   { return len(f.input) }
func (f filtering) results() int { return len(f.output) }

// winograd is the Attr of a 3x3 convolution that is done by a filtering. Its A
// is unchanged, and its B only names the transformed filter, which is laid out
// as [panel, place in the patch, channel, column in the panel].
type winograd struct {
	filtering
	channels     int
	image, start [2]sym.Expr // the input's height and width, and where in it the first window starts
}

// prepareWinograd reports whether p is a convolution that gains by a filtering, and prepares it if so.
func (s scheduler) prepareWinograd(p *loop.Product) bool {
	element, when, isElement := p.A.Read()
	if !isElement || s.caps.VectorLanes > usualWidth || p.Operand != tensor.Float32 || element.Tensor.Type != p.Operand ||
		len(p.Batch) > 0 || len(p.Rows) < 2 || len(p.Depth) != 3 || len(element.Index) != 4 {
		return false
	}
	x := element.Tensor
	channels, _ := p.Depth[2].Size.Int()
	columns, _ := sym.Count(p.Columns).Int()
	if min(channels, columns) == 0 || channels%usualWidth != 0 || columns%usualWidth != 0 ||
		x.Strides == nil || !x.Strides[1].Is(1) || !element.Index[1].Equal(p.Depth[2].Expr()) {
		return false
	}
	if when != nil && when.Key() != loop.Inside(element.Index, x.Shape).Key() || !p.B.IsConstant() {
		return false
	}
	w, windows := winograd{channels: channels}, p.Rows[len(p.Rows)-2:]
	for axis, window := range windows {
		tap := p.Depth[axis]
		w.image[axis], w.start[axis] = x.Shape[2+axis], element.Index[2+axis].Sub(window.Expr()).Sub(tap.Expr())
		if !tap.Size.Is(3) || w.start[axis].HasIndex() || element.Index[0].DependsOn(window, tap) {
			return false
		}
	}
	var gains bool
	if w.filtering, gains = chooseFiltering(p.Rows); gains {
		p.B, p.Attr = w.transformFilter(p), w
	}
	return gains
}

// chooseFiltering returns the quickest filtering for windows [batch..., height,
// width], and whether it beats the plain product. A larger patch saves more
// multiplications, but has more weights to fetch from memory.
func chooseFiltering(windows []*sym.Var) (best filtering, gains bool) {
	const usualSide, rowsToHideFetch = 64, 12
	size := func(e sym.Expr, otherwise int) int {
		if n, ok := e.Int(); ok {
			return n
		}
		return otherwise
	}
	at := len(windows) - 2
	batch, height, width := size(sym.Count(windows[:at]), 1), size(windows[at].Size, usualSide), size(windows[at+1].Size, usualSide)
	least := 9 * max(batch*height*width, rowsToHideFetch) * 3 / 4 // The transforms are not free.
	for _, f := range filterings {
		patches := batch * ceilDiv(height, f.results()) * ceilDiv(width, f.results())
		if cost := f.patch() * f.patch() * max(patches, rowsToHideFetch); cost < least {
			best, least, gains = f, cost, true
		}
	}
	return best, gains
}

func (w winograd) transformFilter(p *loop.Product) *loop.Expr {
	var data []byte
	for _, down := range w.filter {
		for _, across := range w.filter {
			for tap := range 9 {
				data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(down[tap/3]*across[tap%3])))
			}
		}
	}
	places := w.patch() * w.patch()
	factors := loop.NewConstant(tensor.Float32, []int{places, 3, 3}, data)
	packed := pack(p, panels{width: usualWidth, stored: tensor.Float32})
	shape := append(packed.Tensor.Shape[:1:1], sym.Consts(places, w.channels, usualWidth)...)
	transformed := loop.Map(tensor.Float32, shape, func(i []sym.Expr) *loop.Expr {
		return loop.Sum(sym.Consts(3, 3), func(tap []sym.Expr) *loop.Expr {
			return factors.At(i[1], tap[0], tap[1]).Mul(packed.Tensor.At(i[0], tap[0], tap[1], i[2], i[3]))
		})
	})
	transformed.Name = "winograd"
	return loop.Stored(transformed, loop.RowMajor(4)).At(packed.Index[0], sym.Expr{}, p.Depth[2].Expr(), last(packed.Index))
}

// transform returns matrix × vector.
func (k *kernel) transform(matrix [][]float64, vector []*ir.Value) []*ir.Value {
	results := make([]*ir.Value, len(matrix))
	for i, row := range matrix {
		one := slices.Index(row, 1) // Every row has one.
		sum := vector[one]
		for j, factor := range row {
			switch {
			case j == one || factor == 0:
			case factor == 1:
				sum = k.Add(sum, vector[j])
			case factor == -1:
				sum = k.Sub(sum, vector[j])
			default:
				sum = k.Op(ir.FMA, vector[j], k.Float(sum.Type, factor), sum)
			}
		}
		results[i] = sum
	}
	return results
}
