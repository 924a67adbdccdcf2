package bytecode

import (
	"math"
	"math/bits"
)

const blockBytes = 64

// checksum is MD5 with another padding: the count of bits starts the last block, and a number made of it ends it.
// Package crypto/md5 pads by itself, and refuses to run in FIPS mode.
func checksum(data []byte) []byte {
	state := [4]uint32{0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476}
	count := uint32(8 * len(data))
	for len(data) >= blockBytes {
		compress(&state, data[:blockBytes])
		data = data[blockBytes:]
	}
	const endMark = 0x80
	var last [blockBytes]byte
	if len(data) < blockBytes-8 {
		copy(last[4:], data)
		last[4+len(data)] = endMark
	} else {
		var rest [blockBytes]byte
		copy(rest[:], data)
		rest[len(data)] = endMark
		compress(&state, rest[:])
	}
	little.PutUint32(last[:], count)
	little.PutUint32(last[blockBytes-4:], count>>2|1)
	compress(&state, last[:])
	return bytesOf(state[:])
}

// The constants of RFC 1321.
var (
	rotations = [4][4]int{{7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}}
	sines     = func() (sines [64]uint32) {
		for i := range sines {
			sines[i] = uint32(math.Abs(math.Sin(float64(i+1))) * (1 << 32))
		}
		return sines
	}()
)

// compress is MD5's block function.
func compress(state *[4]uint32, block []byte) {
	a, b, c, d := state[0], state[1], state[2], state[3]
	for i, sine := range sines {
		var mixed uint32
		var word int
		switch i / 16 {
		case 0:
			mixed = b&c | ^b&d
			word = i
		case 1:
			mixed = d&b | ^d&c
			word = 5*i + 1
		case 2:
			mixed = b ^ c ^ d
			word = 3*i + 5
		default:
			mixed = c ^ (b | ^d)
			word = 7 * i
		}
		sum := a + mixed + sine + little.Uint32(block[4*(word%16):])
		a, b, c, d = d, b+bits.RotateLeft32(sum, rotations[i/16][i%4]), b, c
	}
	for i, x := range [...]uint32{a, b, c, d} {
		state[i] += x
	}
}

func bytesOf(words []uint32) []byte {
	data := make([]byte, 0, 4*len(words))
	for _, word := range words {
		data = little.AppendUint32(data, word)
	}
	return data
}
