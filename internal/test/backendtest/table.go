package backendtest

import (
	"fmt"
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// table is a kernel's output as columns, one for each expression under test,
// with a row for each lane of each item.
type table struct {
	b       *ir.Builder
	out     *ir.Memory
	items   int
	bytes   int
	columns []column
}

type column struct {
	name         string
	elem         tensor.DType
	offset, rows int
	// check returns "" if got is right for the row, or else says what is wanted.
	check func(row int, got uint64) string
}

func newTable(b *ir.Builder, items int) *table {
	return &table{b: b, out: b.Buffer(false), items: items}
}

func (t *table) addChecked(name string, item, v *ir.Value, check func(row int, got uint64) string) {
	c := column{name, v.Type.Elem, t.bytes, t.items * v.Type.Lanes, check}
	access := ir.Access{Memory: t.out, Elem: c.elem, Offset: c.offset / sizeOf(v.Type)}
	t.b.Store(access, t.b.OpInt(ir.Mul, item, v.Type.Lanes), v, nil)
	t.bytes += (c.elem.Bytes(c.rows) + 15) &^ 15
	t.columns = append(t.columns, c)
}

// add stores v, which should have the low bits of want(row).
func (t *table) add(name string, item, v *ir.Value, want func(row int) uint64) {
	elem := v.Type.Elem
	t.addChecked(name, item, v, func(row int, got uint64) string {
		if w := want(row) << (64 - elem.Bits()) >> (64 - elem.Bits()); distance(elem, got, w) != 0 {
			return show(elem, w)
		}
		return ""
	})
}

// addInt is add for small integers.
func (t *table) addInt(name string, item, v *ir.Value, want func(row int) int) {
	t.add(name, item, v, func(row int) uint64 { return uint64(want(row)) })
}

// check runs the kernel, whose first buffer is the table, and returns the other buffers.
func (s suite) check(t *table, l launch, others ...[]byte) [][]byte {
	after := s.execute(l, append([][]byte{make([]byte, t.bytes)}, others...)...)
	for _, c := range t.columns {
		wrong, first := 0, ""
		for row := range c.rows {
			got := word(after[0][c.offset:], c.elem.Bytes(1), row)
			if want := c.check(row, got); want != "" {
				if wrong++; wrong == 1 {
					first = fmt.Sprintf("row %d is %s, want %s", row, show(c.elem, got), want)
				}
			}
		}
		if wrong > 0 {
			s.Errorf("%s: %d of %d are wrong; %s", c.name, wrong, c.rows, first)
		}
	}
	return after[1:]
}

func show(t tensor.DType, bits uint64) string {
	switch {
	case t.IsFloat():
		return fmt.Sprintf("%g (%#x)", ir.FloatOf(t, bits), bits)
	case t.IsSigned():
		return fmt.Sprint(ir.IntOf(t, bits))
	}
	return fmt.Sprintf("%#x", bits)
}

func isNaN(t tensor.DType, bits uint64) bool { return t.IsFloat() && math.IsNaN(ir.FloatOf(t, bits)) }

// distance counts the values from a to b. All NaNs are one value, and the two zeros are far apart.
func distance(t tensor.DType, a, b uint64) uint64 {
	switch x, y := isNaN(t, a), isNaN(t, b); {
	case x && y:
		return 0
	case x || y:
		return math.MaxUint64
	}
	return max(a, b) - min(a, b)
}

// flush returns a subnormal float32 as zero, and anything else as it is.
func flush(t tensor.DType, bits uint64) uint64 {
	if t == tensor.Float32 && bits&0x7f800000 == 0 {
		return bits & (1 << 31)
	} else if t == tensor.Float64 && bits>>52&0x7ff == 0 {
		return bits & (1 << 63)
	}
	return bits
}
