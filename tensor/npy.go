package tensor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/atomicfile"
)

const npyMagic = "\x93NUMPY"

var (
	npyCodes = map[DType]string{
		Float16: "f2", Float32: "f4", Float64: "f8", Int8: "i1", Int16: "i2", Int32: "i4", Int64: "i8",
		Uint8: "u1", Uint16: "u2", Uint32: "u4", Uint64: "u8", Bool: "b1",
	}
	// npyWider gives the types that numpy lacks a type that holds all their values.
	npyWider = map[DType]DType{
		BFloat16: Float32, Int4: Int8, Uint4: Uint8, Int2: Int8, Uint2: Uint8, Float4E2M1: Float32, Float8E8M0: Float32,
		Float8E4M3FN: Float32, Float8E4M3FNUZ: Float32, Float8E5M2: Float32, Float8E5M2FNUZ: Float32,
	}

	npyDescr = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|=]?)([^'"]*)['"]`)
	npyOrder = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

// LoadNPY reads a file that numpy.save wrote. Fortran order and big-endian
// elements become row-major and little-endian.
func LoadNPY(path string) (*Tensor, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	x, err := parseNPY(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return x, nil
}

// ReadNPY is LoadNPY for all that is left in r.
func ReadNPY(r io.Reader) (*Tensor, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	return parseNPY(data)
}

func splitNPY(file []byte) (header string, data []byte, err error) {
	rest, ok := bytes.CutPrefix(file, []byte(npyMagic))
	switch {
	case bytes.HasPrefix(file, []byte("PK\x03\x04")):
		return "", nil, errors.New("this is a zip archive, such as .npz or a PyTorch file; expected one array from numpy.save")
	case !ok:
		return "", nil, fmt.Errorf("not a .npy file: it starts with %q, not %q", file[:min(len(file), 24)], npyMagic)
	case len(rest) < 6:
		return "", nil, errors.New("the .npy file is cut short before its header")
	case rest[0] < 1 || rest[0] > 3:
		return "", nil, fmt.Errorf("the .npy format is version %d; expected 1, 2 or 3", rest[0])
	}
	start, length := 4, int(binary.LittleEndian.Uint16(rest[2:]))
	if rest[0] > 1 {
		start, length = 6, int(binary.LittleEndian.Uint32(rest[2:]))
	}
	if rest = rest[start:]; length > len(rest) {
		return "", nil, fmt.Errorf("the .npy file is cut short: its header takes %d bytes, and %d are left", length, len(rest))
	}
	return string(rest[:length]), rest[length:], nil
}

func parseNPY(file []byte) (*Tensor, error) {
	header, data, err := splitNPY(file)
	if err != nil {
		return nil, err
	}
	descr, order, sizes := npyDescr.FindStringSubmatch(header), npyOrder.FindStringSubmatch(header), npyShape.FindStringSubmatch(header)
	if descr == nil || order == nil || sizes == nil {
		return nil, fmt.Errorf("the .npy header is %.200q; expected one plain element type, an order and a shape", strings.TrimSpace(header))
	}
	t, ok := keyOf(npyCodes, descr[2])
	if !ok {
		return nil, fmt.Errorf("the .npy element type is %q; expected a float of 16 to 64 bits, an integer or bool", descr[1]+descr[2])
	}
	var shape []int
	for _, field := range strings.Fields(strings.ReplaceAll(sizes[1], ",", " ")) {
		size, err := strconv.Atoi(strings.TrimSuffix(field, "L")) // Python 2 wrote 3L.
		if err != nil {
			return nil, fmt.Errorf("the .npy shape is (%.200s); expected whole numbers", sizes[1])
		}
		shape = append(shape, size)
	}
	if want, err := packedBytes(t, shape); err == nil && want > len(data) {
		return nil, fmt.Errorf("the .npy file is cut short: %v takes %d bytes, and %d are left", Describe(t, shape...), want, len(data))
	}
	x, err := FromBytes(t, shape, data)
	if err != nil {
		return nil, err
	}
	if descr[1] == ">" {
		for element := range slices.Chunk(data, t.Bytes(1)) {
			slices.Reverse(element)
		}
	}
	if order[1] == "True" {
		x = x.fromColumnMajor()
	}
	x.normaliseBools()
	return x, nil
}

func keyOf[V comparable](table map[DType]V, value V) (DType, bool) {
	for t, v := range table {
		if v == value {
			return t, true
		}
	}
	return 0, false
}

// normaliseBools makes every true byte 1, which is all that kernels expect.
func (x *Tensor) normaliseBools() {
	if x.dtype == Bool {
		for i, b := range x.data {
			x.data[i] = min(b, 1)
		}
	}
}

func (x *Tensor) fromColumnMajor() *Tensor {
	y := &Tensor{dtype: x.dtype, shape: x.shape, data: make([]byte, len(x.data))}
	sizes := slices.DeleteFunc(slices.Clone(x.shape), func(size int) bool { return size == 1 })
	for from := range x.Len() {
		to, rest := 0, from
		for _, size := range sizes {
			to, rest = to*size+rest%size, rest/size
		}
		y.setBits(to, x.bits(from))
	}
	return y
}

// SaveNPY writes x as WriteNPY does, and replaces the file at path atomically.
func SaveNPY(path string, x *Tensor) error {
	return atomicfile.Write(path, func(w io.Writer) error { return WriteNPY(w, x) })
}

// WriteNPY writes x for numpy.load. The types that numpy lacks are widened:
// bfloat16 to float32, and the 4-bit integers to 8 bits.
func WriteNPY(w io.Writer, x *Tensor) error {
	x, err := x.Host()
	if err == nil && npyCodes[x.dtype] == "" {
		x, err = x.Convert(npyWider[x.dtype])
	}
	if err != nil {
		return err
	}
	order := "<"
	if x.dtype.Bits() == 8 {
		order = "|"
	}
	shape := strings.ReplaceAll(strings.Trim(fmt.Sprint(x.shape), "[]"), " ", ", ")
	if len(x.shape) == 1 {
		shape += ","
	}
	header := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", order, npyCodes[x.dtype], shape)
	start := []byte(npyMagic + "\x01\x00")
	header += strings.Repeat(" ", 63-(len(start)+2+len(header))%64) + "\n" // The elements start at a multiple of 64.
	if len(header) > 0xffff {
		return fmt.Errorf("tensor: rank %d is too high for a .npy file", len(x.shape))
	}
	if _, err := w.Write(append(binary.LittleEndian.AppendUint16(start, uint16(len(header))), header...)); err != nil {
		return err
	}
	_, err = w.Write(x.data)
	return err
}
