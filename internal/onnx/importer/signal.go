package importer

import (
	"math"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

func init() {
	for name, terms := range map[string][3]float64{
		"HannWindow": {0.5, -0.5}, "HammingWindow": {25.0 / 46, -21.0 / 46}, "BlackmanWindow": {0.42, -0.5, 0.08},
	} {
		defineOne(name, func(c *call) *value { return cosineWindow(c, terms) })
	}
	defineOne("DFT", fourier)
	defineOne("STFT", shortTimeFourier)
	defineOne("MelWeightMatrix", melWeights)
}

// maxSignalTable bounds the elements of the tables that the host computes.
const maxSignalTable = 1 << 22

// length returns an input that holds the length of a table.
func (c *call) length(slot int) int {
	n := only(c, slot, c.intsOf(c.in(slot)))
	c.check(n > 0 && n <= maxSignalTable, "input %d is %d; it must lie in [1, %d]", slot, n, maxSignalTable)
	return n
}

// table returns numbers as a vector of the node's output_datatype.
func (c *call) table(numbers []float64) *value {
	t := c.elementType("output_datatype", tensor.Float32)
	return c.cast(floatVector(lower.InterpolatedType(t), numbers), t)
}

func cosineWindow(c *call, terms [3]float64) *value {
	window := make([]float64, c.length(0))
	period := float64(len(window) - 1 + c.int("periodic", 1))
	for i := range window {
		angle := 2 * math.Pi * float64(i) / period
		window[i] = terms[0] + terms[1]*math.Cos(angle) + terms[2]*math.Cos(2*angle)
	}
	return c.table(window)
}

func fourier(c *call) *value {
	x, axis := c.ranked(0, 2), c.int("axis", 1)
	if c.version >= 20 {
		axis = entry(c.listed("axis", 2), 0, -2)
	}
	axis = c.axis(axis, x.rank())
	c.check(axis < x.rank()-1, "the last axis holds real and imaginary parts, and cannot be transformed")
	isInverse := c.flag("inverse")
	isOneSided := c.flag("onesided")
	var n int
	switch {
	case c.optional(1) != nil:
		n = c.length(1)
	case isInverse && isOneSided:
		n = 2 * (c.static(x.Shape[axis])[0] - 1)
	default:
		n = c.static(x.Shape[axis])[0]
	}
	y := c.transform(c.moveAxis(x, axis, x.rank()-2), spectrum{length: n, isInverse: isInverse, isOneSided: isOneSided})
	return c.moveAxis(y, x.rank()-2, axis)
}

func shortTimeFourier(c *call) *value {
	x := c.ranked(0, 2)
	step := c.length(1)
	window := c.optional(2)
	c.check(x.rank() <= 3, "the signal is %v; it must have 2 or 3 axes", x.Type)
	if x.rank() == 2 {
		x = c.unsqueeze(x, 2)
	}
	var n int
	if c.optional(3) != nil {
		n = c.length(3)
	} else {
		n = c.static(c.in(2).count())[0]
	}
	c.atMost(sym.Const(n), x.Shape[1], "the signal is shorter than one frame of %d", n)
	shape := []sym.Expr{x.Shape[0], x.Shape[1].AddInt(-n).DivInt(step).AddInt(1), sym.Const(n), x.Shape[2]}
	frames := c.view(x, shape, func(i []sym.Expr) []sym.Expr { return []sym.Expr{i[0], i[1].MulInt(step).Add(i[2]), i[3]} })
	if window != nil {
		frames = c.mul(frames, c.along(window, 0, 2))
	}
	return c.transform(frames, spectrum{length: n, isOneSided: c.int("onesided", 1) != 0})
}

func melWeights(c *call) *value {
	bands, length, rate := c.length(0), c.length(1), float64(c.length(2))
	mel := func(slot int) float64 { return math.Log10(1 + only(c, slot, c.floatsOf(c.in(slot)))/700) }
	low, high, bins := mel(3), mel(4), length/2+1
	c.check(bins*bands <= maxSignalTable, "the matrix may have %d elements", maxSignalTable)
	edge := func(i int) float64 {
		hertz := 700 * (math.Pow(10, low+float64(i)*(high-low)/float64(bands+2)) - 1)
		return math.Floor(float64(length+1) * hertz / rate)
	}
	weights := make([]float64, bins*bands)
	for band := range bands {
		left := edge(band)
		centre := edge(band + 1)
		right := edge(band + 2)
		for bin := range bins {
			switch at := float64(bin); {
			case at == centre:
				weights[bin*bands+band] = 1
			case at > left && at < centre:
				weights[bin*bands+band] = (at - left) / (centre - left)
			case at > centre && at < right:
				weights[bin*bands+band] = (right - at) / (right - centre)
			}
		}
	}
	return c.reshape(c.table(weights), sym.Consts(bins, bands)...)
}
