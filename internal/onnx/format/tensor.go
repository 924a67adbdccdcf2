package format

import (
	"encoding/binary"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weft/weft/tensor"
)

// Tensor is a constant of a model.
type Tensor struct {
	Name  string
	Elem  tensor.DType
	Shape []int
	Data  []byte // packed and little-endian; it may be unaligned, and must not be written
	// Foreign names an element type that weft lacks. Elem and Data are then unset.
	Foreign string
}

// Copy returns the tensor in memory of its own.
func (t *Tensor) Copy() (*tensor.Tensor, error) {
	// The capacity makes Go align the copy for any element type.
	return tensor.FromBytes(t.Elem, t.Shape, append(make([]byte, 0, (len(t.Data)+15)&^15), t.Data...))
}

var elementTypes = map[int]tensor.DType{
	1: tensor.Float32, 2: tensor.Uint8, 3: tensor.Int8, 4: tensor.Uint16, 5: tensor.Int16, 6: tensor.Int32,
	7: tensor.Int64, 9: tensor.Bool, 10: tensor.Float16, 11: tensor.Float64, 12: tensor.Uint32, 13: tensor.Uint64,
	16: tensor.BFloat16, 17: tensor.Float8E4M3FN, 18: tensor.Float8E4M3FNUZ, 19: tensor.Float8E5M2,
	20: tensor.Float8E5M2FNUZ, 21: tensor.Uint4, 22: tensor.Int4, 23: tensor.Float4E2M1, 24: tensor.Float8E8M0,
	25: tensor.Uint2, 26: tensor.Int2,
}

var foreignTypes = map[int]string{8: "string", 14: "complex64", 15: "complex128", 27: "float6e2m3", 28: "float6e3m2"}

// ElementType returns the type that ONNX gives a number to, or else its name.
func ElementType(code int) (t tensor.DType, foreign string) {
	if t, ok := elementTypes[code]; ok {
		return t, ""
	} else if name, ok := foreignTypes[code]; ok {
		return 0, name
	}
	return 0, fmt.Sprintf("element type %d", code)
}

// maxElements keeps every count of bits within an int.
const maxElements = 1 << 48

func (d *decoder) count(t *Tensor) int {
	count := 1
	for _, size := range t.Shape {
		if size < 0 || size > maxElements/count {
			d.fail("tensor %q has the impossible shape %v", t.Name, t.Shape)
			return 0
		}
		count *= max(size, 1)
	}
	if slices.Contains(t.Shape, 0) {
		return 0
	}
	return count
}

func (d *decoder) tensor(message []byte) *Tensor {
	t := &Tensor{Shape: []int{}}
	code, isExternal, external := 0, false, map[string]string{}
	for id, f := range d.fields(message) {
		switch id {
		case 1:
			t.Shape = d.appendInts(t.Shape, f)
		case 2:
			code = f.int()
		case 8:
			t.Name = f.text()
		case 9:
			t.Data = f.bytes
		case 13:
			var entry [3]string
			for id, part := range d.fields(f.bytes) {
				entry[id%3] = part.text()
			}
			external[entry[1]] = entry[2]
		case 14:
			isExternal = f.number == 1
		}
	}
	if t.Elem, t.Foreign = ElementType(code); t.Foreign != "" {
		t.Data = nil
		return t
	}
	size := t.Elem.Bytes(d.count(t))
	if isExternal && d.err == nil {
		var err error
		if t.Data, err = d.files.external(external, size); err != nil {
			d.fail("external data of tensor %q: %w", t.Name, err)
		}
	} else if len(t.Data) == 0 {
		t.Data = d.listedElements(message, t.Elem.Bytes(1))
	}
	if len(t.Data) != size {
		d.fail("tensor %q is %v%v, which takes %d bytes, but it holds %d", t.Name, t.Elem, t.Shape, size, len(t.Data))
	}
	return t
}

// listedElements packs the elements of a tensor that lists them as numbers.
func (d *decoder) listedElements(message []byte, width int) []byte {
	data := []byte{}
	for id, f := range d.fields(message) {
		kind := protowire.VarintType
		switch id {
		case 4:
			kind = protowire.Fixed32Type
		case 10:
			kind = protowire.Fixed64Type
		case 5, 7, 11:
		default:
			continue
		}
		if kind != protowire.VarintType && f.kind == protowire.BytesType && len(data) == 0 {
			data = slices.Clip(f.bytes)
			continue
		}
		for item := range d.numbers(f, kind) {
			data = binary.LittleEndian.AppendUint64(data, item.number)[:len(data)+width]
		}
	}
	return data
}

// contents returns the tensors in a port's value: a TensorProto or a SequenceProto, which may lie in an OptionalProto.
func (d *decoder) contents(message []byte, p Port) (tensors []*Tensor) {
	if !p.Optional && !p.Sequence {
		return []*Tensor{d.tensor(message)}
	}
	const tensorField, sequenceField = 3, 5 // in both messages
	for id, f := range d.fields(message) {
		switch {
		case id == tensorField:
			tensors = append(tensors, d.tensor(f.bytes))
		case id == sequenceField && p.Optional && p.Sequence:
			tensors = d.contents(f.bytes, Port{Sequence: true})
		case id > tensorField:
			d.fail("it is a sequence or an optional that holds no tensors")
		}
	}
	return tensors
}
