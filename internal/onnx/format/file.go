package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/weft/weft/internal/runtime/snapshot"
	"github.com/weft/weft/tensor"
)

// ErrInvalid is wrapped by every error about what a file holds.
var ErrInvalid = errors.New("invalid ONNX file")

// Open reads the model at path, with any external data beside it. It works
// from private copies, so nothing that is done to the files later affects the model.
func Open(path string) (*Model, error) { return openWith(&files{model: path, load: snapshotFile}) }

// Peek is Open for a short look at a model. It copies nothing, so the files must not change until Close.
func Peek(path string) (*Model, error) { return openWith(&files{model: path, load: snapshot.Map}) }

// Read is Open into memory that the garbage collector frees. The model needs no Close, and its constants may outlive it.
func Read(path string) (*Model, error) { return openWith(&files{model: path, load: readFile}) }

func snapshotFile(file *os.File, info fs.FileInfo) (snapshot.Contents, error) {
	return snapshot.OfFile(file, info, snapshot.ReadOnly)
}

func readFile(file *os.File, info fs.FileInfo) (snapshot.Contents, error) {
	data := make([]byte, info.Size())
	_, err := io.ReadFull(file, data)
	return snapshot.Contents{Data: data}, err
}

func openWith(f *files) (*Model, error) {
	data, err := f.open(f.model)
	if err != nil {
		return nil, err
	}
	return (&decoder{files: f}).wholeModel(data)
}

// Parse reads a private copy of a model that lies in memory, and that errors call
// name. It refuses external data, which has no folder to lie in.
func Parse(name string, data []byte) (*Model, error) {
	copied, err := snapshot.Of(bytes.NewReader(data), int64(len(data)), snapshot.ReadOnly)
	if err != nil {
		return nil, err
	}
	f := &files{model: name, contents: map[string]snapshot.Contents{name: copied}}
	return (&decoder{files: f}).wholeModel(copied.Data)
}

func (d *decoder) wholeModel(data []byte) (*Model, error) {
	m := d.model(data)
	if d.err != nil {
		return nil, errors.Join(d.explain(data), m.Close())
	}
	return m, nil
}

// ReadTensorFile reads a file that holds one TensorProto, as ONNX's test data does.
func ReadTensorFile(path string) (*tensor.Tensor, error) {
	tensors, err := ReadPortFile(path, Port{})
	if err != nil {
		return nil, err
	}
	return tensors[0], nil
}

// ReadPortFile reads the value of a port: one tensor, the items of a sequence, or nothing for an empty optional.
func ReadPortFile(path string, port Port) (tensors []*tensor.Tensor, err error) {
	d := &decoder{files: &files{model: path, load: snapshotFile}}
	data, err := d.files.open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, d.files.close()) }()
	contents := d.contents(data, port)
	for _, t := range contents {
		if t.Foreign != "" {
			d.fail("its elements are %s, which weft does not compute with", t.Foreign)
		}
	}
	if d.err != nil {
		return nil, d.explain(data)
	}
	for _, t := range contents {
		x, err := t.Copy()
		if err != nil {
			return nil, err
		}
		tensors = append(tensors, x)
	}
	return tensors, nil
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
