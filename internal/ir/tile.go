package ir

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/tensor"
)

// Matrix tiles of one processor core, as in Intel's AMX. They need Capabilities.TileProducts.
//
// Tiles are no values. They are Capabilities.TileRegisters numbered registers of
// untyped bytes, which the kernel allocates itself. They belong to the running
// chunk, start undefined, and keep their contents through any control flow.
// Attr is a TileUse.
const (
	TileZero Op = "tile.zero" // () clears a tile
	// TileLoad (index, stride) fills a tile. Row r is read from element
	// index+Offset+r*stride on. The stride has the index's type, and any value.
	TileLoad Op = "tile.load"
	// TileStore (index, stride) writes the rows, in order, to where TileLoad would read them.
	TileStore Op = "tile.store"
	// TileMultiply () adds a·b to a tile of 32-bit sums. All three tiles differ.
	// Seen as matrices of 32-bit words, they are M by N, M by K and K by N, and
	//
	//	sum[m][n] += dot(a[m][k], b[k][n]) for each k,
	//
	// where dot multiplies the four bytes or two halves in the same places of two words.
	// Integer sums are exact modulo 2³². Float sums are rounded to float32 in an order
	// that is fixed for the device, and subnormal operands and sums may count as zero.
	TileMultiply Op = "tile.multiply"
)

// The largest tile.
const (
	MaxTileRows  = 16
	MaxTileWords = 16
)

// Tile is a tile register and its shape, which is the same wherever a kernel names the register.
type Tile struct {
	Register int
	Rows     int
	Words    int // of 32 bits, in each row
}

// TileProduct is a kind of TileMultiply. M, N and K are the most that one does, in elements.
type TileProduct struct {
	M, N, K   int
	A, B, Sum tensor.DType
}

// TileUse names the tiles of an instruction.
type TileUse struct {
	Tile Tile // the one that is cleared, loaded, stored or added to

	// For TileMultiply.
	A, B    Tile
	Product TileProduct
}

// Tiles lists the tiles that are named.
func (u TileUse) Tiles() []Tile {
	if u.Product == (TileProduct{}) {
		return []Tile{u.Tile}
	}
	return []Tile{u.Tile, u.A, u.B}
}

// Verify implements Gated.
func (u TileUse) Verify(in *Instr, caps Capabilities) error {
	for _, t := range u.Tiles() {
		if t.Register < 0 || t.Register >= caps.TileRegisters {
			return fmt.Errorf("it names tile %d, and the device has %d", t.Register, caps.TileRegisters)
		}
		if t.Rows < 1 || t.Rows > MaxTileRows || t.Words < 1 || t.Words > MaxTileWords {
			return fmt.Errorf("no tile has %d rows of %d words", t.Rows, t.Words)
		}
	}
	args := typesOf(in.Args)
	switch {
	case len(in.Results) > 0:
	case in.Op == TileZero && are(args):
		return nil
	case in.Op == TileMultiply && are(args):
		return u.verifyProduct(caps)
	case (in.Op == TileLoad || in.Op == TileStore) && (are(args, I32, I32) || are(args, I64, I64)):
		return checkAccess(in)
	}
	return fmt.Errorf("it cannot take %v and give %v", args, typesOf(in.Results))
}

func (u TileUse) verifyProduct(caps Capabilities) error {
	sum, a, b := u.Tile, u.A, u.B
	switch {
	case !slices.Contains(caps.TileProducts, u.Product):
		return fmt.Errorf("the device has no product %+v", u.Product)
	case sum.Register == a.Register || sum.Register == b.Register || a.Register == b.Register:
		return errors.New("it names one tile twice")
	case a.Rows != sum.Rows || a.Words != b.Rows || b.Words != sum.Words:
		return fmt.Errorf("%+v times %+v is not %+v", a, b, sum)
	}
	return nil
}

// keepsShapes checks that an instruction gives its tiles the shapes that earlier ones did.
func (v *verifier) keepsShapes(u TileUse) error {
	for _, t := range u.Tiles() {
		for _, earlier := range v.tiles {
			if earlier.Register == t.Register && earlier != t {
				return fmt.Errorf("a tile is both %+v and %+v", earlier, t)
			}
		}
		if !slices.Contains(v.tiles, t) {
			v.tiles = append(v.tiles, t)
		}
	}
	return nil
}

// AMXProducts returns the products of Intel's AMX-INT8 and AMX-BF16, which have 8 tile registers.
func AMXProducts() []TileProduct {
	products := []TileProduct{{M: 16, N: 16, K: 32, A: tensor.BFloat16, B: tensor.BFloat16, Sum: tensor.Float32}}
	for _, a := range []tensor.DType{tensor.Uint8, tensor.Int8} {
		for _, b := range []tensor.DType{tensor.Uint8, tensor.Int8} {
			products = append(products, TileProduct{M: 16, N: 16, K: 64, A: a, B: b, Sum: tensor.Int32})
		}
	}
	return products
}

// TileProductOf returns the device's product of tiles of a by tiles of b, if it has one.
func (c Capabilities) TileProductOf(a, b tensor.DType) (TileProduct, bool) {
	for _, p := range c.TileProducts {
		if p.A == a && p.B == b {
			return p, true
		}
	}
	return TileProduct{}, false
}

// TileZero clears a tile.
func (b *Builder) TileZero(t Tile) { b.Append(&Instr{Op: TileZero, Attr: TileUse{Tile: t}}) }

// TileLoad fills a tile with rows that lie stride elements apart.
func (b *Builder) TileLoad(t Tile, at Access, index, stride *Value) {
	b.Append(&Instr{Op: TileLoad, Args: []*Value{index, stride}, Access: at, Attr: TileUse{Tile: t}})
}

// TileStore writes a tile's rows stride elements apart.
func (b *Builder) TileStore(t Tile, at Access, index, stride *Value) {
	b.Append(&Instr{Op: TileStore, Args: []*Value{index, stride}, Access: at, Attr: TileUse{Tile: t}})
}

// TileMultiply adds x·y to sum.
func (b *Builder) TileMultiply(product TileProduct, sum, x, y Tile) {
	b.Append(&Instr{Op: TileMultiply, Attr: TileUse{Tile: sum, A: x, B: y, Product: product}})
}
