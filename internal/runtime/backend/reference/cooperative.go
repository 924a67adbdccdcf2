package reference

import (
	"encoding/binary"
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/interp"
	"github.com/weft/weft/tensor"
)

func zeroCooperative(c *interp.Compiler, in *ir.Instr) interp.Step {
	result := c.Register(in.Results[0])
	return func(b *interp.Batch) { clear(b.Lanes(result)) }
}

func scaleCooperative(c *interp.Compiler, in *ir.Instr) interp.Step {
	args, result := c.Registers(in.Args), c.Register(in.Results[0])
	return func(b *interp.Batch) {
		x, y, out := b.Lanes(args[0]), b.Lanes(args[1]), b.Lanes(result)
		for i := range out {
			out[i] = ir.Eval(ir.Mul, tensor.Float32, tensor.Float32, x[i], y[i], 0)
		}
	}
}

func cooperativeBarrier(c *interp.Compiler, in *ir.Instr) interp.Step {
	return func(b *interp.Batch) {
		b.Together(in.Op, c.Caps.SubgroupSize)
		b.Synchronise() // The checker has no narrower scope than the group.
	}
}

// dealt is one subgroup's matrix. It is dealt out to the threads in row-major
// order, each element as the bits of a float32.
type dealt struct {
	lanes                         []uint64
	threads, first, size, columns int
}

func dealtTo(c *interp.Compiler, v *ir.Value) func(b *interp.Batch, first int32) dealt {
	register := c.Register(v)
	return func(b *interp.Batch, first int32) dealt {
		return dealt{b.Lanes(register), b.Threads, int(first), c.Caps.SubgroupSize, v.Type.Matrix.Columns}
	}
}

func (m dealt) holder(row, column int) int { return m.first + (row*m.columns+column)%m.size }

func (m dealt) at(row, column int) *uint64 {
	return &m.lanes[(row*m.columns+column)/m.size*m.threads+m.holder(row, column)]
}

func (m dealt) value(row, column int) float32 {
	return math.Float32frombits(uint32(*m.at(row, column)))
}

func moveCooperative(c *interp.Compiler, in *ir.Instr) interp.Step {
	value := in.Args[len(in.Args)-1]
	if in.Op == ir.CooperativeLoad {
		value = in.Results[0]
	}
	at, layout, shape := in.Access, in.Attr.(ir.Cooperative), value.Type.Matrix
	index, matrix, size := c.Register(in.Args[0]), dealtTo(c, value), at.Elem.Bytes(1)
	rowStep, columnStep := layout.Stride*size, size
	if layout.ColumnMajor {
		rowStep, columnStep = columnStep, rowStep
	}
	return func(b *interp.Batch) {
		for _, first := range b.Together(in.Op, c.Caps.SubgroupSize) {
			m, indices := matrix(b, first), b.Lanes(index)[first:][:c.Caps.SubgroupSize]
			for t := range indices {
				if indices[t] != indices[0] {
					b.Fault(first+int32(t), "%s has another index than in the subgroup's first thread", in.Op)
				}
			}
			start := b.Offset(at, first, tensor.Int32, indices[0])
			for i := range shape.Rows * shape.Columns {
				row, column := i/shape.Columns, i%shape.Columns
				thread, offset := int32(m.holder(row, column)), start+row*rowStep+column*columnStep
				var bytes [8]byte
				if in.Op == ir.CooperativeLoad {
					copy(bytes[:], b.Read(at.Memory, thread, offset, size))
					*m.at(row, column) = ir.Widen(at.Elem, binary.LittleEndian.Uint64(bytes[:]))
				} else {
					binary.LittleEndian.PutUint64(bytes[:], ir.Narrow(at.Elem, *m.at(row, column)))
					b.Write(at.Memory, thread, offset, bytes[:size])
				}
			}
		}
	}
}

func multiplyCooperative(c *interp.Compiler, in *ir.Instr) interp.Step {
	left, right, addend, result := dealtTo(c, in.Args[0]), dealtTo(c, in.Args[1]), dealtTo(c, in.Args[2]), dealtTo(c, in.Results[0])
	shape := in.Results[0].Type.Matrix
	return func(b *interp.Batch) {
		for _, first := range b.Together(in.Op, c.Caps.SubgroupSize) {
			x, y, z, out := left(b, first), right(b, first), addend(b, first), result(b, first)
			for row := range shape.Rows {
				for column := range shape.Columns {
					sum := z.value(row, column)
					for k := range x.columns {
						sum += x.value(row, k) * y.value(k, column)
					}
					*out.at(row, column) = uint64(math.Float32bits(sum))
				}
			}
		}
	}
}

func cooperativeFragments(c *interp.Compiler, in *ir.Instr) interp.Step {
	elem, matrix, result := in.Args[0].Type.Elem, dealtTo(c, in.Args[0]), c.Register(in.Results[0])
	return func(b *interp.Batch) {
		for _, first := range b.Together(in.Op, warpThreads) {
			m := matrix(b, first)
			for lane := range in.Results[0].Type.Lanes {
				for t := range warpThreads {
					row, column := lane/2*8+t%4*2, lane%2*8+t/4
					pair := ir.Narrow(elem, *m.at(row, column)) | ir.Narrow(elem, *m.at(row+1, column))<<16
					b.Lanes(result)[lane*b.Threads+int(first)+t] = pair
				}
			}
		}
	}
}
