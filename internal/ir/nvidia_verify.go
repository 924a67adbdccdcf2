package ir

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/tensor"
)

// Gate is the Attr of those of NVIDIA's instructions that need no other. Elem is
// the type that PackPair or PairFMA works in.
type Gate struct{ Elem tensor.DType }

// Verify implements Gated.
func (Gate) Verify(in *Instr, caps Capabilities) error { return verifyNVIDIA(in, caps) }

// Verify implements Gated.
func (AsyncCopy) Verify(in *Instr, caps Capabilities) error { return verifyNVIDIA(in, caps) }

// Verify implements Gated.
func (TensorCopy) Verify(in *Instr, caps Capabilities) error { return verifyNVIDIA(in, caps) }

// Verify implements Gated.
func (GroupProduct) Verify(in *Instr, caps Capabilities) error { return verifyNVIDIA(in, caps) }

// Verify implements Gated.
func (WarpProduct) Verify(in *Instr, caps Capabilities) error { return verifyNVIDIA(in, caps) }

// HasPairFMA reports whether the device has PairFMA for t. Vulkan has no arithmetic in bfloat16.
func (c Capabilities) HasPairFMA(t tensor.DType) bool {
	return c.WarpMatrix || len(c.Matrices) > 0 && t == tensor.Float16
}

func verifyNVIDIA(in *Instr, caps Capabilities) error {
	allowed := caps.GroupMatrix
	switch in.Op {
	case CopyAsync, CopyCommit, CopyWait:
		allowed = caps.AsyncCopy
	case LoadFragments:
		allowed = caps.WarpMatrix
	case PackPair, SpreadHalf:
		allowed = caps.WarpMatrix || len(caps.Matrices) > 0
	case PairFMA:
		gate, _ := in.Attr.(Gate)
		allowed = caps.HasPairFMA(gate.Elem)
	case WarpMultiply:
		product, _ := in.Attr.(WarpProduct)
		_, allowed = caps.Matrix(in.Op, product.A, product.B)
		allowed = allowed && (!isWide(in) || !caps.WarpMatrix)
	case GroupMultiply:
		product, _ := in.Attr.(GroupProduct)
		_, allowed = caps.Matrix(in.Op, product.Elem, product.B.Elem)
	}
	if !allowed {
		return errors.New("the device does not have it")
	}
	if got, want := typesOf(in.Args), nvidiaOperands(in); !slices.Equal(got, want) {
		return fmt.Errorf("its operands are %v, not %v", got, want)
	}
	return nil
}

func isWide(in *Instr) bool { return len(in.Args) == 3 && in.Args[1].Type.Lanes == 4 }

func nvidiaOperands(in *Instr) []Type {
	got := typesOf(in.Args)
	switch in.Op {
	case CopyAsync:
		if len(got) < 2 || got[1] != I64 {
			return []Type{I32, I32, Bool}[:min(max(len(got), 2), 3)]
		}
		return []Type{I32, I64, Bool}[:min(len(got), 3)]
	case LoadFragments, PhaseInit, PhaseArrive, PhaseArriveCopies, Uniform:
		return []Type{I32}
	case PhaseWait:
		return []Type{I32, I32}
	case WarpMultiply:
		product, _ := in.Attr.(WarpProduct)
		sum := Scalar(SumType(product.A))
		if product.A == tensor.Float64 {
			return []Type{sum.WithLanes(2), sum, sum.WithLanes(4)}
		}
		if isWide(in) {
			return []Type{U32.WithLanes(4), U32.WithLanes(4), sum.WithLanes(8)}
		}
		return []Type{U32.WithLanes(4), U32.WithLanes(2), sum.WithLanes(4)}
	case PackPair:
		return []Type{F32, F32}
	case PairFMA:
		return []Type{U32, U32, U32}
	case SpreadHalf:
		return []Type{U32}
	case TensorLoad:
		return slices.Repeat([]Type{I32}, max(len(got), 2))
	case GroupFence, GroupWait:
		return typesOf(in.Results)
	case GroupMultiply:
		if product, _ := in.Attr.(GroupProduct); product.A.Memory == nil {
			return append(typesOf(in.Results), Bool, U32.WithLanes(4), I32)
		}
		return append(typesOf(in.Results), Bool, I32, I32)
	}
	return nil
}
