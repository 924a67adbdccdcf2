package ptx_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/ptxtest"
	"github.com/weft/weft/tensor"
)

var computeTypes = []tensor.DType{tensor.Bool, tensor.Float32, tensor.Float64, tensor.Int32, tensor.Uint32, tensor.Int64, tensor.Uint64}

// mapping builds a kernel that stores each of f's results for two loaded operands.
func mapping(from tensor.DType, f func(b *ir.Builder, x, y *ir.Value) []*ir.Value) *ir.Kernel {
	b := ir.NewBuilder(from.String(), ir.Threads, ptxtest.Capabilities(ptx.Hopper))
	in, out, i := b.Buffer(true), b.Buffer(false), b.Position(ir.ThreadID, 0)
	x, y := b.Load(ir.Access{Memory: in, Elem: from}, 1, i, nil), b.Load(ir.Access{Memory: in, Elem: from, Offset: 1}, 1, i, nil)
	for n, v := range f(b, x, y) {
		b.Store(ir.Access{Memory: out, Elem: v.Type.Elem, Offset: 8 * n}, i, v, nil)
	}
	return b.Finish()
}

func allArithmetic(b *ir.Builder, x, y *ir.Value) (results []*ir.Value) {
	t := x.Type.Elem
	unary, binary := []ir.Op{ir.Not}, []ir.Op{ir.And, ir.Or, ir.Xor}
	if t.IsFloat() {
		unary, binary = []ir.Op{ir.Sqrt, ir.Floor, ir.Ceil, ir.Trunc, ir.RoundEven}, nil
		results = append(results, b.Op(ir.FMA, x, y, x))
	} else if t.IsInteger() {
		unary, binary = append(unary, ir.PopCount, ir.LeadingZeros), append(binary, ir.Rem, ir.MulHi, ir.Shl, ir.Shr)
	}
	if t != tensor.Bool {
		unary, binary = append(unary, ir.Neg, ir.Abs), append(binary, ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Min, ir.Max, ir.Lt, ir.Le)
		results = append(results, b.ReduceLanes(ir.Max, b.Add(b.Iota(x.Type.WithLanes(4)), x)))
	}
	if t == tensor.Float32 {
		unary = append(unary, ir.Exp2Estimate, ir.RecipEstimate, ir.RsqrtEstimate)
		results = append(results, b.Op(ir.FromHalf, b.Op(ir.ToHalf, x)))
	}
	for _, op := range unary {
		results = append(results, b.Op(op, x))
	}
	for _, op := range append(binary, ir.Eq, ir.Ne) {
		results = append(results, b.Op(op, x, y))
	}
	for _, to := range computeTypes {
		results = append(results, b.Convert(x, to))
	}
	return append(results, b.Select(b.Op(ir.Eq, x, y), x, y), b.ShuffleXor(x, 1), b.Int(x.Type, 1))
}

func allControl(b *ir.Builder, x, y *ir.Value) []*ir.Value {
	swapped := b.For(x, y, b.Int(x.Type, 2), []*ir.Value{x, y}, func(_ *ir.Value, c []*ir.Value) []*ir.Value {
		return b.IfElse(b.Op(ir.Lt, c[0], c[1]), func() []*ir.Value { return []*ir.Value{c[1], c[0]} }, func() []*ir.Value { return c })
	})
	for _, m := range []*ir.Memory{b.Kernel.Buffers[1], b.Local(ir.Shared, 64)} {
		at := ir.Access{Memory: m, Elem: x.Type.Elem}
		for _, op := range []ir.Op{ir.Add, ir.Min, ir.Max, ir.And, ir.Or, ir.Xor, ir.Exchange} {
			b.Atomic(op, at, x, y)
		}
		b.Atomic(ir.CompareExchange, at, x, x, y)
		b.Prefetch(at, x)
	}
	b.Barrier()
	b.Fence()
	members := b.Ballot(b.Op(ir.Lt, x, y), b.Int(ir.U32, -1))
	b.Shuffle(x, members, members)
	return b.While(swapped, func(c []*ir.Value) (*ir.Value, []*ir.Value) {
		return b.Op(ir.Ne, c[0], y), []*ir.Value{b.Add(c[0], c[1]), c[0]}
	})
}

