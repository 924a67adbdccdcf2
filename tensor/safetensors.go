package tensor

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/weft/weft/internal/atomicfile"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/devicetensor/hook"
)

// A safetensors file is the length of its header, the header in JSON, and the tensors' bytes with no gaps.
const (
	lengthBytes = 8
	metadataKey = "__metadata__"
)

// safetensorsEntry is what the header says of one tensor.
type safetensorsEntry struct {
	DType   string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets [2]int `json:"data_offsets"`
}

var safetensorsTypes = map[DType]string{
	Float16: "F16", BFloat16: "BF16", Float32: "F32", Float64: "F64", Bool: "BOOL",
	Int8: "I8", Int16: "I16", Int32: "I32", Int64: "I64", Uint8: "U8", Uint16: "U16", Uint32: "U32", Uint64: "U64",
	Float8E4M3FN: "F8_E4M3", Float8E4M3FNUZ: "F8_E4M3FNUZ", Float8E5M2: "F8_E5M2", Float8E5M2FNUZ: "F8_E5M2FNUZ",
	Float8E8M0: "F8_E8M0", Float4E2M1: "F4",
}

// LoadSafetensors reads the tensors of a safetensors file by name, and its metadata.
// Given the model.safetensors.index.json of a sharded checkpoint, it reads all the shards.
// A file with a type that weft lacks, such as C64, gives [errors.ErrUnsupported].
func LoadSafetensors(path string) (tensors map[string]*Tensor, metadata map[string]string, err error) {
	return loadSafetensors(path, os.ReadFile)
}

// fileReader returns the bytes of a file, which tensors then share.
type fileReader = func(path string) ([]byte, error)

func loadSafetensors(path string, read fileReader) (map[string]*Tensor, map[string]string, error) {
	file, err := read(path)
	if err != nil {
		return nil, nil, err
	}
	if shards := shardsOf(file); shards != nil {
		return loadShards(path, shards, read)
	}
	return parseSafetensors(path, file)
}

func loadOneFile(path string, read fileReader) (map[string]*Tensor, map[string]string, error) {
	file, err := read(path)
	if err != nil {
		return nil, nil, err
	}
	return parseSafetensors(path, file)
}

func parseSafetensors(path string, file []byte) (tensors map[string]*Tensor, metadata map[string]string, err error) {
	entries, metadata, data, err := splitSafetensors(file)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: not a whole safetensors file (it starts with %q): %w", path, file[:min(len(file), 24)], err)
	}
	tensors = map[string]*Tensor{}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entry := entries[name]
		t, known := keyOf(safetensorsTypes, entry.DType)
		if !known {
			return nil, nil, fault.Errorf(errors.ErrUnsupported, "%s: %q has the element type %q, which weft lacks", path, name, entry.DType)
		}
		start, end := entry.Offsets[0], entry.Offsets[1]
		if tensors[name], err = FromBytes(t, entry.Shape, data[start:end:end]); err != nil {
			return nil, nil, fmt.Errorf("%s: %q: %w", path, name, err)
		}
		tensors[name].normaliseBools()
	}
	return tensors, metadata, nil
}

