package x86

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// AMX. A thread's tiles are configured whenever a kernel starts or goes on, and released whenever it returns, so that
// the system never saves them for Go's code and a kernel can move between threads.

const (
	tileRowBytes = 4 * ir.MaxTileWords
	tileBytes    = ir.MaxTileRows * tileRowBytes
)

func (s *selector) noteTiles(use ir.TileUse) {
	for _, t := range use.Tiles() {
		if !slices.Contains(s.tiles, t) {
			s.tiles = append(s.tiles, t)
		}
	}
}

// tileShapes returns the operand of ldtilecfg, or nil if the kernel has no tiles.
func (s *selector) tileShapes() *operand {
	if len(s.tiles) == 0 {
		return nil
	}
	const palette, rowBytesAt, rowsAt = 1, 16, 48 // from the description of LDTILECFG in Intel's manual
	config := make([]byte, 64)
	config[0] = palette
	for _, t := range s.tiles {
		config[rowBytesAt+2*t.Register] = byte(4 * t.Words)
		config[rowsAt+t.Register] = byte(t.Rows)
	}
	shapes := at(s.Bytes(config))
	return &shapes
}

func (a *assembler) configureTiles() {
	if a.tileShapes != nil {
		a.vex(ldtilecfg, 0, 0, *a.tileShapes)
	}
}

// transferTiles loads or stores all of the kernel's tiles in the frame. It overwrites rax.
func (s *selector) transferTiles(op opcode, offset int) {
	for i, t := range s.tiles {
		rows := inFrame(offset + i*tileBytes)
		rows.index = rax
		rows.scale = 1
		s.asm.loadImmediate(rax, tileRowBytes)
		s.asm.vex(op, t.Register, 0, rows)
	}
}

var tileProducts = map[[2]tensor.DType]opcode{
	{tensor.Int8, tensor.Int8}:         tdpbssd,
	{tensor.Int8, tensor.Uint8}:        tdpbsud,
	{tensor.Uint8, tensor.Int8}:        tdpbusd,
	{tensor.Uint8, tensor.Uint8}:       tdpbuud,
	{tensor.BFloat16, tensor.BFloat16}: tdpbf16ps,
}

func (s *selector) tile(in *ir.Instr) *value {
	use := in.Attr.(ir.TileUse)
	tile := use.Tile.Register
	switch in.Op {
	case ir.TileZero:
		return s.Add(&instr{Effect: true, Emit: func(place, []place) { s.asm.vex(tilezero, tile, 0, register(0)) }})
	case ir.TileMultiply:
		op := tileProducts[[2]tensor.DType{use.Product.A, use.Product.B}]
		return s.Add(&instr{Effect: true, Emit: func(place, []place) {
			s.asm.vex(op, tile, use.B.Register, register(use.A.Register))
		}})
	}
	op := tileloadd
	if in.Op == ir.TileStore {
		op = tilestored
	}
	// These instructions take an address's scaled index for the distance between rows.
	rows := s.WithoutIndex(s.Address(in.Access, in.Args[0]))
	rows.Index = s.Wide(in.Args[1])
	return s.access(rows, &instr{Effect: true}, func(_ place, _ []place, m operand) { s.asm.vex(op, tile, 0, m) })
}
