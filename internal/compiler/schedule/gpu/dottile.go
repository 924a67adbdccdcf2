package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// A device may multiply bytes only where their signs agree, or not where both are unsigned. The tile then flips the
// top bit of each code of the product's first operand, which moves it by 128 into the other type. bytes.go makes up for that.

// multipliesBytes reports whether the device has instructions for codes of two types, if need be once a's are flipped.
func multipliesBytes(caps ir.Capabilities, a, b tensor.DType) (flips, ok bool) {
	if _, ok := caps.Matrix(ir.WarpMultiply, a, b); ok {
		return false, true
	}
	if hasBareMMA(caps, b) {
		return true, true
	}
	return a == tensor.Uint8 && b == tensor.Uint8, caps.ByteDot != "" && !caps.AsyncCopy
}

// flipOffset returns what flipping takes from a code of a type.
func flipOffset(t tensor.DType) int {
	if t == tensor.Uint8 {
		return 128
	}
	return -128
}

func (p *gemm) isFlipped(o operand) bool {
	raw, _ := p.nest.Product.Attr.(rawCodes)
	return raw.flipsA && o.value == p.nest.Product.A
}

// multipliedType returns the type as which an operand is multiplied.
func (p *gemm) multipliedType(o operand) tensor.DType {
	switch t := p.stagedType(o); {
	case !p.isFlipped(o):
		return t
	case t == tensor.Uint8:
		return tensor.Int8
	}
	return tensor.Uint8
}

func (k *kernelBuilder) flip(words *ir.Value) *ir.Value {
	return k.Op(ir.Xor, words, k.Bits(ir.U32, 0x80808080))
}

// blockOf returns the block in which a tile shares an operand, with so many of its rows.
func (p *gemm) blockOf(o operand, rows int, t tile, order depthOrder) *fragmentBlock {
	b := newFragmentBlock(o, p.stagedType(o), blockShape{rows, t.depth}, order)
	b.multipliedAs = p.multipliedType(o)
	return b
}

// dotShape is the threads of a tile of dot products, and the rows of each. A thread has microTile columns.
type dotShape struct{ threadsDown, threadsAcross, rows int }

var dotShapes = []dotShape{{16, 16, 8}, {16, 16, 4}, {16, 8, 4}, {8, 8, 4}}

// dotTiles is the GEMM of bytes on a device that has dot products of four. Their rates are not measured.
func (p *gemm) dotTiles() []tile {
	const depth, latency = 4 * chunkBytes, 900
	if _, isRaw := p.nest.Product.Attr.(rawCodes); !isRaw || p.caps.ByteDot == "" {
		return nil
	}
	var tiles []tile
	for _, s := range dotShapes {
		t := tile{
			rows:     s.threadsDown * s.rows,
			columns:  s.threadsAcross * microTile,
			depth:    depth,
			rate:     p.rates().MultiplyAdds * float64(s.rows*microTile) / float64(s.rows+microTile+4),
			latency:  latency,
			resident: 4,
			build:    s.build,
		}
		if s.threadsDown*s.threadsAcross <= p.caps.MaxGroupThreads && (s.rows <= microTile || !hasFewRegisters(p.caps)) {
			tiles = append(tiles, t)
		}
	}
	return tiles
}

func (s dotShape) build(p *gemm, t tile) *emit.Launch {
	k := p.newKernel(p.nest, s.threadsDown*s.threadsAcross)
	a := p.blockOf(p.a, t.rows, t, plainOrder).place(k, 1)
	b := p.blockOf(p.b, t.columns, t, plainOrder).place(k, 1)
	// Neighbouring threads read neighbouring lines, and yet each has neighbouring columns.
	b.source = func(line sym.Expr) sym.Expr {
		return line.ModInt(s.threadsAcross).MulInt(microTile).Add(line.DivInt(s.threadsAcross))
	}
	down, across := k.thread.DivInt(s.threadsAcross), k.thread.ModInt(s.threadsAcross)
	read := func(block *fragmentBlock, line, chunk sym.Expr) fragment {
		return k.fragmentOf(k.Bitcast(block.readChunk(sym.Expr{}, line, chunk), tensor.Int32))
	}
	addChunk := func(chunk sym.Expr, sums []*ir.Value) []*ir.Value {
		var y []fragment
		for j := range microTile {
			y = append(y, read(b, across.AddInt(j*s.threadsAcross), chunk))
		}
		for i := range s.rows {
			for word, x := range read(a, down.AddInt(i*s.threadsDown), chunk) {
				for j := range y {
					sums[i*microTile+j] = p.dot(k, x, y[j][word], sums[i*microTile+j])
				}
			}
		}
		return sums
	}

	return p.eachTile(k, t, func(at tileOrigin) {
		sums := k.zerosOf(tensor.Int32, s.rows*microTile, 1)
		sums = k.Repeat(p.steps(t), sums, func(step sym.Expr, sums []*ir.Value) []*ir.Value {
			putA := a.fetch(at.scope, at.row, p.depthAt(t, at, step))
			putB := b.fetch(at.scope, at.column, p.depthAt(t, at, step))
			k.Barrier()
			putA(sym.Expr{})
			putB(sym.Expr{})
			k.Barrier()
			return k.Repeat(sym.Const(t.depth/chunkBytes), sums, addChunk)
		})
		finish := p.epilogue(k, at, down, across.MulInt(microTile))
		for i, row := range slices.Collect(slices.Chunk(sums, microTile)) {
			k.Commit(finish(sym.Const(i*s.threadsDown), sym.Expr{}, k.Pack(row...)))
		}
	})
}

// dot adds to sum the products of a word of a with one of b.
func (p *gemm) dot(k *kernelBuilder, x, y, sum *ir.Value) *ir.Value {
	switch {
	case p.multipliedType(p.a) == tensor.Uint8:
		return k.Op(ir.DotU8S8, x, y, sum)
	case p.multipliedType(p.b) == tensor.Uint8:
		return k.Op(ir.DotU8S8, y, x, sum)
	}
	return k.Op(ir.DotS8S8, x, y, sum)
}
