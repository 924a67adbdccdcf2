package importer

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

// A long Fourier transform is a mixed-radix Stockham FFT. Each stage is a product with the small
// matrix of one radix, so it runs on the matrix kernels of every device. A length with a large prime
// factor becomes a convolution of a smooth length, by Bluestein's algorithm.
//
// Signals are held as [part, sample, item], where part 0 is real and part 1, if there is one, imaginary.

const (
	// longestDirect is the longest transform that is one matrix product, and the largest radix.
	longestDirect = 256
	// passCost is the radix whose arithmetic takes as long as a stage's pass over memory.
	// It is about 5 for AVX2 in the cache, and 30 on an H200.
	passCost = 20
	// fewSignals is how many the first and last stages read and write in place. More repay a transposition.
	fewSignals = 4
)

// spectrum says which Fourier transform is wanted.
type spectrum struct {
	length                int
	isInverse, isOneSided bool
}

// samples returns how many elements the transform reads.
func (s spectrum) samples() int {
	if s.isOneSided && s.isInverse {
		return s.length/2 + 1
	}
	return s.length
}

// resultShape returns how many elements the transform gives, and how many parts each has.
func (s spectrum) resultShape() []sym.Expr {
	switch {
	case s.isOneSided && s.isInverse:
		return sym.Consts(s.length, 1)
	case s.isOneSided:
		return sym.Consts(s.length/2+1, 2)
	}
	return sym.Consts(s.length, 2)
}

// scale returns the factor of all the results.
func (s spectrum) scale() float64 {
	if s.isInverse {
		return 1 / float64(s.length)
	}
	return 1
}

// transform is the Fourier transform along x's last axis but one. The last holds the parts of a number.
func (c *call) transform(x *value, s spectrum) *value {
	axis := x.rank() - 2
	parts := c.static(x.Shape[axis+1])[0]
	c.check(x.Elem.IsFloat() && (parts == 1 || parts == 2), "it cannot transform %v", x.Type)
	c.check(s.length > 0 && s.length <= maxSignalTable, "its length is %d; it must lie in [1, %d]", s.length, maxSignalTable)
	x = c.narrow(x, axis, sym.Expr{}, c.min(x.Shape[axis], sym.Const(s.samples())))
	items := c.reshape(x, sym.Product(x.Shape[:axis]), x.Shape[axis], x.Shape[axis+1])
	var y *value
	if s.length <= longestDirect {
		y = c.transformDirectly(items, s)
	} else {
		y = c.transformInStages(items, s)
	}
	y = c.reshape(y, slices.Concat(x.Shape[:axis], s.resultShape())...)
	y.isSpectrum = parts == 1 && !s.isInverse
	return y
}

// mostRotations bounds the host's work on a model's tables. One transform of any allowed length needs fewer.
const mostRotations = 16 * maxSignalTable

// rotations returns [part, count]: the points of the unit circle at turns(i).
func (c *call) rotations(t tensor.DType, count int, turns func(i int) float64) *value {
	const roundingNoise = 1e-15 // what float64 gives in the place of 0 at a quarter turn
	c.rotationCount += count
	c.check(c.rotationCount <= mostRotations, "the model's transforms need more than %d twiddle factors", mostRotations)
	t = loop.Widened(t)
	width := t.Bytes(1)
	data := make([]byte, 2*count*width)
	if c.survey != nil {
		return constant("", t, []int{2, count}, data) // A survey's graph never runs.
	}
	put := func(i int, x float64) {
		if math.Abs(x) < roundingNoise {
			x = 0
		}
		if t == tensor.Float64 {
			binary.LittleEndian.PutUint64(data[i*width:], math.Float64bits(x))
		} else {
			binary.LittleEndian.PutUint32(data[i*width:], math.Float32bits(float32(x)))
		}
	}
	for i := range count {
		sin, cos := math.Sincos(2 * math.Pi * turns(i))
		put(i, cos)
		put(count+i, sin)
	}
	return constant("", t, []int{2, count}, data)
}

// rootsKey names a table of roots of unity.
type rootsKey struct {
	elem      tensor.DType
	n         int
	isInverse bool
}

