package tensor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Dynamic is the size of an axis that is not known until a program runs.
const Dynamic = -1

// maxExtent bounds the elements that a tensor may span, so that byte and bit counts cannot overflow.
const maxExtent = 1 << 44

// Desc describes a tensor without holding its elements.
type Desc struct {
	Type  DType
	Sizes []int
	// Symbols, if set, has a name for each axis. Dynamic axes of one name have one size.
	Symbols []string
	// Strides count elements; nil means packed and row-major. A stride of 0 broadcasts.
	Strides []int
	// TotalBytes is the memory that the tensor owns, gaps included; 0 means the least that will do.
	TotalBytes int
	// Alignment, if not 0, promises that every binding's offset is a multiple of it.
	Alignment int
	// Owned marks an input that is given once, at initialisation, for the device to keep in its own layout.
	Owned bool
}

// Describe returns the descriptor of a packed tensor.
func Describe(t DType, sizes ...int) Desc {
	return Desc{Type: t, Sizes: append([]int{}, sizes...)}
}

// WithSymbol returns d with one axis Dynamic and named. Validate reports an axis that d lacks.
func (d Desc) WithSymbol(axis int, name string) Desc {
	symbols := make([]string, max(len(d.Sizes), len(d.Symbols)))
	copy(symbols, d.Symbols)
	d.Sizes, d.Symbols = slices.Clone(d.Sizes), symbols
	if axis < 0 || axis >= len(d.Sizes) {
		d.Symbols = append(symbols, name)
	} else {
		d.Sizes[axis], d.Symbols[axis] = Dynamic, name
	}
	return d
}

// Symbol returns the name of an axis, or "" if it has none.
func (d Desc) Symbol(axis int) string {
	if axis < 0 || axis >= len(d.Symbols) {
		return ""
	}
	return d.Symbols[axis]
}

// IsFixed reports whether no size is Dynamic.
func (d Desc) IsFixed() bool { return !slices.Contains(d.Sizes, Dynamic) }

// Bytes returns TotalBytes or, if that is 0, the memory that the sizes and
// strides reach, rounded up to a multiple of 4. It is 0 unless d is valid and fixed.
func (d Desc) Bytes() int {
	if d.Validate() != nil || !d.IsFixed() {
		return 0
	}
	return cmp.Or(d.TotalBytes, d.leastBytes())
}

func (d Desc) leastBytes() int {
	n, _ := extent(d.Sizes, d.Strides)
	return (d.Type.Bytes(n) + 3) &^ 3
}

// Validate returns an error that names the first field to break a rule, or nil.
func (d Desc) Validate() error {
	refuse := func(field string, value any, rule string, args ...any) error {
		return fmt.Errorf("%s is %v; %s", field, value, fmt.Sprintf(rule, args...))
	}
	_, countFits := extent(d.Sizes, nil)
	switch rank := len(d.Sizes); {
	case d.Type.Bits() == 0:
		return refuse("Type", d.Type, "it must be an element type")
	case slices.ContainsFunc(d.Sizes, func(size int) bool { return size < Dynamic }):
		return refuse("Sizes", d.Sizes, "no size may be negative, other than Dynamic")
	case !countFits:
		return refuse("Sizes", d.Sizes, "a tensor may have at most 2^44 elements")
	case d.Symbols != nil && len(d.Symbols) != rank:
		return refuse("Symbols", fmt.Sprintf("%q", d.Symbols), "it must name only the %d axes of Sizes", rank)
	case d.Strides != nil && len(d.Strides) != rank:
		return refuse("Strides", d.Strides, "it must have an entry for each of the %d axes", rank)
	case slices.ContainsFunc(d.Strides, func(stride int) bool { return stride < 0 }):
		return refuse("Strides", d.Strides, "no stride may be negative")
	case d.Alignment != 0 && (d.Alignment < d.Type.Bytes(1) || d.Alignment&(d.Alignment-1) != 0):
		return refuse("Alignment", d.Alignment, "it must be 0, or a power of two no smaller than an element")
	case !d.IsFixed() && (d.Strides != nil || d.TotalBytes != 0):
		return refuse("Sizes", d.Sizes, "a tensor with Dynamic sizes may have no Strides or TotalBytes")
	}
	if _, fits := extent(d.Sizes, d.Strides); !fits {
		return refuse("Strides", d.Strides, "with Sizes %v they may reach at most 2^44 elements", d.Sizes)
	}
	if least := d.leastBytes(); d.TotalBytes != 0 && (d.TotalBytes < least || d.TotalBytes > 8*maxExtent) {
		return refuse("TotalBytes", d.TotalBytes, "%v needs at least %d, and may have at most 2^47", d, least)
	}
	return nil
}

// extent returns how many elements a tensor spans, gaps included, and whether
// that is within maxExtent. A negative size counts as 1.
func extent(sizes, strides []int) (n int, fits bool) {
	n = 1
	for axis, size := range sizes {
		stride := n
		if strides != nil {
			stride = strides[axis]
		}
		if size > 1 && stride > (maxExtent-n)/(size-1) {
			return 0, false
		}
		n += max(size-1, 0) * stride
	}
	if slices.Contains(sizes, 0) {
		return 0, true
	}
	return n, true
}

func packedBytes(t DType, shape []int) (int, error) {
	n, fits := extent(shape, nil)
	switch {
	case t.Bits() == 0:
		return 0, fmt.Errorf("tensor: %v is no element type", t)
	case slices.ContainsFunc(shape, func(size int) bool { return size < 0 }):
		return 0, fmt.Errorf("tensor: shape %v has a negative size", shape)
	case !fits:
		return 0, fmt.Errorf("tensor: shape %v has more than 2^44 elements", shape)
	}
	return t.Bytes(n), nil
}

// String returns the type, sizes and any strides, such as "float32[batch 3 224 224]".
func (d Desc) String() string {
	sizes := make([]string, len(d.Sizes))
	for axis, size := range d.Sizes {
		if sizes[axis] = strconv.Itoa(size); size == Dynamic {
			sizes[axis] = cmp.Or(d.Symbol(axis), "?")
		}
	}
	text := fmt.Sprintf("%v[%s]", d.Type, strings.Join(sizes, " "))
	if d.Strides != nil {
		text += fmt.Sprintf(" with strides %v", d.Strides)
	}
	return text
}

// Policy chooses a layout: it returns its argument with Strides, TotalBytes and
// Alignment set. [Packed] and [InterleavedChannel] are policies, and so is any
// function of yours.
type Policy func(Desc) Desc

// Packed is the default policy: row-major, with no gaps.
func Packed(d Desc) Desc {
	d.Strides, d.TotalBytes, d.Alignment = nil, 0, 0
	return d
}

// InterleavedChannel is the policy that makes axis 1 innermost, so that sizes
// NCHW lie in memory as NHWC.
func InterleavedChannel(d Desc) Desc {
	if d = Packed(d); len(d.Sizes) < 3 {
		return d
	}
	d.Strides = make([]int, len(d.Sizes))
	d.Strides[1] = 1
	stride := d.Sizes[1]
	for axis := len(d.Sizes) - 1; axis >= 2; axis-- {
		d.Strides[axis] = stride
		stride *= d.Sizes[axis]
	}
	d.Strides[0] = stride
	return d
}
