package cpu

import (
	"math"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Winograd's transforms mix all the inputs of a patch, and rely on what an output should not see
// cancelling out. A NaN or an infinity never cancels, and a huge value leaves its rounding error
// behind. So each patch's outputs are checked, and a patch that fails is computed again directly.

const (
	// maxCancellation is how far the summed magnitude of a patch's points may exceed one of its
	// outputs. By the gains of F(4,3)'s matrices that sum is about 43 times a typical output, and
	// where the limit is reached the rounding error is about 4e-5 of the output.
	maxCancellation = 1024
	// maxPointMagnitude keeps the output transform, which multiplies by at most 19², from overflowing.
	maxPointMagnitude = math.MaxFloat32 / 512
)

// isAccurate reports whether a patch's outputs can be trusted. Each lane of magnitude is the sum of the absolute
// values of one channel's points. One channel of a pixel may be near zero by chance, so its largest is judged.
// Only the first rows and columns lie in the image.
func (w *winogradKernel) isAccurate(magnitude *ir.Value, outputs array, rows, columns sym.Expr) *ir.Value {
	side := w.outputSide()
	total := w.ReduceLanes(ir.Add, magnitude)
	least := w.Splat(w.Mul(total, w.Float(ir.F32, 1/float64(maxCancellation*w.width))), w.lanes)
	bitSet := ir.I32.WithLanes(w.lanes)
	large := w.Bits(bitSet, 0) // a bit for each pixel
	for pixel := range side * side {
		var reaches *ir.Value
		for column := 0; column < w.width; column += w.lanes {
			output := outputs.load(w.Lane(w.lanes).AddInt(pixel*w.width + column))
			here := w.Op(ir.Le, least, w.Op(ir.Abs, output))
			if reaches != nil {
				here = w.Op(ir.Or, reaches, here)
			}
			reaches = here
		}
		large = w.Op(ir.Or, large, w.Select(reaches, w.Bits(bitSet, 1<<pixel), w.Bits(bitSet, 0)))
	}
	lowBits := func(count sym.Expr) *ir.Value {
		return w.OpInt(ir.Sub, w.Op(ir.Shl, w.Int(ir.I32, 1), w.Convert(w.Index(count), tensor.Int32)), 1)
	}
	firstColumn := (1<<(side*side) - 1) / (1<<side - 1)
	inImage := w.Op(ir.And, w.OpInt(ir.Mul, lowBits(columns), firstColumn), lowBits(rows.MulInt(side)))
	allLarge := w.Op(ir.Eq, w.Op(ir.And, w.ReduceLanes(ir.Or, large), inImage), inImage)
	return w.Both(allLarge, w.Op(ir.Le, total, w.Float(ir.F32, maxPointMagnitude))) // NaN fails both.
}

// convolveDirectly computes a patch's outputs for one panel as plain sums, from the filter as it was given.
func (w *winogradKernel) convolveDirectly(image *emit.Scope, origin [2]sym.Expr, panel sym.Expr, outputs array) {
	p, side := w.nest.Product, w.inputSide()
	element, _, _ := p.A.Read()
	inputs := w.newScratch(tensor.Float32, w.points()*w.channels)
	w.Loop(sym.Const(w.points()), func(point sym.Expr) {
		y := origin[0].Add(point.DivInt(side))
		x := origin[1].Add(point.ModInt(side))
		input := w.pixel(image, y, x).Masked(w.Both(w.inside(0, y), w.inside(1, x)))
		w.Loop(sym.Const(w.channels/w.lanes), func(register sym.Expr) {
			channel := register.MulInt(w.lanes).Add(w.Lane(w.lanes))
			inputs.store(point.MulInt(w.channels).Add(channel), input.WithFlat(p.Depth, channel).Value(element))
		})
	})
	filter, start := w.weights(p.Auxiliary[0])
	depth := sym.Consts(3, 3*w.channels) // A row of taps is one run of the inputs.
	start = start.Add(panel.Mul(sym.Product(depth)).MulInt(w.width))
	w.Loop(sym.Const(w.outputSide()), func(y sym.Expr) {
		sums := w.multiply(microkernel{
			rows:        w.outputSide(),
			vectors:     1,
			accumulator: ir.F32.WithLanes(w.width),
			depth:       depth,
			rolled:      true,
			a: func(x int, k []sym.Expr) *ir.Value {
				return inputs.load(y.Add(k[0]).MulInt(side).AddInt(x).MulInt(w.channels).Add(k[1]))
			},
			b: func(_ int, k []sym.Expr) *ir.Value { return filter.load(start.Add(w.vectorAt(sym.Flatten(k, depth)))) },
		})
		for x, sum := range sums {
			outputs.store(w.vectorAt(y.MulInt(w.outputSide()).AddInt(x)), sum)
		}
	})
}