// roots returns the n-th roots of unity, in the order in which a transform takes them.
func (c *call) roots(t tensor.DType, n int, isInverse bool) *value {
	key := rootsKey{loop.Widened(t), n, isInverse}
	if c.knownRoots[key] == nil {
		turns := func(i int) float64 { return direction(isInverse) * float64(i) / float64(n) }
		c.knownRoots[key] = c.rotations(t, n, turns)
	}
	return c.knownRoots[key]
}

func direction(isInverse bool) float64 {
	if isInverse {
		return 1
	}
	return -1
}

// share returns what one part of a number adds to one part of its product with the factor at an index of table.
func share(table *loop.Tensor, index, from, to sym.Expr) *loop.Expr {
	imaginary := table.At(sym.Const(1), index).Mul(loop.Number(table.Type, to.Sub(from)))
	return loop.Select(loop.Same(from, to), table.At(sym.Expr{}, index), imaginary)
}

// rotated returns one part of the product of a factor of table with the number whose parts x gives.
func rotated(table *loop.Tensor, index, part sym.Expr, x func(part sym.Expr) *loop.Expr) *loop.Expr {
	crossed := x(sym.Const(1).Sub(part)).Mul(table.At(sym.Const(1), index))
	sign := loop.Number(table.Type, part.MulInt(2).AddInt(-1))
	return x(part).Mul(table.At(sym.Expr{}, index)).Add(crossed.Mul(sign))
}

// transformDirectly multiplies x [item, sample, part] by the whole matrix of the transform.
func (c *call) transformDirectly(x *value, s spectrum) *value {
	shape := slices.Concat(x.Shape[1:], s.resultShape())
	t := x.Elem
	matrix := c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Map(t, shape, func(i []sym.Expr) *loop.Expr {
			w := share(in[0], i[0].Mul(i[2]).ModInt(s.length), i[1], i[3]).Times(s.scale())
			if !s.isInverse || !s.isOneSided {
				return w
			}
			// Each bin of a real signal but the first and the middle also stands for its mirror image.
			isPaired := loop.Below(sym.Expr{}, i[0]).And(loop.Below(i[0].MulInt(2), sym.Const(s.length)))
			return loop.Select(isPaired, w.Times(2), w)
		})
	}, c.roots(t, s.length, s.isInverse))
	return c.apply(lower.ExactGemm{}, c.flatten(x, 1), c.flatten(matrix, 2))
}

// transformInStages takes x [item, sample, part] to and from the form that the FFT works on.
func (c *call) transformInStages(x *value, s spectrum) *value {
	t := x.Elem
	n := sym.Const(s.length)
	areFew := sym.AtMost(x.Shape[0], sym.Const(fewSignals))
	signal := c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		x := in[0]
		zero := loop.Int(t, 0)
		y := loop.Map(zero.Type, []sym.Expr{x.Shape[2], n, x.Shape[0]}, func(i []sym.Expr) *loop.Expr {
			part, sample, item := i[0], i[1], i[2]
			given := x.AtOr(zero, item, sample, part)
			if s.samples() == s.length {
				return given
			}
			// The rest of a real signal's spectrum is the conjugate of its mirror image.
			mirrored := x.AtOr(zero, item, n.Sub(sample), part).Mul(loop.Number(t, sym.Const(1).Sub(part.MulInt(2))))
			return loop.If(loop.Below(sample, sym.Const(s.samples())), given, mirrored)
		})
		if areFew {
			return y
		}
		return loop.Stored(y, loop.RowMajor(y.Rank()))
	}, x)
	if radicesOf(s.length) != nil {
		signal = c.fft(signal, s.length, s.isInverse)
	} else {
		signal = c.bluestein(signal, s.length, s.isInverse)
	}
	shape := slices.Concat(x.Shape[:1], s.resultShape())
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		y := in[0]
		if !areFew {
			y = loop.Stored(y, []int{1, 0, 2}) // which leaves a plain transposition
		}
		return loop.Map(t, shape, func(i []sym.Expr) *loop.Expr { return y.At(i[2], i[1], i[0]).Times(s.scale()) })
	}, signal)
}

// radicesOf returns the factors of n, each at most longestDirect, whose stages cost the least.
// It returns nil if there are none such.
func radicesOf(n int) []int {
	cheapest := map[int][]int{1: {}}
	var factorise func(n int) []int
	factorise = func(n int) []int {
		best, known := cheapest[n]
		if known {
			return best
		}
		for radix := min(n, longestDirect); radix > 1; radix-- {
			if n%radix != 0 || factorise(n/radix) == nil {
				continue
			}
			radices := append([]int{radix}, factorise(n/radix)...)
			if best == nil || stagesCost(radices) < stagesCost(best) {
				best = radices
			}
		}
		cheapest[n] = best
		return best
	}
	return factorise(n)
}

