package fuzz

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// Random bytes mostly break a file's framing. Damage that keeps the framing reaches the code behind it.

func oneOf[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

// awkward returns a number that is near to n, or at the edge of some range.
func awkward(random *rand.Rand, n int64) int64 {
	if random.IntN(4) > 0 {
		return oneOf(random, []int64{0, 0, 1, -1, 2, 3, n + 1, n - 1, -n, 2 * n, random.Int64N(24)})
	}
	return oneOf(random, []int64{255, 1000, 1 << 16, 1<<31 - 1, 1 << 31, 1 << 32, 1 << 40, 1 << 62, math.MaxInt64, math.MinInt64, -1 << 31})
}

var numerals = regexp.MustCompile(`-?\d+(\.\d+)?|true|false|"[A-Z][A-Za-z_\d]+"`)

// damageText replaces a number, a truth value or a name of JSON or of a .npy header. It passes over long lists of values.
func damageText(random *rand.Rand, text []byte) []byte {
	places := slices.DeleteFunc(numerals.FindAllIndex(text, -1), func(at []int) bool {
		list := bytes.LastIndexByte(text[:at[0]], '[')
		return list >= 0 && at[0]-list > 30 && !bytes.ContainsRune(text[list:at[0]], ']')
	})
	if len(places) == 0 {
		return text
	}
	at, other := oneOf(random, places), oneOf(random, places)
	with := text[other[0]:other[1]]
	if n, err := strconv.ParseFloat(string(text[at[0]:at[1]]), 64); err == nil {
		with = strconv.AppendInt(nil, awkward(random, int64(n)), 10)
	}
	return slices.Concat(text[:at[0]], with, text[at[1]:])
}

// damageBytes changes a byte or cuts the data short.
func damageBytes(random *rand.Rand, data []byte) []byte {
	if len(data) == 0 {
		return data
	}
	at := random.IntN(len(data))
	if random.IntN(4) == 0 {
		return data[:at]
	}
	return slices.Concat(data[:at], []byte{byte(random.IntN(256))}, data[at+1:])
}

// protoField is a field of a protobuf message of unknown type. Bytes that read as a message have parts.
type protoField struct {
	id     protowire.Number
	kind   protowire.Type
	number uint64
	bytes  []byte
	parts  []*protoField
	copies int
}

var protoNames = regexp.MustCompile(`^[\w./:-]+$`)

// parseProto returns nil if data is no message. It appends every field, at any depth, to all.
func parseProto(data []byte, depth int, all *[]*protoField) (fields []*protoField) {
	for len(data) > 0 {
		id, kind, tag := protowire.ConsumeTag(data)
		_, _, size := protowire.ConsumeField(data)
		if size < 0 || id > 30 {
			return nil
		}
		f := &protoField{id: id, kind: kind, bytes: data[tag:size], copies: 1}
		switch kind {
		case protowire.VarintType:
			f.number, _ = protowire.ConsumeVarint(f.bytes)
		case protowire.BytesType:
			f.bytes, _ = protowire.ConsumeBytes(f.bytes)
		}
		fields, data = append(fields, f), data[size:]
	}
	for _, f := range fields {
		if *all = append(*all, f); f.kind == protowire.BytesType && depth < 20 && !protoNames.Match(f.bytes) {
			f.parts = parseProto(f.bytes, depth+1, all)
		}
	}
	return fields
}

func encodeProto(fields []*protoField) (data []byte) {
	for _, f := range fields {
		value := f.bytes
		switch {
		case f.parts != nil:
			value = protowire.AppendBytes(nil, encodeProto(f.parts))
		case f.kind == protowire.BytesType:
			value = protowire.AppendBytes(nil, f.bytes)
		case f.kind == protowire.VarintType:
			value = protowire.AppendVarint(nil, f.number)
		}
		data = append(data, bytes.Repeat(append(protowire.AppendTag(nil, f.id, f.kind), value...), f.copies)...)
	}
	return data
}

// damageProto drops, repeats or changes one field.
func damageProto(random *rand.Rand, data []byte) []byte {
	var all []*protoField
	fields := parseProto(data, 0, &all)
	if fields == nil {
		return damageBytes(random, data)
	}
	f := oneOf(random, all)
	for tries := 0; f.kind != protowire.VarintType && tries < 2; tries++ {
		f = oneOf(random, all)
	}
	switch {
	case random.IntN(4) == 0:
		f.copies = 2 * random.IntN(2)
	case f.kind == protowire.VarintType:
		f.number = uint64(awkward(random, int64(f.number)))
	case f.kind == protowire.Fixed32Type:
		value := oneOf(random, []float64{0, -1, 1e-30, 1e30, math.Inf(1), math.NaN()})
		f.bytes = binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(value)))
	case len(f.bytes) >= 8 && len(f.bytes)%8 == 0 && f.id == 9: // a tensor's raw elements
		f.parts, f.bytes = nil, slices.Clone(f.bytes)
		element := f.bytes[random.IntN(len(f.bytes)/8)*8:]
		binary.LittleEndian.PutUint64(element, uint64(awkward(random, int64(binary.LittleEndian.Uint64(element)))))
	default:
		peers := slices.DeleteFunc(all, func(peer *protoField) bool { return peer.id != f.id || peer.kind != f.kind })
		f.parts, f.bytes = nil, oneOf(random, peers).bytes
	}
	return encodeProto(fields)
}
