package cpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// patches is the template for a convolution by a filtering. Patches are the rows
// of one matrix product for each place in a patch. The transformed input is laid
// out as [band, place, run of channels, row in the band, channel in the run].
type patches struct {
	*kernel
	winograd
	bands
	grid   []sym.Expr // images, patches down, patches across
	panels sym.Expr
}

// manyBands is where bands alone give every core work, so that each work item
// can transform its own input and keep it in its cache.
const manyBands = 32

func (s scheduler) patches(n *loop.Nest, guards *sym.Guards, w winograd) []*emit.Launch {
	start := func() *patches {
		rows := n.Product.Rows
		at := len(rows) - 2
		p := &patches{kernel: s.start(n, guards), winograd: w, panels: sym.Count(n.Product.Columns).DivInt(usualWidth)}
		p.grid = []sym.Expr{sym.Count(rows[:at]), rows[at].Size.CeilDivInt(w.results()), rows[at+1].Size.CeilDivInt(w.results())}
		p.bands = p.newBands(sym.Product(p.grid), tallest(p.Caps, usualWidth/p.lanes))
		return p
	}
	p := start()
	bandCycles := p.places() * w.channels * p.height
	transformCycles := bandCycles / 2
	if !guards.AtMost(p.count, manyBands-1) {
		const together = 2
		local := p.newScratch(tensor.Float32, together*p.bandSize())
		cycles := p.panels.MulInt(bandCycles).AddInt(transformCycles).MulInt(together)
		return []*emit.Launch{p.eachItem([]sym.Expr{p.count.CeilDivInt(together)}, cycles, func(item []sym.Expr) {
			first := item[0].MulInt(together)
			p.eachBand(first, together, func(i, band sym.Expr) {
				p.eachRow(band, func(row, patch sym.Expr) { p.transformInput(local, i, row, patch) })
			})
			p.Loop(p.panels, func(panel sym.Expr) { p.convolve(local, sym.Expr{}, first, together, panel) })
		})}
	}

	// The guard keeps this small enough for any type of index.
	buffer := loop.NewBuffer("patches", tensor.Float32, p.count.MulInt(p.bandSize()))
	p.Writes(buffer)
	transform := p.eachItem([]sym.Expr{p.count, sym.Const(p.height)}, sym.Const(transformCycles/p.height), func(item []sym.Expr) {
		band, patch := item[0], p.first(item[0]).Add(item[1])
		p.either(patch, p.first(band.AddInt(1)), func() {
			p.transformInput(array{p.kernel, p.Memory(buffer), tensor.Float32}, band, item[1], patch)
		}, func() {})
	})
	p = start()
	together := 3
	if count, ok := p.count.Int(); ok {
		together = ceilDiv(count, ceilDiv(count, 4))
	}
	return []*emit.Launch{transform, p.eachItem([]sym.Expr{p.panels, p.count.CeilDivInt(together)}, sym.Const(together*bandCycles), func(item []sym.Expr) {
		first := item[1].MulInt(together)
		p.convolve(array{p.kernel, p.Memory(buffer), tensor.Float32}, first, first, together, item[0])
	})}
}

func (p *patches) places() int   { return p.patch() * p.patch() }
func (p *patches) bandSize() int { return p.places() * p.channels * p.height }

// transformed returns the offset in the transformed input of a run's first channel.
func (p *patches) transformed(band, place, run, row sym.Expr) sym.Expr {
	return sym.Dot([]sym.Expr{band, place, run, row}, sym.Consts(p.bandSize(), p.channels*p.height, usualWidth*p.height, usualWidth))
}

func (p *patches) eachBand(first sym.Expr, most int, body func(i, band sym.Expr)) {
	p.Between(sym.Expr{}, sym.Min(p.count.Sub(first), sym.Const(most)), sym.Const(most), func(i sym.Expr) { body(i, first.Add(i)) })
}

func (p *patches) eachRow(band sym.Expr, body func(row, patch sym.Expr)) {
	first := p.first(band)
	p.Between(sym.Expr{}, p.first(band.AddInt(1)).Sub(first), sym.Const(p.height), func(row sym.Expr) { body(row, first.Add(row)) })
}

// locate returns the scope of a patch's image, and the patch's first window.
func (p *patches) locate(patch sym.Expr) (image *emit.Scope, origin [2]sym.Expr) {
	rows := p.nest.Product.Rows
	at := sym.Unflatten(p.Wrap(p.Index(patch), p.bands.rows), p.grid)
	for axis := range origin {
		origin[axis] = p.Wrap(p.Index(at[1+axis]), p.grid[1+axis]).MulInt(p.results())
	}
	return p.Scope().WithFlat(rows[:len(rows)-2], p.Wrap(p.Index(at[0]), p.grid[0])), origin
}

func (p *patches) window(image *emit.Scope, y, x sym.Expr) *emit.Scope {
	rows := p.nest.Product.Rows
	return image.WithAll(rows[len(rows)-2:], []sym.Expr{y, x})
}

// inside returns whether the first tap of a window lies in the image along an axis.
func (p *patches) inside(axis int, window sym.Expr) *ir.Value {
	at := window.Add(p.start[axis])
	return p.Both(p.NonNegative(at), p.NonNegative(p.image[axis].AddInt(-1).Sub(at)))
}