// splitSafetensors returns a file's header, and its data, which the entries cover exactly.
func splitSafetensors(file []byte) (entries map[string]safetensorsEntry, metadata map[string]string, data []byte, err error) {
	if len(file) < lengthBytes || binary.LittleEndian.Uint64(file) > uint64(len(file)-lengthBytes) {
		return nil, nil, nil, errors.New("its header runs past its end")
	}
	headerEnd := lengthBytes + binary.LittleEndian.Uint64(file)
	var header map[string]json.RawMessage
	if err := json.Unmarshal(file[lengthBytes:headerEnd], &header); err != nil {
		return nil, nil, nil, err
	}
	entries = map[string]safetensorsEntry{}
	for name, text := range header {
		var entry safetensorsEntry
		if name == metadataKey {
			err = json.Unmarshal(text, &metadata)
		} else {
			err = json.Unmarshal(text, &entry)
			entries[name] = entry
		}
		if err != nil {
			return nil, nil, nil, fmt.Errorf("%q: %w", name, err)
		}
	}

	data = file[headerEnd:]
	end := 0
	byOffsets := func(a, b safetensorsEntry) int { return slices.Compare(a.Offsets[:], b.Offsets[:]) }
	for _, entry := range slices.SortedFunc(maps.Values(entries), byOffsets) {
		if entry.DType == "" || entry.Shape == nil {
			return nil, nil, nil, errors.New("a tensor lacks its type or its shape")
		}
		if entry.Offsets[0] != end || entry.Offsets[1] < end {
			return nil, nil, nil, fmt.Errorf("its tensors overlap or leave a gap at byte %d", end)
		}
		end = entry.Offsets[1]
	}
	if end != len(data) {
		return nil, nil, nil, fmt.Errorf("its tensors take %d bytes, but it holds %d", end, len(data))
	}
	return entries, metadata, data, nil
}

// SaveSafetensors writes host or device tensors, and metadata that may be nil.
// It replaces the file at path atomically, so a crash never costs the last checkpoint.
// Device tensors are saved as they are at one moment, even while another goroutine trains.
func SaveSafetensors(path string, tensors map[string]*Tensor, metadata map[string]string) error {
	for name, x := range tensors {
		switch {
		case x == nil:
			return fmt.Errorf("%s: %q: %w", path, name, errNil)
		case safetensorsTypes[x.dtype] == "":
			return fmt.Errorf("%s: %q is %v, which safetensors has no type for", path, name, x.dtype)
		case x.Len()*x.dtype.Bits()%8 != 0:
			return fmt.Errorf("%s: %q is %v, but safetensors holds only whole bytes", path, name, x.Desc())
		case name == metadataKey:
			return fmt.Errorf("%s: safetensors keeps the name %q for itself", path, name)
		}
	}
	hosts, err := onHost(tensors)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return atomicfile.Write(path, func(w io.Writer) error { return writeSafetensors(w, hosts, metadata) })
}

// onHost is [Tensor.Host] for tensors that belong together: no run changes one while another is read.
func onHost(tensors map[string]*Tensor) (map[string]*Tensor, error) {
	hosts := maps.Clone(tensors)
	var names []string
	var storages []hook.Storage
	var copies [][]byte
	for name, x := range tensors {
		if x.storage == nil {
			continue
		}
		host, err := Zeros(x.dtype, x.shape...)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", name, err)
		}
		hosts[name] = host
		names = append(names, name)
		storages = append(storages, x.storage)
		copies = append(copies, host.data)
	}
	if failed, err := hook.ReadTogether(storages, copies); err != nil {
		return nil, fmt.Errorf("%q: %w", names[failed], err)
	}
	return hosts, nil
}

// writeSafetensors puts the widest types first and pads the header, so that every tensor is aligned.
func writeSafetensors(w io.Writer, tensors map[string]*Tensor, metadata map[string]string) error {
	names := slices.SortedFunc(maps.Keys(tensors), func(a, b string) int {
		return cmp.Or(tensors[b].dtype.Bits()-tensors[a].dtype.Bits(), cmp.Compare(a, b))
	})
	header := map[string]any{}
	if len(metadata) > 0 {
		header[metadataKey] = metadata
	}
	var data [][]byte
	end := 0
	for _, name := range names {
		x := tensors[name]
		header[name] = safetensorsEntry{safetensorsTypes[x.dtype], append([]int{}, x.shape...), [2]int{end, end + len(x.data)}}
		data = append(data, x.data)
		end += len(x.data)
	}
	text, err := json.Marshal(header)
	if err != nil {
		return err
	}
	text = append(text, bytes.Repeat([]byte(" "), -len(text)&(lengthBytes-1))...)
	length := binary.LittleEndian.AppendUint64(nil, uint64(len(text)))
	for _, part := range append([][]byte{length, text}, data...) {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}
