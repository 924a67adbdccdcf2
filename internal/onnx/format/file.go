package format

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/weft/weft/tensor"
	"github.com/edsrzf/mmap-go"
)

// ErrInvalid is wrapped by every error about what a file holds.
var ErrInvalid = errors.New("invalid ONNX file")

// Open reads the model at path, with any external data beside it.
func Open(path string) (*Model, error) { return OpenFetching(path, nil) }

// OpenFetching is Open that calls fetch, unless it is nil, once for each file of external data
// before it reads that. The location is relative to the model's folder, and stays within it.
func OpenFetching(path string, fetch func(location string) error) (*Model, error) {
	d, data, err := newDecoder(path)
	if err != nil {
		return nil, err
	}
	d.files.fetch = fetch
	return d.wholeModel(data)
}

// Parse reads a model that lies in memory, and that errors call name. Its tensors point into data,
// which it never writes. It refuses external data, which has no folder to lie in.
func Parse(name string, data []byte) (*Model, error) {
	return (&decoder{files: &files{model: name}}).wholeModel(data)
}

func (d *decoder) wholeModel(data []byte) (*Model, error) {
	m := d.model(data)
	if d.err != nil {
		return nil, errors.Join(d.explain(data), m.Close())
	}
	return m, nil
}

// ReadTensorFile reads a file that holds one TensorProto, as ONNX's test data does.
func ReadTensorFile(path string) (*tensor.Tensor, error) { return readFile(path, (*decoder).tensor) }

// ReadOptionalFile is ReadTensorFile for an OptionalProto. It returns nil if that is empty.
func ReadOptionalFile(path string) (*tensor.Tensor, error) {
	return readFile(path, (*decoder).optional)
}

func readFile(path string, decode func(*decoder, []byte) *Tensor) (x *tensor.Tensor, err error) {
	d, data, err := newDecoder(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, d.files.close()) }()
	t := decode(d, data)
	if t != nil && t.Foreign != "" {
		d.fail("its elements are %s, which weft does not compute with", t.Foreign)
	}
	if d.err != nil {
		return nil, d.explain(data)
	} else if t == nil {
		return nil, nil
	}
	// The capacity makes Go align the copy for any element type.
	return tensor.FromBytes(t.Elem, t.Shape, append(make([]byte, 0, (len(t.Data)+15)&^15), t.Data...))
}

func newDecoder(path string) (*decoder, []byte, error) {
	f := &files{model: path, mapped: map[string]mmap.MMap{}, located: map[string]string{}}
	data, err := f.open(path)
	return &decoder{files: f}, data, err
}

// Files that people take for ONNX models, by the bytes at an offset.
var impostors = []struct {
	offset      int
	magic, what string
}{
	{0, "version https://git-lfs", "a Git LFS pointer; fetch the real file with `git lfs pull`"},
	{0, "<", "an HTML or XML page; download the raw file, not the page that shows it"},
	{0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint; export the model with torch.onnx.export"},
	{0, "\x80\x02", "a Python pickle, such as an old PyTorch checkpoint; export the model with torch.onnx.export"},
	{0, "\x80\x04", "a Python pickle; export the model to ONNX"},
	{0, "\x1f\x8b", "compressed with gzip; unpack it first"},
	{0, "GGUF", "a GGUF file"},
	{0, "\x89HDF", "an HDF5 file, such as a Keras model"},
	{0, "\x93NUMPY", "a NumPy array"},
	{4, "TFL3", "a TensorFlow Lite model"},
	{4, "ORTM", "in ONNX Runtime's own .ort format"},
	{8, `{"`, "a safetensors file, which holds weights and no graph"},
	{0, "{", "JSON text"},
}

func (d *decoder) explain(data []byte) error {
	cause, start := d.err, bytes.TrimLeft(data, "\xef\xbb\xbf \t\r\n")
	if len(data) == 0 {
		cause = errors.New("it is empty")
	}
	for _, kind := range impostors {
		if kind.offset == 0 && bytes.HasPrefix(start, []byte(kind.magic)) ||
			len(data) > kind.offset && bytes.HasPrefix(data[kind.offset:], []byte(kind.magic)) {
			cause = errors.New("it is " + kind.what)
			break
		}
	}
	return fmt.Errorf("%w %s: %w", ErrInvalid, d.files.model, cause)
}

// files are the mapped files of one model.
type files struct {
	model   string
	mapped  map[string]mmap.MMap // nil for a model in memory
	located map[string]string    // the real path of each location
	fetch   func(location string) error
}

func (f *files) open(path string) ([]byte, error) {
	if data, ok := f.mapped[path]; ok {
		return data, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	} else if info.Size() == 0 {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := mmap.Map(file, mmap.RDONLY, 0)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("mapping %s: %w", path, err), file.Close())
	}
	f.mapped[path] = data
	return data, file.Close()
}

func (f *files) close() error {
	var err error
	for _, data := range f.mapped {
		err = errors.Join(err, data.Unmap())
	}
	clear(f.mapped)
	return err
}

// external returns the size bytes that a tensor's external-data entries point to.
func (f *files) external(entries map[string]string, size int) ([]byte, error) {
	if f.mapped == nil {
		return nil, fmt.Errorf("it lies in %q, which a model in memory cannot reach; load the model from its file", entries["location"])
	}
	path, err := f.locate(entries["location"])
	if err != nil {
		return nil, err
	}
	data, err := f.open(path)
	if err != nil {
		return nil, err
	}
	offset := 0
	if text, ok := entries["offset"]; ok {
		if offset, err = strconv.Atoi(text); err != nil || offset < 0 {
			return nil, fmt.Errorf("its offset is %q; it must be a count of bytes", text)
		}
	}
	if text, ok := entries["length"]; ok && text != "0" && text != strconv.Itoa(size) {
		return nil, fmt.Errorf("its length is %q, but its shape takes %d bytes", text, size)
	}
	if offset > len(data)-size {
		return nil, fmt.Errorf("%s is truncated: it has %d bytes, and the tensor takes %d from offset %d", entries["location"], len(data), size, offset)
	}
	return slices.Clip(data[offset : offset+size]), nil
}

// locate returns the real path of a file beside the model. It must lie in the
// model's folder or, when the model is itself a link, in the folder that the
// link points to: Hugging Face's cache links every file into one store.
func (f *files) locate(location string) (string, error) {
	outside := fmt.Errorf("%q lies outside the model's folder", location)
	if !filepath.IsLocal(location) {
		return "", outside
	} else if path, ok := f.located[location]; ok {
		return path, nil
	} else if f.fetch != nil {
		if err := f.fetch(location); err != nil {
			return "", err
		}
	}
	folder := filepath.Dir(f.model)
	var resolved [3]string
	for i, path := range []string{filepath.Join(folder, location), folder, f.model} {
		absolute, err := filepath.Abs(path)
		if err != nil {
			return "", err
		}
		if resolved[i], err = filepath.EvalSymlinks(absolute); err != nil {
			return "", err
		}
	}
	for _, root := range []string{resolved[1], filepath.Dir(resolved[2])} {
		if relative, err := filepath.Rel(root, resolved[0]); err == nil && filepath.IsLocal(relative) {
			f.located[location] = resolved[0]
			return resolved[0], nil
		}
	}
	return "", outside
}
