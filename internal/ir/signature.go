package ir

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/weft/weft/tensor"
)

// signature checks the types of an instruction that every target has.
func (v *verifier) signature(in *Instr) error {
	args, results := typesOf(in.Args), typesOf(in.Results)
	if err := v.availability(in); err != nil {
		return err
	}
	var fits bool
	switch in.Op {
	case If, For, While:
		fits = controlFits(in, args, results)
	case Load, Store, Atomic, Prefetch:
		if err := checkAccess(in); err != nil {
			return err
		}
		fits = accessFits(in, args, results)
	case Barrier, Fence:
		fits = are(args) && are(results)
	case Members:
		fits = are(args) && are(results, U32)
	case Ballot:
		fits = are(args, Bool, U32) && are(results, U32)
	case Shuffle:
		fits = len(results) == 1 && results[0].Lanes == 1 && are(args, results[0], U32, U32)
	case Const, Splat, Iota, Extract, Pack, ReduceLanes, SwapLanes,
		RangeBegin, RangeEnd, ThreadID, GroupID, GroupCount, ShuffleXor:
		fits = len(results) == 1 && valueFits(in, args, results[0])
	default:
		if !in.Op.IsLaneWise() {
			return errors.New("there is no such instruction")
		}
		fits = len(results) == 1 && len(args) == in.Op.Arity() && laneWiseFits(in.Op, args, results[0])
	}
	if fits {
		return nil
	}
	detail := ""
	if in.Access.Memory != nil {
		detail = fmt.Sprintf(" on %v of %v", in.Access.Elem, in.Access.Memory)
	}
	for _, inner := range in.Blocks {
		detail += fmt.Sprintf(", with a block from %v to %v", typesOf(inner.Params), typesOf(inner.Yield))
	}
	return fmt.Errorf("it cannot take %v and give %v%s", args, results, detail)
}

func (v *verifier) availability(in *Instr) error {
	switch in.Op {
	case DotS16, DotU8S8, DotS8S8, DotU7S8:
		if v.kernel.Model != Range && v.caps.ByteDot == "" {
			return errors.New("the device has no dot products")
		}
	case RangeBegin, RangeEnd:
		if v.kernel.Model != Range {
			return errors.New("only a Range kernel has it")
		}
	case ThreadID, GroupID, GroupCount, Barrier, ShuffleXor, Ballot, Shuffle, Members:
		if v.kernel.Model != Threads {
			return errors.New("only a Threads kernel has it")
		}
		if in.Op == ShuffleXor && in.Imm >= uint64(v.caps.SubgroupSize) {
			return fmt.Errorf("bits %d reach outside a subgroup of %d", in.Imm, v.caps.SubgroupSize)
		}
	case LowWord, HighWord, JoinWords:
		if !v.caps.NoInt64 {
			return errors.New("only a device without 64-bit integers has it")
		}
	case MultiplyAdd:
		if !v.caps.SplitsFMA {
			return errors.New("the device has FMA instead")
		}
	case Exp2Estimate, RecipEstimate, RsqrtEstimate:
		if !v.caps.Estimates {
			return errors.New("the device has no estimates")
		}
	}
	return nil
}

func laneWiseFits(op Op, args []Type, result Type) bool {
	t := args[len(args)-1]
	want := t.WithElem(op.gives(t.Elem))
	switch {
	case op == Select:
		if args[0] != t.WithElem(tensor.Bool) {
			return false
		}
		args = args[1:]
	case op == Convert, op == Bitcast && result.Elem.Bits() == t.Elem.Bits():
		want.Elem = result.Elem
	}
	return op.Takes(t.Elem) && result == want && allAre(args, t)
}

func allAre(types []Type, t Type) bool {
	return !slices.ContainsFunc(types, func(u Type) bool { return u != t })
}

func are(types []Type, want ...Type) bool { return slices.Equal(types, want) }

func isIndex(t Type) bool { return t.Elem == tensor.Int32 || t.Elem == tensor.Int64 }

