package interp

import (
	"encoding/binary"
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// tileRows is the contents of a tile register.
type tileRows [ir.MaxTileRows][4 * ir.MaxTileWords]byte

// tileRegisters holds the tiles that the running chunk has defined.
type tileRegisters struct{ byNumber map[int]*tileRows }

func (b *Batch) newTile(t ir.Tile) *tileRows {
	registers := State[tileRegisters](b)
	if registers.byNumber == nil {
		registers.byNumber = map[int]*tileRows{}
	}
	registers.byNumber[t.Register] = new(tileRows)
	return registers.byNumber[t.Register]
}

func (b *Batch) tile(t ir.Tile) *tileRows {
	rows := State[tileRegisters](b).byNumber[t.Register]
	if rows == nil {
		b.Fault(0, "tile %d is read before it is written", t.Register)
	}
	return rows
}

func (c *Compiler) tile(in *ir.Instr) Step {
	use := in.Attr.(ir.TileUse)
	switch in.Op {
	case ir.TileZero:
		return func(b *Batch) { b.newTile(use.Tile) }
	case ir.TileMultiply:
		return func(b *Batch) { multiplyTiles(use, b.tile(use.Tile), b.tile(use.A), b.tile(use.B)) }
	}
	at, indexType, args := in.Access, in.Args[0].Type.Elem, c.Registers(in.Args)
	rowBytes := 4 * use.Tile.Words
	return func(b *Batch) {
		start := b.Offset(at, 0, indexType, b.Lanes(args[0])[0])
		stride := int(ir.IntOf(indexType, b.Lanes(args[1])[0])) * at.Elem.Bytes(1)
		if in.Op == ir.TileLoad {
			rows := b.newTile(use.Tile)
			for r := range use.Tile.Rows {
				copy(rows[r][:], b.Read(at.Memory, 0, start+r*stride, rowBytes))
			}
			return
		}
		rows := b.tile(use.Tile)
		for r := range use.Tile.Rows {
			b.Write(at.Memory, 0, start+r*stride, rows[r][:rowBytes])
		}
	}
}

func multiplyTiles(use ir.TileUse, sums, a, b *tileRows) {
	for m := range use.Tile.Rows {
		for n := range use.Tile.Words {
			sum := binary.LittleEndian.Uint32(sums[m][4*n:])
			for k := range use.A.Words {
				sum = addDot(use.Product, a[m][4*k:], b[k][4*n:], sum)
			}
			binary.LittleEndian.PutUint32(sums[m][4*n:], sum)
		}
	}
}

// addDot adds the dot product of the words at the starts of x and y to the bits of a sum.
func addDot(p ir.TileProduct, x, y []byte, sum uint32) uint32 {
	if p.Sum == tensor.Int32 {
		for i := range 4 {
			sum += uint32(ir.Widen(p.A, uint64(x[i])) * ir.Widen(p.B, uint64(y[i])))
		}
		return sum
	}
	total := math.Float32frombits(sum)
	for i := 0; i < 4; i += 2 {
		left := f32(ir.Widen(p.A, getWord(x[i:], 2)))
		right := f32(ir.Widen(p.B, getWord(y[i:], 2)))
		total += float32(left * right)
	}
	return math.Float32bits(total)
}
