package tensor

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/nlpodyssey/safetensors"

	"github.com/weft/weft/internal/atomicfile"
	"github.com/weft/weft/internal/fault"
)

var safetensorsTypes = map[DType]safetensors.DType{
	Float16: safetensors.F16, BFloat16: safetensors.BF16, Float32: safetensors.F32, Float64: safetensors.F64,
	Int8: safetensors.I8, Int16: safetensors.I16, Int32: safetensors.I32, Int64: safetensors.I64,
	Uint8: safetensors.U8, Uint16: safetensors.U16, Uint32: safetensors.U32, Uint64: safetensors.U64,
	Bool: safetensors.BOOL,
}

// LoadSafetensors reads the tensors of a safetensors file by name, and its metadata.
// Given the model.safetensors.index.json of a sharded checkpoint, it reads all the shards.
// A file with a type that weft lacks, such as F8_E4M3, gives [errors.ErrUnsupported].
func LoadSafetensors(path string) (tensors map[string]*Tensor, metadata map[string]string, err error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	if shards := shardsOf(file); shards != nil {
		return loadShards(path, shards)
	}
	return parseSafetensors(path, file)
}

func loadOneFile(path string) (map[string]*Tensor, map[string]string, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	return parseSafetensors(path, file)
}

func parseSafetensors(path string, file []byte) (tensors map[string]*Tensor, metadata map[string]string, err error) {
	headerBytes, header, err := safetensors.ReadMetadata(file)
	if err != nil {
		if name, lacking := findLackingType(file); lacking != "" {
			return nil, nil, lackingType(path, name, lacking)
		}
		return nil, nil, fmt.Errorf("%s: not a whole safetensors file (it starts with %q): %w", path, file[:min(len(file), 24)], err)
	}
	data := file[lengthBytes+headerBytes:]
	tensors = map[string]*Tensor{}
	for name, info := range header.Tensors() {
		t, known := keyOf(safetensorsTypes, info.DType)
		if !known {
			return nil, nil, lackingType(path, name, info.DType.String())
		}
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

func lackingType(path, name, dtype string) error {
	return fault.Errorf(errors.ErrUnsupported, "%s: %q has the element type %q, which weft lacks", path, name, dtype)
}

// lengthBytes is the size of the header's length, with which a file starts.
const lengthBytes = 8

// findLackingType returns the first tensor of a readable header whose type weft lacks, and that type.
func findLackingType(file []byte) (name, lacking string) {
	if len(file) < lengthBytes || binary.LittleEndian.Uint64(file) > uint64(len(file)-lengthBytes) {
		return "", ""
	}
	var header map[string]struct{ DType string }
	if json.Unmarshal(file[lengthBytes:][:binary.LittleEndian.Uint64(file)], &header) != nil {
		return "", ""
	}
	known := map[string]bool{"": true}
	for _, t := range safetensorsTypes {
		known[t.String()] = true
	}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if name != "__metadata__" && !known[header[name].DType] {
			return name, header[name].DType
		}
	}
	return "", ""
}

// SaveSafetensors writes host or device tensors, and metadata that may be nil.
// It replaces the file at path atomically, so a crash never costs the last checkpoint.
func SaveSafetensors(path string, tensors map[string]*Tensor, metadata map[string]string) error {
	views := map[string]safetensorsView{}
	for name, x := range tensors {
		x, err := x.Host()
		if err != nil {
			return fmt.Errorf("%s: %q: %w", path, name, err)
		} else if _, ok := safetensorsTypes[x.dtype]; !ok {
			return fmt.Errorf("%s: %q is %v, which safetensors has no type for", path, name, x.dtype)
		} else if name == "__metadata__" {
			return fmt.Errorf("%s: safetensors keeps the name %q for itself", path, name)
		}
		views[name] = safetensorsView{x}
	}
	return atomicfile.Write(path, func(w io.Writer) error { return safetensors.SerializeToWriter(views, metadata, w) })
}

// safetensorsView stands in for the library's own view, which refuses a scalar.
type safetensorsView struct{ x *Tensor }

func (v safetensorsView) DType() safetensors.DType { return safetensorsTypes[v.x.dtype] }
func (v safetensorsView) Data() []byte             { return v.x.data }
func (v safetensorsView) DataLen() uint64          { return uint64(len(v.x.data)) }

func (v safetensorsView) Shape() []uint64 {
	shape := make([]uint64, len(v.x.shape))
	for axis, size := range v.x.shape {
		shape[axis] = uint64(size)
	}
	return shape
}