func stagesCost(radices []int) int {
	cost := 0
	for _, radix := range radices {
		cost += passCost + radix
	}
	return cost
}

// smoothLength returns the least length from n up whose only prime factors are 2, 3 and 5.
func smoothLength(n int) int {
	least := math.MaxInt
	for fives := 1; fives < 5*n; fives *= 5 {
		for odd := fives; odd < 5*n; odd *= 3 {
			length := odd
			for length < n {
				length *= 2
			}
			least = min(least, length)
		}
	}
	return least
}

// fft transforms signals of length n, without scaling. It is Bailey's four-step form: with a signal as a
// matrix, it transforms the columns, rotates and transposes, and transforms the columns again. Every
// stage then has long rows, and so needs no pass of its own for its twiddle factors.
func (c *call) fft(x *value, n int, isInverse bool) *value {
	radices := radicesOf(n)
	half := len(radices) / 2
	if half == 0 || hasLongRows(x.Shape[2], radices[0]) {
		return c.stockham(x, radices, isInverse)
	}
	height := lengthOf(radices[:half])
	width := n / height
	two, items := sym.Const(2), x.Shape[2]
	x = c.reshape(x, x.Shape[0], sym.Const(height), items.MulInt(width))
	x = c.stockham(x, radices[:half], isInverse)
	x = c.twiddle(c.reshape(x, two, sym.Const(height), sym.Const(width), items), c.roots(x.Elem, n, isInverse), 1)
	x = c.stockham(c.reshape(x, two, sym.Const(width), items.MulInt(height)), radices[half:], isInverse)
	return c.reshape(x, two, sym.Const(n), items)
}

func lengthOf(radices []int) int {
	n := 1
	for _, radix := range radices {
		n *= radix
	}
	return n
}

// stockham is fft with a stage for each radix. After each, what is left to
// transform is [part, rest, bins done, item], so that the results come out in order.
func (c *call) stockham(x *value, radices []int, isInverse bool) *value {
	n := lengthOf(radices)
	roots := c.roots(x.Elem, n, isInverse)
	items := x.Shape[2]
	done := 1
	for _, radix := range radices {
		rest := n / done / radix
		row := items.MulInt(done)
		if rest > 1 && hasLongRows(row, radix) {
			x = c.rotatingStage(c.reshape(x, x.Shape[0].MulInt(radix), sym.Const(rest), row), roots, radix, done)
		} else {
			x = c.stage(c.reshape(x, x.Shape[0].MulInt(radix), row.MulInt(rest)), roots, radix)
			x = c.reshape(x, sym.Const(2), sym.Const(radix), sym.Const(rest), row)
			if rest > 1 {
				x = c.twiddle(x, roots, done)
			}
		}
		done *= radix
	}
	return c.reshape(x, sym.Const(2), sym.Const(n), items)
}

// hasLongRows reports whether the matrices of a rotating stage are at most half as large as its signals.
// An unknown size counts as 1.
func hasLongRows(row sym.Expr, radix int) bool {
	return row.Eval(func(*sym.Var) int { return 1 }) >= 4*radix
}

// stage transforms the columns of x [part and sample, others], which are radix long.
func (c *call) stage(x, roots *value, radix int) *value {
	step := roots.Shape[1].DivInt(radix)
	shape := []sym.Expr{sym.Const(2), sym.Const(radix), x.Shape[0].DivInt(radix), sym.Const(radix)}
	matrix := c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Map(in[0].Type, shape, func(i []sym.Expr) *loop.Expr {
			return share(in[0], i[1].Mul(i[3]).ModInt(radix).Mul(step), i[2], i[0])
		})
	}, roots)
	return c.apply(lower.ExactGemm{}, c.flatten(matrix, 2), x)
}

