package vulkan

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/tensor"
)

// Vulkan does not promise all that kernels rest on. So a device runs a small
// kernel when it opens, and what it is offered depends on what that shows.

// findings is what a probe shows.
type findings struct {
	splitsFMA32, splitsFMA64 bool
	keepsOrder               bool // it neither fuses a product into a sum, nor reorders sums
	hasSubgroups             bool // they are runs of threads, which meet again after branches and loops
}

// The probe's buffer has these slots of 8 bytes, and then a word for each thread.
const (
	slotFactor = iota // twice, so that the driver shares no product
	slotSameFactor
	slotAddend
	slotFactor64
	slotAddend64
	slotFraction
	slotFused
	slotFused64
	slotUnfused
	slotRounded
	probeSlots
)

const (
	// The squares of these end in a bit that only a fused multiply-add keeps.
	probeFactor, probeLastBit     = 1 + 0x1p-12, 0x1p-24
	probeFactor64, probeLastBit64 = 1 + 0x1p-27, 0x1p-54
	probeThreads                  = 128
)

// adapt probes the device until its settings hold. It refuses a driver that none suit.
func (d *device) adapt() error {
	for {
		found, err := d.probe()
		if err != nil {
			return fmt.Errorf("probing the driver: %w", err)
		}
		switch {
		case !found.keepsOrder && d.target.TrustsOrder:
			d.target.TrustsOrder = false
		case !found.keepsOrder:
			return fmt.Errorf("the driver of %s is %w: it fuses or reorders arithmetic that forbids it",
				d.adapter.Name, backend.ErrUnsupported)
		case !found.hasSubgroups && d.target.SubgroupSize > 1:
			d.halveSubgroups()
		case !found.hasSubgroups:
			return fmt.Errorf("the driver of %s is %w: it gets a loop of integers wrong", d.adapter.Name, backend.ErrUnsupported)
		default:
			d.target.SplitsFMA32 = d.target.SplitsFMA32 || found.splitsFMA32
			d.target.SplitsFMA64 = d.target.SplitsFMA64 || found.splitsFMA64
			d.describeCapabilities()
			return d.probeFragments()
		}
	}
}

// halveSubgroups leaves the size to the driver, and counts on fewer threads of it. Shuffles of few lanes work in more.
func (p *physical) halveSubgroups() {
	p.target.SubgroupSize /= 2
	p.target.ExactSubgroups = false
	p.describeCapabilities()
}

func (d *device) probe() (findings, error) {
	memory, err := d.Allocate(8*probeSlots+4*probeThreads, backend.OnHost)
	if err != nil {
		return findings{}, err
	}
	defer memory.Release()
	data := memory.Bytes()
	for i := range data {
		data[i] = 0xff // NaN
	}
	put := func(slot int, t tensor.DType, x float64) {
		binary.LittleEndian.PutUint64(data[8*slot:], ir.FloatBits(t, x))
	}
	put(slotFactor, tensor.Float32, probeFactor)
	put(slotSameFactor, tensor.Float32, probeFactor)
	put(slotAddend, tensor.Float32, probeLastBit-probeFactor*probeFactor)
	put(slotFactor64, tensor.Float64, probeFactor64)
	put(slotAddend64, tensor.Float64, probeLastBit64-probeFactor64*probeFactor64)
	put(slotFraction, tensor.Float32, 0.25)

	if err := d.runOnce(probeKernel(d.adapter.Caps), backend.Whole(memory)); err != nil {
		return findings{}, err
	}
	single := func(slot int) float32 { return math.Float32frombits(binary.LittleEndian.Uint32(data[8*slot:])) }
	fused64 := math.Float64frombits(binary.LittleEndian.Uint64(data[8*slotFused64:]))
	found := findings{
		splitsFMA32:  single(slotFused) != probeLastBit,
		splitsFMA64:  d.target.Float64 && fused64 != probeLastBit64,
		keepsOrder:   single(slotUnfused) == 0 && single(slotRounded) == 0,
		hasSubgroups: true,
	}
	for thread := range probeThreads {
		if binary.LittleEndian.Uint32(data[8*probeSlots+4*thread:]) != subgroupAnswer(thread, d.target.SubgroupSize) {
			found.hasSubgroups = false
		}
	}
	return found, nil
}

