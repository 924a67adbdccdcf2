package gguf

import (
	"errors"
	"fmt"
	"math/bits"
)

// Type is how a tensor's elements are stored, by ggml's numbers.
type Type uint32

// block is the unit of a type: so many elements in so many bytes.
type block struct {
	name            string
	elements, bytes uint64
}

var blocks = map[Type]block{
	0: {"F32", 1, 4}, 1: {"F16", 1, 2}, 28: {"F64", 1, 8}, 30: {"BF16", 1, 2},
	24: {"I8", 1, 1}, 25: {"I16", 1, 2}, 26: {"I32", 1, 4}, 27: {"I64", 1, 8},
	2: {"Q4_0", 32, 18}, 3: {"Q4_1", 32, 20}, 6: {"Q5_0", 32, 22}, 7: {"Q5_1", 32, 24}, 8: {"Q8_0", 32, 34},
	10: {"Q2_K", 256, 84}, 11: {"Q3_K", 256, 110}, 12: {"Q4_K", 256, 144}, 13: {"Q5_K", 256, 176}, 14: {"Q6_K", 256, 210},
}

// String returns ggml's name, such as Q4_K.
func (t Type) String() string {
	if b, ok := blocks[t]; ok {
		return b.name
	}
	return fmt.Sprintf("type %d", uint32(t))
}

func (b block) bytesOf(shape []int) (uint64, error) {
	row := uint64(1)
	if len(shape) > 0 {
		row = uint64(shape[len(shape)-1])
		shape = shape[:len(shape)-1]
	}
	if row%b.elements != 0 {
		return 0, fmt.Errorf("its rows have %d elements, but %s has blocks of %d", row, b.name, b.elements)
	}
	size := row / b.elements * b.bytes
	for _, count := range shape {
		var overflow uint64
		if overflow, size = bits.Mul64(size, uint64(count)); overflow != 0 {
			return 0, errors.New("its size overflows")
		}
	}
	return size, nil
}
