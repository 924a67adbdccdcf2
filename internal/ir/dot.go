package ir

// Integer dot products, which are lane-wise. Each takes (x, y, sum), all int32,
// and gives sum plus the products of the bytes or halves that lie in the same
// places of x and y. Every product and sum is exact modulo 2³²: nothing saturates.
//
// Every Range kernel may use them all, and so may a GPU's where Capabilities.ByteDot says which is quickest.
const (
	DotS16  Op = "dot.s16"  // two int16 of x by two of y
	DotU8S8 Op = "dot.u8s8" // four uint8 of x by four int8 of y
	DotS8S8 Op = "dot.s8s8" // four int8 of x by four of y
	// DotU7S8 is for an x whose bytes are all below 128, such as 4-bit weights, and is
	// undefined for any other. It is as quick as ByteDot, and quick without one too.
	DotU7S8 Op = "dot.u7s8"
)

// IsDot reports whether op is an integer dot product.
func (op Op) IsDot() bool { return op == DotS16 || op == DotU8S8 || op == DotS8S8 || op == DotU7S8 }

func evalDot(op Op, x, y, sum uint64) uint64 {
	total := int32(sum)
	if op == DotS16 {
		total += int32(int16(x)) * int32(int16(y))
		total += int32(int16(x>>16)) * int32(int16(y>>16))
		return uint64(uint32(total))
	}
	for shift := 0; shift < 32; shift += 8 {
		left := int32(uint8(x >> shift))
		switch op {
		case DotS8S8:
			left = int32(int8(left))
		case DotU7S8:
			left &= 0x7f // so that a broken promise shows in tests
		}
		total += left * int32(int8(y>>shift))
	}
	return uint64(uint32(total))
}