// rotatingStage is stage and twiddle in one pass, from x [part and sample, rest, others] to
// [part, rest, bin, others]. Each index of rest has its own matrix, which holds its twiddle factors.
func (c *call) rotatingStage(x, roots *value, radix, step int) *value {
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		x, roots := loop.Strided(in[0]), in[1]
		n := roots.Shape[1]
		shape := []sym.Expr{sym.Const(2), x.Shape[1], sym.Const(radix), x.Shape[0]}
		matrices := loop.Map(x.Type, shape, func(i []sym.Expr) *loop.Expr {
			rest, bin, sample := i[1], i[2], i[3].ModInt(radix)
			turn := sample.Mul(n.DivInt(radix)).Add(rest.MulInt(step)).Mul(bin).Mod(n)
			return share(roots, turn, i[3].DivInt(radix), i[0])
		})
		matrices = loop.Stored(matrices, []int{1, 0, 2, 3})
		terms := func(i, k []sym.Expr) (a, b *loop.Expr) {
			return matrices.At(i[0], i[1], i[2], k[0]), x.At(k[0], i[1], i[3])
		}
		y := loop.Contract(x.Type, loop.Replace(shape, 3, x.Shape[2]), x.Shape[:1], terms)
		if product, ok := y.Def.(*loop.Product); ok {
			product.Exact = true
		}
		return loop.Stored(y, loop.RowMajor(y.Rank()))
	}, x, roots)
}

// twiddle rotates x [part, bin, rest, others] between two stages, and swaps its middle axes.
func (c *call) twiddle(x, roots *value, step int) *value {
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		x := in[0]
		rests := x.Shape[2]
		// The factors are laid out once as x is, so that only the rotated numbers are transposed.
		factors := loop.Map(x.Type, []sym.Expr{sym.Const(2), x.Shape[1].Mul(rests)}, func(i []sym.Expr) *loop.Expr {
			return in[1].At(i[0], i[1].Div(rests).Mul(i[1].Mod(rests)).MulInt(step))
		})
		factors = loop.Stored(factors, loop.RowMajor(2))
		y := loop.Map(x.Type, loop.Pick(x.Shape, []int{0, 2, 1, 3}), func(i []sym.Expr) *loop.Expr {
			rest, bin := i[1], i[2]
			return rotated(factors, bin.Mul(rests).Add(rest), i[0], func(part sym.Expr) *loop.Expr {
				return x.At(part, bin, rest, i[3])
			})
		})
		return loop.Stored(y, loop.RowMajor(y.Rank()))
	}, x, roots)
}

// bluestein transforms signals of any length n. Since jk = (j*j + k*k - (k-j)*(k-j))/2, the
// transform is a convolution with a chirp, and that is done with transforms of a smooth length.
func (c *call) bluestein(x *value, n int, isInverse bool) *value {
	padded := smoothLength(2*n - 1)
	turns := func(i int) float64 { return direction(isInverse) * float64(i*i%(2*n)) / float64(2*n) }
	chirp := c.rotations(x.Elem, n, turns)
	// The results below n read only the taps within n of either end. The device transforms them once.
	taps := c.rotations(x.Elem, padded, func(i int) float64 { return -turns(min(i, padded-i)) })
	response := c.squeeze(c.fft(c.unsqueeze(taps, 2), padded, false), 2)
	response = c.mul(response, scalar(x.Elem, 1/float64(padded)))

	x = c.fft(c.modulate(x, chirp, padded), padded, false)
	// With the parts swapped before and after, a transform is its inverse. All three then share their tables.
	x = c.fft(c.swapParts(c.modulate(x, response, padded)), padded, false)
	return c.modulate(c.swapParts(x), chirp, n)
}

// swapParts exchanges the real and imaginary parts of signals.
func (c *call) swapParts(x *value) *value {
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.View(in[0], in[0].Shape, func(i []sym.Expr) []sym.Expr {
			return loop.Replace(i, 0, sym.Const(1).Sub(i[0]))
		})
	}, x)
}

// modulate multiplies each sample by its factor in table [part, sample], and cuts or pads the signals to a length.
func (c *call) modulate(x, table *value, length int) *value {
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		x, table := in[0], in[1]
		zero := loop.Int(x.Type, 0)
		return loop.Map(x.Type, []sym.Expr{sym.Const(2), sym.Const(length), x.Shape[2]}, func(i []sym.Expr) *loop.Expr {
			product := rotated(table, i[1], i[0], func(part sym.Expr) *loop.Expr { return x.AtOr(zero, part, i[1], i[2]) })
			return loop.If(loop.Below(i[1], table.Shape[1]), product, zero)
		})
	}, x, table)
}
