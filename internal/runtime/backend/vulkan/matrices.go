package vulkan

import (
	"encoding/binary"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
	"github.com/weft/weft/tensor"
)

// emulatesMatrices reports whether the driver offers matrices that the GPU may have no units for. Mesa's does for
// Intel's integrated GPUs before Xe2, whose least subgroup is 8. Multiply-adds run faster, and compile far sooner.
func (p *physical) emulatesMatrices() bool {
	isBeforeXe2 := p.sizeLimits.MinSubgroupSize < 16
	return p.limits12.DriverID == vk.DriverIDIntelOpenSourceMesa && p.adapter.Kind != backend.Discrete && isBeforeXe2
}

// matrixShapes lists the products of 16-bit floats into float32, and of bytes into 32-bit integers.
func (p *physical) matrixShapes() (shapes []ir.MatrixShape) {
	if !p.target.ExactSubgroups || p.emulatesMatrices() || !all(p.features12.VulkanMemoryModel, p.features12.ShaderFloat16) {
		return nil
	}
	type pair struct{ operand, sum uint32 }
	operands := map[pair]tensor.DType{{vk.ComponentTypeFloat16KHR, vk.ComponentTypeFloat32KHR}: tensor.Float16}
	if all(p.bfloat16.ShaderBFloat16Type, p.bfloat16.ShaderBFloat16CooperativeMatrix) {
		operands[pair{vk.ComponentTypeBfloat16KHR, vk.ComponentTypeFloat32KHR}] = tensor.BFloat16
	}
	if p.target.Narrow {
		operands[pair{vk.ComponentTypeSint8KHR, vk.ComponentTypeSint32KHR}] = tensor.Int8
		operands[pair{vk.ComponentTypeUint8KHR, vk.ComponentTypeUint32KHR}] = tensor.Uint8
	}
	for _, m := range p.matrices {
		elem, known := operands[pair{m.AType, m.CType}]
		if known && m.Scope == vk.ScopeSubgroupKHR && m.BType == m.AType && m.ResultType == m.CType && m.SaturatingAccumulation == 0 {
			shapes = append(shapes, ir.MatrixShape{M: int(m.MSize), N: int(m.NSize), K: int(m.KSize), Operand: elem, Accumulator: ir.SumType(elem)})
		}
	}
	return shapes
}

// The shape of mma.sync.
const (
	warpThreads = 32
	mmaRows     = 16
	mmaColumns  = 8
)

// warpProducts lists the forms of mma.sync that NVIDIA's cooperative matrices may stand for.
func (p *physical) warpProducts(shapes []ir.MatrixShape) []ir.MatrixInstruction {
	// Multiply-adds in a cycle of a multiprocessor. The data centre's GPUs have twice as many as the others.
	const halfRate, dataCentreHalfRate = 512, 1024
	if p.adapter.Vendor != backend.NVIDIA || p.target.SubgroupSize != warpThreads || p.isDisabled("fragments") {
		return nil
	}
	rate := float64(halfRate)
	if p.warpsPerProcessor >= 64 {
		rate = dataCentreHalfRate
	}
	return slices.DeleteFunc(ir.MatrixInstructions(ir.WarpMultiply, rate, 2*rate), func(in ir.MatrixInstruction) bool {
		narrow := ir.MatrixShape{M: in.M, N: in.N, K: in.K, Operand: in.A, Accumulator: in.Sum}
		wide := narrow
		wide.N *= 2
		hasNarrow := slices.Contains(shapes, narrow) || in.A == tensor.BFloat16 // for which the wide form stands in
		return in.A != in.B || !hasNarrow || !slices.Contains(shapes, wide)
	})
}

// probeFragments keeps those of the device's WarpMultiply instructions that give what mma.sync would.
func (d *device) probeFragments() error {
	forms := d.adapter.Caps.Matrices
	if len(forms) == 0 {
		return nil
	}
	const results = warpThreads * probeLanes
	memory, err := d.Allocate(4*results*len(forms), backend.OnHost)
	if err != nil {
		return err
	}
	defer memory.Release()
	b := ir.NewBuilder("probe of fragments", ir.Threads, d.adapter.Caps)
	b.Kernel.GroupSize[0] = warpThreads
	out := b.Buffer(false)
	for i, form := range forms {
		at := ir.Access{Memory: out, Elem: tensor.Int32, Offset: i * results}
		b.Store(at, b.OpInt(ir.Mul, b.Position(ir.ThreadID, 0), probeLanes), b.Convert(probeProduct(b, form), tensor.Int32), nil)
	}
	if err := d.runOnce(b.Finish(), backend.Whole(memory)); err != nil {
		return err
	}
	d.adapter.Caps.Matrices = nil
	for i, form := range forms {
		if isProbeProduct(form, memory.Bytes()[4*i*results:]) {
			d.adapter.Caps.Matrices = append(d.adapter.Caps.Matrices, form)
		}
	}
	return nil
}