func (d *device) runOnce(source *ir.Kernel, buffers ...backend.Span) error {
	kernels, err := d.Load([]*ir.Kernel{source})
	if err != nil {
		return err
	}
	defer kernels[0].Release()
	r, err := d.Record([]backend.Command{backend.Dispatch{Kernel: kernels[0], Buffers: buffers, Groups: [3]int{1, 1, 1}}})
	if err != nil {
		return err
	}
	defer r.Release()
	return r.Run(context.Background())
}

func probeKernel(caps ir.Capabilities) *ir.Kernel {
	b := ir.NewBuilder("probe", ir.Threads, caps)
	b.Kernel.GroupSize[0] = probeThreads
	memory := b.Buffer(false)
	thread := b.Position(ir.ThreadID, 0)
	b.If(b.OpInt(ir.Eq, thread, 0), func() { probeArithmetic(b, memory) })
	b.Store(ir.Access{Memory: memory, Elem: tensor.Int32, Offset: 2 * probeSlots}, thread, probeSubgroups(b, thread), nil)
	return b.Finish()
}

func probeArithmetic(b *ir.Builder, memory *ir.Memory) {
	const shifter = 0x1.8p23 // Adding it rounds to a whole number, as the maths library does.
	zero := b.Int(ir.I32, 0)
	at := func(slot int, t tensor.DType) ir.Access {
		return ir.Access{Memory: memory, Elem: t, Offset: 8 * slot / t.Bytes(1)}
	}
	load := func(slot int, t tensor.DType) *ir.Value { return b.Load(at(slot, t), 1, zero, nil) }
	store := func(slot int, x *ir.Value) { b.Store(at(slot, x.Type.Elem), zero, x, nil) }

	factor := load(slotFactor, tensor.Float32)
	same := load(slotSameFactor, tensor.Float32)
	addend := load(slotAddend, tensor.Float32)
	shifted := b.Add(load(slotFraction, tensor.Float32), b.Float(ir.F32, shifter))
	store(slotFused, b.Op(ir.FMA, factor, factor, addend))
	store(slotUnfused, b.Add(b.Mul(same, same), addend))
	store(slotRounded, b.Add(shifted, b.Float(ir.F32, -shifter)))
	if !b.Caps.NoFloat64 {
		factor = load(slotFactor64, tensor.Float64)
		store(slotFused64, b.Op(ir.FMA, factor, factor, load(slotAddend64, tensor.Float64)))
	}
}

// probeSubgroups parts the threads at a loop and a branch. Then each mixes in its
// neighbours' numbers, and a ballot of which of them are odd.
func probeSubgroups(b *ir.Builder, thread *ir.Value) *ir.Value {
	turn := func(_ *ir.Value, x []*ir.Value) []*ir.Value {
		return []*ir.Value{b.Add(b.Mul(x[0], x[0]), thread)}
	}
	x := b.IfElse(b.OpInt(ir.Eq, b.OpInt(ir.And, thread, 4), 0), func() []*ir.Value {
		return b.For(b.Int(ir.I32, 0), b.OpInt(ir.And, thread, 3), b.Int(ir.I32, 1), []*ir.Value{thread}, turn)
	}, func() []*ir.Value { return []*ir.Value{b.OpInt(ir.Shr, thread, 3)} })[0]

	everyThread := b.Bits(ir.U32, 1<<min(b.Caps.SubgroupSize, ballotBits)-1)
	votes := b.Ballot(b.OpInt(ir.Ne, b.OpInt(ir.And, x, 1), 0), everyThread)
	for distance := 1; distance < b.Caps.SubgroupSize; distance *= 2 {
		x = b.Add(b.OpInt(ir.Mul, x, 3), b.ShuffleXor(x, distance))
	}
	return b.Add(x, b.Bitcast(votes, tensor.Int32))
}

const ballotBits = 32

// subgroupAnswer returns what probeSubgroups should give a thread.
func subgroupAnswer(thread, size int) uint32 {
	var mixed func(thread, threads int) uint32
	mixed = func(thread, threads int) uint32 {
		if half := threads / 2; half > 0 {
			return 3*mixed(thread, half) + mixed(thread^half, half)
		}
		if thread&4 != 0 {
			return uint32(thread >> 3)
		}
		x := uint32(thread)
		for range thread & 3 {
			x = x*x + uint32(thread)
		}
		return x
	}
	answer := mixed(thread, size)
	voters := min(size, ballotBits)
	for i := range voters {
		answer += mixed(thread/voters*voters+i, 1) & 1 << i
	}
	return answer
}
