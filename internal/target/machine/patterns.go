package machine

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// PairProducts returns x and y if in adds the product of their signed low halves to that of their high halves.
func PairProducts(in *ir.Instr) (x, y *ir.Value, ok bool) {
	if in.Op != ir.Add || in.Results[0].Type.Elem != tensor.Int32 {
		return nil, nil, false
	}
	low, high := in.Args[0].Def, in.Args[1].Def
	if low == nil || high == nil || low.Op != ir.Mul || high.Op != ir.Mul {
		return nil, nil, false
	}
	var words [2]*ir.Value
	for i := range words {
		words[i] = shiftedByHalf(high.Args[i], ir.Shr)
		if words[i] == nil || words[i] != shiftedByHalf(shiftedByHalf(low.Args[i], ir.Shr), ir.Shl) {
			return nil, nil, false
		}
	}
	return words[0], words[1], true
}

// shiftedByHalf returns what v is a shift by 16 bits of, or nil.
func shiftedByHalf(v *ir.Value, shift ir.Op) *ir.Value {
	if v == nil || !v.Is(shift) {
		return nil
	}
	if count, _ := v.Def.Args[1].Constant(); count != 16 {
		return nil
	}
	return v.Def.Args[0]
}

// leadingLanes returns n if mask is on in just its first n lanes, whatever the kernel is given.
func leadingLanes(mask *ir.Value) (n int, ok bool) {
	if mask == nil || !mask.Is(ir.Lt) {
		return 0, false
	}
	lane := mask.Def.Args[0]
	limit, ok := mask.Def.Args[1].Constant()
	return int(ir.IntOf(lane.Type.Elem, limit)), ok && lane.Type.Elem == tensor.Int32 && lane.Is(ir.Iota)
}
