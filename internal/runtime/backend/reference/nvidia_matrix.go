package reference

import (
	"encoding/binary"
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/interp"
	"github.com/weft/weft/tensor"
)

const warpThreads = 32

// line is one row of an operand. 16-bit floats fill half of it.
type line [ir.MatrixDepthBytes]float32

// widen returns the element in the low bits.
func widen(t tensor.DType, bits uint64) float32 {
	switch t {
	case tensor.Int8:
		return float32(int8(bits))
	case tensor.Uint8:
		return float32(uint8(bits))
	}
	return math.Float32frombits(uint32(ir.Widen(t, bits&0xffff)))
}

// passThrough serves the instructions that only order or inform the hardware.
func passThrough(c *interp.Compiler, in *ir.Instr) interp.Step {
	args, results := c.Registers(in.Args), c.Registers(in.Results)
	return func(b *interp.Batch) {
		for i, result := range results {
			copy(b.Lanes(result), b.Lanes(args[i]))
		}
	}
}

func packPair(c *interp.Compiler, in *ir.Instr) interp.Step {
	elem, args, result := in.Attr.(ir.Gate).Elem, c.Registers(in.Args), c.Register(in.Results[0])
	return func(b *interp.Batch) {
		for _, t := range b.Active {
			b.Lanes(result)[t] = ir.Narrow(elem, b.Lanes(args[0])[t]) | ir.Narrow(elem, b.Lanes(args[1])[t])<<16
		}
	}
}

func pairFMA(c *interp.Compiler, in *ir.Instr) interp.Step {
	elem, args, result := in.Attr.(ir.Gate).Elem, c.Registers(in.Args), c.Register(in.Results[0])
	return func(b *interp.Batch) {
		for _, t := range b.Active {
			half := func(shift int) uint64 {
				operand := func(i int) uint64 { return ir.Widen(elem, b.Lanes(args[i])[t]>>shift&0xFFFF) }
				return ir.Narrow(elem, ir.Eval(ir.FMA, tensor.Float32, tensor.Float32, operand(0), operand(1), operand(2))) << shift
			}
			b.Lanes(result)[t] = half(0) | half(16)
		}
	}
}

func spreadHalf(c *interp.Compiler, in *ir.Instr) interp.Step {
	pair, result := c.Register(in.Args[0]), c.Register(in.Results[0])
	return func(b *interp.Batch) {
		for _, t := range b.Active {
			half := b.Lanes(pair)[t] >> (16 * in.Imm) & 0xFFFF
			b.Lanes(result)[t] = half | half<<16
		}
	}
}

func loadFragments(c *interp.Compiler, in *ir.Instr) interp.Step {
	index, result, at := c.Register(in.Args[0]), c.Register(in.Results[0]), in.Access
	at.Align = 16 / at.Elem.Bytes(1)
	return func(b *interp.Batch) {
		for _, first := range b.Together(in.Op, warpThreads) {
			for f := range in.Results[0].Type.Lanes {
				var rows [8][]byte
				for r := range rows {
					t := first + int32(8*f+r)
					rows[r] = b.Read(at.Memory, t, b.Offset(at, t, tensor.Int32, b.Lanes(index)[t]), 16)
				}
				element := func(r, c int) uint64 {
					if in.Imm != 0 {
						r, c = c, r
					}
					return uint64(binary.LittleEndian.Uint16(rows[r][2*c:]))
				}
				for t := range warpThreads {
					b.Lanes(result)[f*b.Threads+int(first)+t] = element(t/4, t%4*2) | element(t/4, t%4*2+1)<<16
				}
			}
		}
	}
}

// linesOf gathers the operand that a warp holds as fragments, down first and then across.
func linesOf(b *interp.Batch, elem tensor.DType, r interp.Register, first int, lines []line) {
	words, down := b.Lanes(r), len(lines)/8
	perWord := 4 / elem.Bytes(1)
	for f := range 2 * down {
		for t := range warpThreads {
			values := lines[f%down*8+t/4][(f/down*4+t%4)*perWord:]
			for i := range perWord {
				values[i] = widen(elem, words[f*b.Threads+first+t]>>(i*32/perWord))
			}
		}
	}
}

