package tensor

import (
	"fmt"
	"io"
	"os"

	"github.com/nlpodyssey/safetensors"

	"github.com/weft/weft/internal/atomicfile"
)

var safetensorsTypes = map[DType]safetensors.DType{
	Float16: safetensors.F16, BFloat16: safetensors.BF16, Float32: safetensors.F32, Float64: safetensors.F64,
	Int8: safetensors.I8, Int16: safetensors.I16, Int32: safetensors.I32, Int64: safetensors.I64,
	Uint8: safetensors.U8, Uint16: safetensors.U16, Uint32: safetensors.U32, Uint64: safetensors.U64,
	Bool: safetensors.BOOL,
}

// LoadSafetensors reads the tensors of a safetensors file by name, and its metadata.
func LoadSafetensors(path string) (tensors map[string]*Tensor, metadata map[string]string, err error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	headerBytes, header, err := safetensors.ReadMetadata(file)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: not a whole safetensors file (it starts with %q): %w", path, file[:min(len(file), 24)], err)
	}
	data := file[8+headerBytes:]
	tensors = map[string]*Tensor{}
	for name, info := range header.Tensors() {
		t, _ := keyOf(safetensorsTypes, info.DType)
		shape := make([]int, len(info.Shape))
		for axis, size := range info.Shape {
			shape[axis] = int(size)
		}
		start, end := info.DataOffsets[0], info.DataOffsets[1]
		if start > end || end > uint64(len(data)) {
			return nil, nil, fmt.Errorf("%s: %q lies at bytes %d to %d of only %d", path, name, start, end, len(data))
		}
		if tensors[name], err = FromBytes(t, shape, data[start:end:end]); err != nil {
			return nil, nil, fmt.Errorf("%s: %q: %w", path, name, err)
		}
		tensors[name].normaliseBools()
	}
	return tensors, header.Metadata(), nil
}

// SaveSafetensors writes host or device tensors, and metadata that may be nil.
// It replaces the file at path atomically, so a crash never costs the last checkpoint.
func SaveSafetensors(path string, tensors map[string]*Tensor, metadata map[string]string) error {
	views := map[string]safetensors.TensorView{}
	for name, x := range tensors {
		view, err := safetensorsView(name, x)
		if err != nil {
			return fmt.Errorf("%s: %q: %w", path, name, err)
		}
		views[name] = view
	}
	return atomicfile.Write(path, func(w io.Writer) error { return safetensors.SerializeToWriter(views, metadata, w) })
}

func safetensorsView(name string, x *Tensor) (view safetensors.TensorView, err error) {
	if x, err = x.Host(); err != nil {
		return view, err
	}
	t, ok := safetensorsTypes[x.dtype]
	if !ok {
		return view, fmt.Errorf("safetensors has no type %v", x.dtype)
	} else if name == "__metadata__" {
		return view, fmt.Errorf("safetensors keeps the name %s for itself", name)
	}
	shape := make([]uint64, len(x.shape))
	for axis, size := range x.shape {
		shape[axis] = uint64(size)
	}
	return safetensors.NewTensorView(t, shape, x.data)
}
