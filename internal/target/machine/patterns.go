package machine

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// leadingLanes returns n if mask is on in just its first n lanes, whatever the kernel is given.
func leadingLanes(mask *ir.Value) (n int, ok bool) {
	if mask == nil || !mask.Is(ir.Lt) {
		return 0, false
	}
	lane := mask.Def.Args[0]
	limit, ok := mask.Def.Args[1].Constant()
	return int(ir.IntOf(lane.Type.Elem, limit)), ok && lane.Type.Elem == tensor.Int32 && lane.Is(ir.Iota)
}
