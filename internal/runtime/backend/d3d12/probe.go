package d3d12

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/dxbc"
	"github.com/weft/weft/tensor"
)

// probe runs a few tiny kernels to learn what Direct3D leaves to the driver, and what vkd3d gets wrong.
func (d *device) probe() error {
	p := prober{device: d}
	t := &d.target
	t.Float64 = !d.adapter.Caps.NoFloat64

	for t.FMA < dxbc.EmulatedFMA && !p.fuses(tensor.Float32, 0x1p-20) {
		t.FMA++
	}
	t.SplitsDoubleFMA = t.Float64 && !p.fuses(tensor.Float64, 0x1p-40)
	if d.adapter.OverVulkan {
		t.NoMulHi = !p.multipliesHigh()
		t.CutsLoops = !p.finishesLoops()
	}

	d.adapter.Caps.SplitsFMA = t.FMA == dxbc.EmulatedFMA
	if t.CutsLoops { // Only lavapipe does that.
		d.adapter.Kind = backend.Software
		d.adapter.Caps.Multiprocessors = 2
		d.adapter.Caps.MaxBuffers--
	}
	return p.err
}

// prober keeps the first error.
type prober struct {
	device *device
	err    error
}

// fuses reports whether (1+e)(1-e) - 1 keeps the e² that rounding the product would lose.
func (p *prober) fuses(t tensor.DType, e float64) bool {
	fma := func(b *ir.Builder, x []*ir.Value) *ir.Value { return b.Op(ir.FMA, x...) }
	got, err := p.compute(t, fma, ir.FloatBits(t, 1+e), ir.FloatBits(t, 1-e), ir.FloatBits(t, -1))
	p.err = errors.Join(p.err, err)
	return err != nil || got == ir.FloatBits(t, -e*e)
}

// multipliesHigh takes a refusal of the kernel for a no.
func (p *prober) multipliesHigh() bool {
	both := func(b *ir.Builder, x []*ir.Value) *ir.Value {
		signed := b.Bitcast(x[0], tensor.Int32)
		return b.Add(b.Op(ir.MulHi, x[0], x[0]), b.Bitcast(b.Op(ir.MulHi, signed, signed), tensor.Uint32))
	}
	got, err := p.compute(tensor.Uint32, both, 1<<31)
	return err == nil && got == 1<<31
}

func (p *prober) finishesLoops() bool {
	const turns = math.MaxUint16 + 10
	count := func(b *ir.Builder, x []*ir.Value) *ir.Value {
		zero, one := b.Int(ir.I32, 0), b.Int(ir.I32, 1)
		return b.For(zero, x[0], one, []*ir.Value{zero}, func(i *ir.Value, last []*ir.Value) []*ir.Value {
			return []*ir.Value{b.Op(ir.Max, last[0], i)}
		})[0]
	}
	got, err := p.compute(tensor.Int32, count, turns)
	p.err = errors.Join(p.err, err)
	return got == turns-1
}

// compute runs f on one thread. Its operands come from memory, so that the driver can fold nothing.
func (p *prober) compute(t tensor.DType, f func(*ir.Builder, []*ir.Value) *ir.Value, operands ...uint64) (uint64, error) {
	d := p.device
	const slotBytes = 8
	memory, err := d.Allocate(slotBytes*len(operands), forStaging)
	if err != nil {
		return 0, err
	}
	defer memory.Release()

	b := ir.NewBuilder("probe", ir.Threads, d.adapter.Caps)
	at := ir.Access{Memory: b.Buffer(false), Elem: t}
	var values []*ir.Value
	for i, bits := range operands {
		binary.LittleEndian.PutUint64(memory.Bytes()[slotBytes*i:], bits)
		values = append(values, b.Load(at, 1, b.Int(ir.I32, int64(slotBytes*i/t.Bytes(1))), nil))
	}
	b.Store(at, b.Int(ir.I32, 0), f(b, values), nil)
	kernel, err := d.load(b.Finish(), d.target)
	if err != nil {
		return 0, err
	}
	defer kernel.Release()

	err = d.runOneGroup(kernel, backend.Whole(memory))
	return binary.LittleEndian.Uint64(memory.Bytes()), err
}

func (d *device) runOneGroup(k backend.Kernel, buffers ...backend.Span) error {
	r, err := d.Record([]backend.Command{backend.Dispatch{Kernel: k, Buffers: buffers, Groups: [3]int{1, 1, 1}}})
	if err != nil {
		return err
	}
	defer r.Release()
	return r.Run(context.Background())
}

// probeTables finds out vkd3d 1.6, which ignores a table of descriptors if Vulkan lacks descriptor indexing.
func (d *device) probeTables() error {
	if !d.adapter.OverVulkan {
		return nil
	}
	b := ir.NewBuilder("probe", ir.Threads, d.adapter.Caps)
	b.Store(ir.Access{Memory: b.Buffer(false), Elem: tensor.Int32}, b.Int(ir.I32, 0), b.Int(ir.I32, 1), nil)
	shader, err := dxbc.Compile(b.Finish(), d.target)
	if err != nil {
		return err
	}
	k, err := d.loadContainer(backend.Container{Code: shader.Bytes(), Bindings: []backend.ContainerBinding{{Class: 'b'}, {Class: 'u'}}})
	if err != nil {
		return err
	}
	defer k.Release()
	memory, err := d.Allocate(granule, forStaging)
	if err != nil {
		return err
	}
	defer memory.Release()
	clear(memory.Bytes())
	if err := d.runOneGroup(k, backend.Whole(memory), backend.Whole(memory)); err != nil || memory.Bytes()[0] == 1 {
		return err
	}
	return fmt.Errorf("DXIL and Native DXBC are %w here: this vkd3d ignores tables of descriptors", backend.ErrUnsupported)
}
