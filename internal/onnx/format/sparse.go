package format

import (
	"encoding/binary"

	"github.com/weft/weft/tensor"
)

// maxSparseBytes bounds a model's sparse tensors once their zeros are written out. It is
// protobuf's limit on a file, so a sparse model asks for no more memory than a dense one could.
const maxSparseBytes = 1<<31 - 1

// sparseTensor returns a SparseTensorProto as a dense tensor.
func (d *decoder) sparseTensor(message []byte) *Tensor {
	values, indices := &Tensor{}, &Tensor{Elem: tensor.Int64}
	shape := []int{}
	for id, f := range d.fields(message) {
		switch id {
		case 1:
			values = d.tensor(f.bytes)
		case 2:
			indices = d.tensor(f.bytes)
		case 3:
			shape = d.appendInts(shape, f)
		}
	}
	t := &Tensor{Name: values.Name, Elem: values.Elem, Shape: shape, Foreign: values.Foreign}
	count := d.count(t)
	switch {
	case t.Foreign != "" || d.err != nil:
	case t.Elem.Bits() < 8:
		t.Foreign = "sparse " + t.Elem.String()
	case t.Elem.Bytes(count) > maxSparseBytes-d.sparseBytes:
		t.Foreign = "sparse tensor past 2 GiB in all"
	default:
		d.sparseBytes += t.Elem.Bytes(count)
		t.Data = make([]byte, t.Elem.Bytes(count))
		d.scatter(t, values, indices)
	}
	return t
}

// scatter writes values into t. Each has either a position in row-major order, or a row of coordinates.
func (d *decoder) scatter(t, values, indices *Tensor) {
	width := t.Elem.Bytes(1)
	listed := len(values.Data) / width
	sizes := []int{len(t.Data) / width}
	if len(indices.Shape) == 2 {
		sizes = t.Shape
	}
	indexWidth := indices.Elem.Bytes(1)
	if !indices.Elem.IsSigned() || len(indices.Data) != listed*len(sizes)*indexWidth {
		d.fail("sparse tensor %q has %d values, but its indices are %v%v", t.Name, listed, indices.Elem, indices.Shape)
		return
	}
	for i := range listed {
		at := 0
		for axis, size := range sizes {
			var index [8]byte
			copy(index[:indexWidth], indices.Data[(i*len(sizes)+axis)*indexWidth:])
			coordinate := binary.LittleEndian.Uint64(index[:])
			if coordinate >= uint64(size) {
				d.fail("sparse tensor %q has an index outside its shape %v", t.Name, t.Shape)
				return
			}
			at = at*size + int(coordinate)
		}
		copy(t.Data[at*width:][:width], values.Data[i*width:])
	}
}