// The probe's operands are small whole numbers, which follow no pattern along either axis.
const (
	probeLanes             = 8 // of a thread's results
	probeModulus           = 23
	probeStepA, probeStepB = 5, 7
)

func probeElement(outer, depth, step int) int {
	return (outer*step + depth*(outer+depth+1)) % probeModulus
}

// probeProduct returns the thread's results. A second operand of 16-bit floats must also be what a load gives.
func probeProduct(b *ir.Builder, form ir.MatrixInstruction) *ir.Value {
	thread := b.Position(ir.ThreadID, 0)
	row, inQuad := b.OpInt(ir.Shr, thread, 2), b.OpInt(ir.And, thread, 3)
	perWord := 32 / form.A.Bits()
	// word returns the thread's word of the fragment that starts at (top, left).
	word := func(top, left, step int) *ir.Value {
		var elements []*ir.Value
		for i := range perWord {
			outer, depth := b.OpInt(ir.Add, row, top), b.OpInt(ir.Add, b.OpInt(ir.Mul, inQuad, perWord), left+i)
			sum := b.Add(b.OpInt(ir.Mul, outer, step), b.Mul(depth, b.OpInt(ir.Add, b.Add(outer, depth), 1)))
			elements = append(elements, b.OpInt(ir.Rem, sum, probeModulus))
		}
		if form.A.IsFloat() {
			return b.PackPair(form.A, b.Convert(elements[0], tensor.Float32), b.Convert(elements[1], tensor.Float32))
		}
		packed := elements[0]
		for i, x := range elements[1:] {
			packed = b.Op(ir.Or, packed, b.OpInt(ir.Shl, x, 8*(i+1)))
		}
		return b.Bitcast(packed, tensor.Uint32)
	}
	half := form.K / 2
	x := b.Pack(word(0, 0, probeStepA), word(8, 0, probeStepA), word(0, half, probeStepA), word(8, half, probeStepA))
	y := b.Pack(word(0, 0, probeStepB), word(8, 0, probeStepB), word(0, half, probeStepB), word(8, half, probeStepB))
	if form.A.IsFloat() {
		const lineWords = ir.MatrixDepthBytes / 4
		shared := b.Local(ir.Shared, mmaRows*ir.MatrixDepthBytes)
		own := b.Add(b.OpInt(ir.Mul, row, lineWords), inQuad)
		for i := range 4 {
			offset := i%2*mmaColumns*lineWords + i/2*lineWords/2
			b.Store(ir.Access{Memory: shared, Elem: tensor.Uint32, Offset: offset}, own, b.Extract(y, i), nil)
		}
		b.Barrier()
		layout := ir.Cooperative{Stride: form.K, ColumnMajor: true}
		loaded := b.CooperativeFragments(b.CooperativeLoad(ir.FragmentMatrix(form.A), shared, b.Int(ir.I32, 0), 0, layout))
		y = b.Op(ir.And, loaded, y)
	}
	// The narrow product goes on into the left of the wide one.
	types := ir.WarpProduct{A: form.A, B: form.B}
	zero := b.Bits(ir.Scalar(form.Sum), 0)
	left := b.WarpMultiply(types, x, b.Pack(b.Extract(y, 0), b.Extract(y, 2)), b.Splat(zero, 4))
	sums := b.Pack(b.Extract(left, 0), b.Extract(left, 1), b.Extract(left, 2), b.Extract(left, 3), zero, zero, zero, zero)
	return b.WarpMultiply(types, x, y, sums)
}

func isProbeProduct(form ir.MatrixInstruction, results []byte) bool {
	for i := range warpThreads * probeLanes {
		thread, lane := i/probeLanes, i%probeLanes
		row := thread/4 + lane/2%2*8
		column := lane/4*mmaColumns + thread%4*2 + lane%2
		want := 0
		for depth := range form.K {
			want += probeElement(row, depth, probeStepA) * probeElement(column, depth, probeStepB)
		}
		if column < mmaColumns {
			want *= 2
		}
		if binary.LittleEndian.Uint32(results[4*i:]) != uint32(want) {
			return false
		}
	}
	return true
}