// inTwoPasses transforms a square down its columns and then along its rows, through scratch.
func (p *patches) inTwoPasses(matrix [][]float64, column func(x sym.Expr) []*ir.Value, rows sym.Expr, row func(y sym.Expr, values []*ir.Value)) {
	side := p.patch()
	half := p.newScratch(tensor.Float32, len(matrix)*side*usualWidth)
	at := func(y, x sym.Expr) sym.Expr { return y.MulInt(side).Add(x).MulInt(usualWidth).Add(p.Lane(usualWidth)) }
	p.Loop(sym.Const(side), func(x sym.Expr) {
		for y, v := range p.transform(matrix, column(x)) {
			half.store(at(sym.Const(y), x), v)
		}
	})
	p.Between(sym.Expr{}, rows, sym.Const(len(matrix)), func(y sym.Expr) {
		values := make([]*ir.Value, side)
		for x := range values {
			values[x] = half.load(at(y, sym.Const(x)))
		}
		row(y, p.transform(matrix, values))
	})
}

func (p *patches) transformInput(to array, band, row, patch sym.Expr) {
	n := p.nest.Product
	element, _, _ := n.A.Read()
	image, origin := p.locate(patch)
	p.Loop(sym.Const(p.channels/usualWidth), func(run sym.Expr) {
		firstTap := image.WithFlat(n.Depth, run.MulInt(usualWidth).Add(p.Lane(usualWidth)))
		p.inTwoPasses(p.input, func(i sym.Expr) []*ir.Value {
			x := origin[1].Add(i)
			column := func(inside bool) func() []*ir.Value {
				return func() (values []*ir.Value) {
					for j := range p.patch() {
						v, y := p.Bits(ir.F32.WithLanes(usualWidth), 0), origin[0].AddInt(j)
						if inside {
							v = p.window(firstTap, y, x).Masked(p.inside(0, y)).Value(element)
						}
						values = append(values, p.Splat(v, usualWidth))
					}
					return values
				}
			}
			return p.IfElse(p.inside(1, x), column(true), column(false))
		}, sym.Const(p.patch()), func(y sym.Expr, values []*ir.Value) {
			for x, v := range values {
				to.store(p.transformed(band, y.MulInt(p.patch()).AddInt(x), run, row).Add(p.Lane(usualWidth)), v)
			}
		})
	})
}

// convolve does a panel for some bands from first on, the first of which is band kept of from.
func (p *patches) convolve(from array, kept, first sym.Expr, together int, panel sym.Expr) {
	n := p.nest.Product
	filter := array{p.kernel, p.Memory(n.B.Tensor), tensor.Float32}
	base := p.Scope().WithFlat(n.Columns, sym.Expr{}).WithFlat(n.Depth, sym.Expr{}).Resolve(n.B.Index[0])
	sums := p.newScratch(tensor.Float32, together*p.height*p.places()*usualWidth)
	sum := func(i, row, place sym.Expr) sym.Expr {
		return i.MulInt(p.height).Add(row).MulInt(p.places()).Add(place).MulInt(usualWidth).Add(p.Lane(usualWidth))
	}
	slice := p.channels * usualWidth
	p.Loop(sym.Const(p.places()), func(place sym.Expr) {
		weights := base.Add(panel.MulInt(p.places()).Add(place).MulInt(slice))
		p.eachBand(first, together, func(i, band sym.Expr) {
			p.withHeight(p.bands, band, func(_ sym.Expr, height int) {
				channel := func(depth []sym.Expr) sym.Expr { return depth[0].MulInt(usualWidth).Add(depth[1]) }
				for row, v := range p.multiply(tile{
					rows: height, vectors: 1, sum: ir.F32.WithLanes(usualWidth), depth: sym.Consts(p.channels/usualWidth, usualWidth),
					a: func(row int, depth []sym.Expr) *ir.Value {
						return from.load(p.transformed(kept.Add(i), place, depth[0], sym.Const(row)).Add(depth[1]))
					},
					b: func(_ int, depth []sym.Expr) *ir.Value {
						return filter.load(weights.Add(channel(depth).MulInt(usualWidth)).Add(p.Lane(usualWidth)))
					},
					prefetch: func(depth []sym.Expr) { // Each band fetches its share of the next place's weights.
						share := ceilDiv(usualWidth, together)
						ahead := weights.AddInt(slice).Add(i.MulInt(p.channels).Add(channel(depth)).MulInt(share))
						for line := 0; line < share*stepsInATurn; line += usualWidth {
							filter.prefetch(ahead.AddInt(line))
						}
					},
				}) {
					sums.store(sum(i, sym.Const(row), place), v)
				}
			})
		})
	})
	p.eachBand(first, together, func(i, band sym.Expr) {
		p.eachRow(band, func(row, patch sym.Expr) {
			p.transformOutput(patch, panel, func(place sym.Expr) *ir.Value { return sums.load(sum(i, row, place)) })
		})
	})
}

func (p *patches) transformOutput(patch, panel sym.Expr, sum func(place sym.Expr) *ir.Value) {
	n := p.nest.Product
	image, origin := p.locate(patch)
	image = image.WithFlat(n.Columns, panel.MulInt(usualWidth).Add(p.Lane(usualWidth)))
	height, width := n.Rows[len(n.Rows)-2].Size, last(n.Rows).Size
	p.inTwoPasses(p.output, func(x sym.Expr) (values []*ir.Value) {
		for y := range p.patch() {
			values = append(values, sum(x.AddInt(y*p.patch())))
		}
		return values
	}, sym.Min(height.Sub(origin[0]), sym.Const(p.results())), func(y sym.Expr, values []*ir.Value) {
		for i, v := range values {
			x := origin[1].AddInt(i)
			p.either(x, width, func() { p.window(image, origin[0].Add(y), x).Given(n.Result, v).Store(p.nest.Stores...) }, func() {})
		}
	})
}