func allAccesses(elem tensor.DType) *ir.Kernel {
	return mapping(tensor.Int32, func(b *ir.Builder, i, j *ir.Value) []*ir.Value {
		for _, m := range []*ir.Memory{b.Kernel.Buffers[1], b.Local(ir.Shared, 256), b.Local(ir.Private, 256)} {
			for _, lanes := range []int{1, 2, 7, 16} {
				at := ir.Access{Memory: m, Elem: elem, Align: 16, Offset: -16}
				v := b.Load(at, lanes, i, b.Op(ir.Lt, i, j))
				b.Store(at, j, b.Select(b.Op(ir.Eq, i, j), v, b.Int(v.Type, 1)), nil)
			}
			at, each := ir.Access{Memory: m, Elem: elem, Offset: 1 << 33}, b.Add(b.Iota(ir.I32.WithLanes(2)), i)
			b.Store(at, each, b.Load(at, 2, b.Convert(j, tensor.Int64), b.Op(ir.Lt, each, j)), nil)
		}
		return nil
	})
}

func TestEveryPortableInstructionAssembles(t *testing.T) {
	kernels := []*ir.Kernel{mapping(tensor.Int32, allControl), mapping(tensor.Int64, allControl)}
	for _, elem := range computeTypes {
		kernels = append(kernels, mapping(elem, allArithmetic))
	}
	for _, elem := range append([]tensor.DType{tensor.Float16, tensor.BFloat16, tensor.Int8, tensor.Uint16}, computeTypes[:3]...) {
		kernels = append(kernels, allAccesses(elem))
	}
	for _, arch := range []ptx.Arch{ptx.Pascal, ptx.Turing, 86, ptx.Hopper, 120} {
		t.Run(fmt.Sprint(arch), func(t *testing.T) { ptxtest.Assemble(t, arch, kernels...) })
	}
}

func compile(t *testing.T, k *ir.Kernel) string {
	t.Helper()
	program, err := ptx.Compile(k, ptx.Hopper)
	if err != nil {
		t.Fatal(err)
	}
	return program.Text
}

func TestAlignedHalvesMoveSixteenBytesAndConvertInPairs(t *testing.T) {
	text := compile(t, mapping(tensor.Int32, func(b *ir.Builder, i, _ *ir.Value) []*ir.Value {
		from, to := ir.Access{Memory: b.Kernel.Buffers[0], Elem: tensor.Float16, Align: 8}, ir.Access{Memory: b.Kernel.Buffers[1], Elem: tensor.Float16, Align: 8}
		v := b.Load(from, 8, i, nil)
		b.Store(to, i, b.Mul(v, v), nil)
		b.Store(to, b.OpInt(ir.Add, i, 8), v, nil) // A copy needs no conversion.
		return nil
	}))
	for instruction, want := range map[string]int{"ld.global.v4.b32": 1, ".nc": 0, "st.global.v4.b32": 2, "cvt.rn.f16x2.f32": 4} {
		if got := strings.Count(text, instruction); got != want {
			t.Errorf("%d of %s, want %d:\n%s", got, instruction, want, text)
		}
	}
	if strings.Index(text, "griddepcontrol.wait") > strings.Index(text, "ld.global") {
		t.Errorf("the kernel reads before the earlier one has ended:\n%s", text)
	}
}

func TestSettledBufferIsReadBeforeTheWait(t *testing.T) {
	k := mapping(tensor.Int32, func(_ *ir.Builder, x, _ *ir.Value) []*ir.Value { return []*ir.Value{x} })
	k.Attr = ir.Launch{Settled: []int{0}}
	before, after, _ := strings.Cut(compile(t, k), "griddepcontrol.wait")
	if !strings.Contains(before, "ld.global") || !strings.Contains(after, "st.global") {
		t.Errorf("the wait lies between:\n%s\nand:\n%s", before, after)
	}
}

func TestKernelNameStaysText(t *testing.T) {
	k := mapping(tensor.Int32, allControl)
	k.Name = "x() { trap; }\n// ü\x00"
	if text := compile(t, k); strings.Contains(text, "trap;") {
		t.Errorf("the name became code:\n%s", text)
	}
	ptxtest.Assemble(t, ptx.Ampere, k)
}

func TestGatedInstructionIsRefusedByName(t *testing.T) {
	k := mapping(tensor.Int32, func(b *ir.Builder, _, _ *ir.Value) []*ir.Value { b.Signal(ir.CopyCommit, 0); return nil })
	if _, err := ptx.Compile(k, ptx.Turing); err == nil || !strings.Contains(err.Error(), "sm_75 has no instruction copy.commit") {
		t.Errorf("got %v", err)
	}
}
