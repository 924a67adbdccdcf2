package spirvreader

import (
	"github.com/weft/weft/internal/target/spirv/spv"
)

// Table is constants that lie among the kernel's parameters, where otherwise each thread would fill a copy.
type Table struct {
	Word int
	Data []byte
}

// isTable reports whether a variable is too large for values, and never changes from its initialiser.
func (r *reader) isTable(v *variable) bool {
	return v.class == spv.StorageClassPrivate && v.layout == natural && v.initialiser != 0 &&
		r.has(v.name, whole, spv.DecorationNonWritable)
}

// reserveParameters returns the first of some free words of the parameters, which is aligned for any access.
func (r *reader) reserveParameters(words int) int {
	first := roundUp(max(r.parametersEnd, FirstDescriptorWord(len(r.shader.Resources))), 4)
	r.parametersEnd = first + words
	return first
}

func (r *reader) placeTable(v *variable) {
	initial := r.data(v.initialiser)
	r.check(v.typ, initial.parts)
	table := Table{Data: make([]byte, roundUp(v.typ.size[natural], 4))}
	table.Word = r.reserveParameters(len(table.Data) / 4)
	for i, p := range r.scalarsAt(&pointer{variable: v, to: v.typ}) {
		x := initial.parts[i]
		if p.to.isFloat() {
			x = r.toBits(p.to, x)
		}
		bits, isConstant := x.Constant()
		if !isConstant {
			r.malformed("the initialiser of %q is no constant", r.describe(v))
		}
		for k := range p.to.size[natural] {
			table.Data[p.offset+k] = byte(bits >> (8 * k))
		}
	}
	v.start = 4 * table.Word
	r.shader.Tables = append(r.shader.Tables, table)
}
