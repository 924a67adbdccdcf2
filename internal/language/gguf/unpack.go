package gguf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/x448/float16"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/tensor"
)

var floatTypes = map[string]tensor.DType{"F32": tensor.Float32, "F16": tensor.Float16, "BF16": tensor.BFloat16}

// IsFloat reports whether the type is F32, F16 or BF16.
func (t Type) IsFloat() bool { return floatTypes[t.String()] != 0 }

// Floats returns a copy of a tensor whose type is a float.
func (x Tensor) Floats() (*tensor.Tensor, error) {
	return tensor.FromBytes(floatTypes[x.Type.String()], x.Shape, slices.Clone(x.Data))
}

// Quantised is a matrix in the form that all of ggml's quantised types share: each element is code*scale - offset.
type Quantised struct {
	// Codes are [rows, columns], in 4 bits if they fit and else in 8.
	Codes *tensor.Tensor
	// Scales and Offsets are float32 [rows, groups], for equal groups of a row's columns. Offsets may be nil.
	Scales, Offsets *tensor.Tensor
}

// layout is how a type keeps those within a block.
type layout struct {
	codes      tensor.DType
	groups     int // in a block
	hasOffsets bool
	read       func(block []byte, codes []int8, scales, offsets []float32)
}

var layouts = map[string]layout{
	"Q4_0": {tensor.Int4, 1, false, readQ40},
	"Q4_1": {tensor.Uint4, 1, true, readQ41},
	"Q5_0": {tensor.Int8, 1, false, readQ50},
	"Q5_1": {tensor.Int8, 1, true, readQ51},
	"Q8_0": {tensor.Int8, 1, false, readQ80},
	"Q4_K": {tensor.Uint4, 8, true, readQ4K},
	"Q5_K": {tensor.Int8, 8, true, readQ5K},
	"Q6_K": {tensor.Int8, 16, false, readQ6K},
}

// Unpack sorts the blocks of a quantised matrix into their parts.
func (x Tensor) Unpack() (Quantised, error) {
	l, isKnown := layouts[x.Type.String()]
	if !isKnown {
		return Quantised{}, fault.Errorf(errors.ErrUnsupported, "GGUF's %v is not supported", x.Type)
	} else if len(x.Shape) != 2 || len(x.Data) == 0 {
		return Quantised{}, fmt.Errorf("it is %v of the shape %v; only a matrix may be quantised", x.Type, x.Shape)
	}
	size := blocks[x.Type]
	count := len(x.Data) / int(size.bytes)
	packed := make([]byte, 0, l.codes.Bytes(count*int(size.elements)))
	scales := make([]float32, count*l.groups)
	offsets := make([]float32, count*l.groups)
	codes := make([]int8, size.elements)
	for i := range count {
		l.read(x.Data[i*int(size.bytes):], codes, scales[i*l.groups:], offsets[i*l.groups:])
		for j := 0; j < len(codes); j += 2 {
			if l.codes == tensor.Int8 {
				packed = append(packed, byte(codes[j]), byte(codes[j+1]))
			} else {
				packed = append(packed, byte(codes[j])&0xF|byte(codes[j+1])<<4)
			}
		}
	}
	var q Quantised
	var errs [3]error
	rows := x.Shape[0]
	q.Codes, errs[0] = tensor.FromBytes(l.codes, x.Shape, packed)
	q.Scales, errs[1] = tensor.FromSlice(scales, rows, len(scales)/rows)
	if l.hasOffsets {
		q.Offsets, errs[2] = tensor.FromSlice(offsets, rows, len(offsets)/rows)
	}
	return q, errors.Join(errs[:]...)
}

func half(data []byte) float32 { return float16.Frombits(binary.LittleEndian.Uint16(data)).Float32() }

// readNibbles sets the first half of codes to the low halves of some bytes, and the second to the high ones.
func readNibbles(data []byte, codes []int8) {
	for i, b := range data[:len(codes)/2] {
		codes[i] = int8(b & 0xF)
		codes[i+len(codes)/2] = int8(b >> 4)
	}
}

func subtract(codes []int8, zero int8) {
	for i := range codes {
		codes[i] -= zero
	}
}

// readQ40 reads a scale, and 32 nibbles around 8.
func readQ40(block []byte, codes []int8, scales, _ []float32) {
	scales[0] = half(block)
	readNibbles(block[2:], codes)
	subtract(codes, 8)
}

// readQ41 reads a scale, the least value, and 32 nibbles.
func readQ41(block []byte, codes []int8, scales, offsets []float32) {
	scales[0] = half(block)
	offsets[0] = -half(block[2:])
	readNibbles(block[4:], codes)
}

// readFiveBits reads the fifth bit of each of 32 codes, and then their nibbles.
func readFiveBits(data []byte, codes []int8) {
	readNibbles(data[4:], codes)
	for i := range codes {
		codes[i] |= int8(data[i/8]>>(i%8)&1) << 4
	}
}

func readQ50(block []byte, codes []int8, scales, _ []float32) {
	scales[0] = half(block)
	readFiveBits(block[2:], codes)
	subtract(codes, 16)
}

func readQ51(block []byte, codes []int8, scales, offsets []float32) {
	scales[0] = half(block)
	offsets[0] = -half(block[2:])
	readFiveBits(block[4:], codes)
}

func readQ80(block []byte, codes []int8, scales, _ []float32) {
	scales[0] = half(block)
	for i := range codes {
		codes[i] = int8(block[2+i])
	}
}

// readKScales reads the first 16 bytes of a Q4_K or Q5_K block: a factor for the scales, one for the offsets, and eight
// of each in 6 bits. The first four have a byte each, whose two spare bits are the top of the last four.
func readKScales(block []byte, scales, offsets []float32) {
	scale, offset := half(block), half(block[2:])
	for i := range 4 {
		scaleByte, offsetByte, nibbles := block[4+i], block[8+i], block[12+i]
		scales[i] = scale * float32(scaleByte&63)
		offsets[i] = offset * float32(offsetByte&63)
		scales[4+i] = scale * float32(scaleByte>>6<<4|nibbles&0xF)
		offsets[4+i] = offset * float32(offsetByte>>6<<4|nibbles>>4)
	}
}

// readKNibbles reads 256 codes in runs of some length.
func readKNibbles(data []byte, codes []int8, run int) {
	for start := 0; start < len(codes); start += run {
		readNibbles(data[start/2:], codes[start:start+run])
	}
}

func readQ4K(block []byte, codes []int8, scales, offsets []float32) {
	readKScales(block, scales, offsets)
	readKNibbles(block[16:], codes, 64)
}

// readQ5K reads 32 bytes more before the nibbles, with a fifth bit for each group in each.
func readQ5K(block []byte, codes []int8, scales, offsets []float32) {
	readKScales(block, scales, offsets)
	readKNibbles(block[48:], codes, 64)
	for i := range codes {
		codes[i] |= int8(block[16+i%32]>>(i/32)&1) << 4
	}
}

// readQ6K reads 256 nibbles, their top two bits, 16 signed scales, and a factor for those. The codes lie around 32.
func readQ6K(block []byte, codes []int8, scales, _ []float32) {
	const tops, groupScales, factor = 128, 192, 208
	readKNibbles(block, codes, 128)
	for i := range codes {
		codes[i] |= int8(block[tops+i/128*32+i%32]>>(i%128/32*2)&3) << 4
	}
	subtract(codes, 32)
	for i := range 16 {
		scales[i] = half(block[factor:]) * float32(int8(block[groupScales+i]))
	}
}