// accumulate adds x·yᵀ to the 16 rows of sums that a warp holds.
func accumulate(b *interp.Batch, elem tensor.DType, sums []uint64, first int, x, y []line) {
	depth := ir.MatrixDepthBytes / elem.Bytes(1)
	isFloat := elem.IsFloat()
	for lane := range len(y) / 2 {
		for t := range warpThreads {
			word := &sums[lane*b.Threads+first+t]
			u, v := &x[lane/2%2*8+t/4], &y[lane/4*8+t%4*2+lane%2]
			var sum float32 // which holds a line's sum of bytes' products exactly
			if isFloat {
				sum = math.Float32frombits(uint32(*word))
			}
			for i := range depth {
				sum += u[i] * v[i]
			}
			if isFloat {
				*word = uint64(math.Float32bits(sum))
			} else {
				*word = uint64(uint32(*word) + uint32(int32(sum)))
			}
		}
	}
}

// accumulateFloat64 is accumulate for float64. Each list of lanes starts at the warp's first thread.
func accumulateFloat64(b *interp.Batch, sums, x, y []uint64) {
	const depth = 4
	for lane := range 4 {
		for t := range warpThreads {
			word := &sums[lane*b.Threads+t]
			u, v := x[lane/2*b.Threads+t/4*depth:], y[(t%4*2+lane%2)*depth:]
			for i := range depth {
				*word = ir.Eval(ir.FMA, tensor.Float64, tensor.Float64, u[i], v[i], *word)
			}
		}
	}
}

func warpMultiply(c *interp.Compiler, in *ir.Instr) interp.Step {
	product, args, result := in.Attr.(ir.WarpProduct), c.Registers(in.Args), c.Register(in.Results[0])
	return func(b *interp.Batch) {
		copy(b.Lanes(result), b.Lanes(args[2]))
		for _, first := range b.Together(in.Op, warpThreads) {
			if product.A == tensor.Float64 {
				accumulateFloat64(b, b.Lanes(result)[first:], b.Lanes(args[0])[first:], b.Lanes(args[1])[first:])
				continue
			}
			var x [16]line
			var rows [16]line
			y := rows[:4*in.Args[1].Type.Lanes]
			linesOf(b, product.A, args[0], int(first), x[:])
			linesOf(b, product.B, args[1], int(first), y)
			accumulate(b, product.A, b.Lanes(result), int(first), x[:], y)
		}
	}
}

// sharedLines reads an operand from swizzled memory, 16 bytes at a time.
func sharedLines(b *interp.Batch, m ir.SharedMatrix, t int32, index uint64, lines []line) {
	elem := m.Elem
	size := elem.Bytes(1)
	length := ir.SwizzleBytes / size
	piece := 16 / size
	productDepth := ir.MatrixDepthBytes / size
	start := b.Offset(ir.Access{Memory: m.Memory, Elem: elem, Offset: m.Offset, Align: piece}, t, tensor.Int32, index)
	for n := range len(lines) * productDepth / piece {
		i, k := n/2, n%2*piece
		offset := i*length + k
		if m.Transposed {
			i, k = n/productDepth*piece, n%productDepth
			offset = i/length*m.PanelStride + k*length + i%length
		}
		data := b.Read(m.Memory, t, ir.Swizzle(start+size*offset), size*piece)
		for e := range piece {
			bits := uint64(data[e])
			if size == 2 {
				bits = uint64(binary.LittleEndian.Uint16(data[2*e:]))
			}
			value := widen(elem, bits)
			if m.Transposed {
				lines[i+e][k] = value
			} else {
				lines[i][k+e] = value
			}
		}
	}
}

// groupMultiply finishes at once, so it cannot find a kernel that forgets to wait.
func groupMultiply(c *interp.Compiler, in *ir.Instr) interp.Step {
	c.SplitGroup(ir.WarpgroupThreads)
	product, args, result := in.Attr.(ir.GroupProduct), c.Registers(in.Args), c.Register(in.Results[0])
	return func(b *interp.Batch) {
		b.Together(in.Op, ir.WarpgroupThreads)
		sums, x, y := b.Lanes(result), make([]line, 64), make([]line, 2*in.Results[0].Type.Lanes)
		if copy(sums, b.Lanes(args[0])); b.Lanes(args[1])[0] == 0 {
			clear(sums)
		}
		if product.A.Memory != nil {
			sharedLines(b, product.A, 0, b.Lanes(args[2])[0], x)
		}
		sharedLines(b, product.B, 0, b.Lanes(args[3])[0], y)
		for first := 0; first < ir.WarpgroupThreads; first += warpThreads {
			rows := x[first/2:][:16]
			if product.A.Memory == nil {
				linesOf(b, product.Elem, args[2], first, rows)
			}
			accumulate(b, product.Elem, sums, first, rows, y)
		}
	}
}
