// Package layercase has the large layers of weft check. Each is timed on a device, and compared with the processor's result.
package layercase

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Layer is a graph with random inputs.
type Layer struct {
	Name string
	Work int    // operations or bytes
	Unit string // of Work in a nanosecond

	elem      tensor.DType
	tolerance float64 // of the error's norm, beside the result's
	build     func(maker) graph.Expr
}

// maker builds a layer's graph, and draws its inputs.
type maker struct {
	*graph.Graph
	elem   tensor.DType
	random *rand.Rand
	inputs *[]*tensor.Tensor
}

func (m maker) input(shape ...int) graph.Expr { return m.inputOf(m.elem, shape...) }

func (m maker) inputOf(t tensor.DType, shape ...int) graph.Expr {
	count := 1
	for _, size := range shape {
		count *= size
	}
	data := make([]byte, 0, t.Bytes(count)+8)
	for range count {
		bits := m.random.Uint64()
		if t.IsFloat() {
			bits = ir.FloatBits(tensor.Float32, m.random.NormFloat64())
		}
		if t == tensor.Float16 {
			bits = ir.Narrow(t, bits)
		}
		data = binary.LittleEndian.AppendUint64(data, bits)[:len(data)+t.Bytes(1)]
	}
	x, _ := tensor.FromBytes(t, shape, data) // The sizes agree.
	*m.inputs = append(*m.inputs, x)
	return m.Input(fmt.Sprint("x", len(*m.inputs)), tensor.Describe(t, shape...))
}

// Run returns the least time that a device takes for the layer, or how its result differs from the processor's.
func (l Layer) Run(ctx context.Context, device, processor *weft.Device) (time.Duration, error) {
	got, took, err := l.compute(ctx, device, 200*time.Millisecond)
	if err != nil {
		return 0, err
	}
	want, _, err := l.compute(ctx, processor, 0)
	if err != nil {
		return 0, fmt.Errorf("on the processor: %w", err)
	}
	var errorSquared, sizeSquared float64
	for i, x := range want {
		errorSquared += (got[i] - x) * (got[i] - x)
		sizeSquared += x * x
	}
	if relative := math.Sqrt(errorSquared / sizeSquared); !(relative <= l.tolerance) {
		return took, fmt.Errorf("the error is %.2g of the result, and %.2g is allowed", relative, l.tolerance)
	}
	return took, nil
}

// compute returns the layer's result, and the least time of the runs that follow it for so long.
func (l Layer) compute(ctx context.Context, device *weft.Device, timeFor time.Duration) (_ []float64, least time.Duration, err error) {
	var inputs []*tensor.Tensor
	g := graph.New(device)
	program, err := g.Compile(l.build(maker{g, l.elem, rand.New(rand.NewPCG(1, 2)), &inputs}))
	if err != nil {
		return nil, 0, err
	}
	defer func() { err = errors.Join(err, program.Close()) }()
	for i, x := range inputs {
		if inputs[i], err = device.Upload(x); err != nil {
			return nil, 0, err
		}
		defer func() { err = errors.Join(err, inputs[i].Close()) }()
	}
	outputs, err := program.RunWith(ctx, weft.RunOptions{OnDevice: true}, inputs...)
	if err != nil {
		return nil, 0, err
	}
	defer func() { err = errors.Join(err, outputs[0].Close()) }()
	least = math.MaxInt64
	for total := time.Duration(0); total < timeFor; {
		start := time.Now()
		if _, err := program.RunWith(ctx, weft.RunOptions{Into: outputs}, inputs...); err != nil {
			return nil, 0, err
		}
		took := max(time.Since(start), time.Microsecond) // Some clocks are coarse.
		least = min(least, took)
		total += took
	}
	values, err := outputs[0].Float64s()
	return values, least, err
}