func valueFits(in *Instr, args []Type, t Type) bool {
	switch in.Op {
	case Const:
		return are(args) && in.Imm&^widthMask(t.Elem) == 0
	case Splat:
		return are(args, t.WithLanes(1))
	case Iota:
		return are(args) && t.Elem.IsInteger()
	case Pack:
		return len(args) == t.Lanes && allAre(args, t.WithLanes(1))
	case RangeBegin, RangeEnd:
		return are(args) && t == I64
	case ThreadID, GroupID, GroupCount:
		return are(args) && t == I32 && in.Imm < 3
	case SwapLanes:
		return are(args, t) && t.Elem != tensor.Bool && bits.OnesCount64(in.Imm) == 1 && uint64(t.Lanes)%(2*in.Imm) == 0
	case ShuffleXor:
		return are(args, t) && t.Lanes == 1
	}
	if len(args) != 1 || t != args[0].WithLanes(1) {
		return false
	}
	if in.Op == Extract {
		return in.Imm < uint64(args[0].Lanes)
	}
	combine, _ := in.Attr.(Op)
	return slices.Contains([]Op{Add, Mul, Min, Max, And, Or}, combine) && combine.Takes(t.Elem) &&
		bits.OnesCount(uint(args[0].Lanes)) == 1
}

func controlFits(in *Instr, args, results []Type) bool {
	blockIs := func(i int, params, yield []Type) bool {
		return are(typesOf(in.Blocks[i].Params), params...) && are(typesOf(in.Blocks[i].Yield), yield...)
	}
	switch {
	case in.Op == If:
		return are(args, Bool) && len(in.Blocks) == 2 && blockIs(0, nil, results) && blockIs(1, nil, results)
	case len(in.Blocks) != 1:
		return false
	case in.Op == While:
		return are(args, results...) && blockIs(0, results, append([]Type{Bool}, results...))
	case len(args) < 3:
		return false
	}
	if step, ok := in.Args[2].Constant(); ok && IntOf(args[2].Elem, step) <= 0 {
		return false
	}
	return (args[0] == I32 || args[0] == I64) && allAre(args[:3], args[0]) && are(args[3:], results...) &&
		blockIs(0, args[2:], results)
}

func checkAccess(in *Instr) error {
	switch at := in.Access; {
	case at.Memory == nil:
		return errors.New("it names no memory")
	case at.Elem.Bits() < 8 || at.Align < 0:
		return fmt.Errorf("it cannot reach %v elements aligned to %d", at.Elem, at.Align)
	case at.Memory.ReadOnly && (in.Op == Store || in.Op == Atomic || in.Op == TileStore):
		return fmt.Errorf("%v is read-only", at.Memory)
	}
	return nil
}

func accessFits(in *Instr, args, results []Type) bool {
	if len(args) == 0 || !isIndex(args[0]) {
		return false
	}
	index, rest, elem := args[0], args[1:], Scalar(in.Access.Elem)
	var value Type
	switch {
	case in.Op == Prefetch:
		return index.Lanes == 1 && are(rest) && are(results)
	case in.Op == Atomic:
		combine, _ := in.Attr.(Op)
		operands := combine == CompareExchange && are(rest, elem, elem) ||
			slices.Contains([]Op{Add, Min, Max, And, Or, Xor, Exchange}, combine) && are(rest, elem)
		return operands && index.Lanes == 1 && are(results, elem) && elem.Elem == in.Access.Elem && elem.Elem.IsInteger()
	case in.Op == Load && len(results) == 1:
		value = results[0]
	case in.Op == Store && len(rest) > 0 && are(results):
		value, rest = rest[0], rest[1:]
	default:
		return false
	}
	return value.WithLanes(1) == elem && (index.Lanes == 1 || index.Lanes == value.Lanes) &&
		(are(rest) || are(rest, Bool) || are(rest, Bool.WithLanes(value.Lanes)))
}
