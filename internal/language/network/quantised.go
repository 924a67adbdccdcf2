package network

import (
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/language/gguf"
	"github.com/weft/weft/tensor"
)

// quantised is a matrix of a GGUF file, as the file has it.
type quantised struct {
	kind   gguf.Type
	shape  []int
	blocks *tensor.Tensor // the bytes of each row
}

func newQuantised(x gguf.Tensor) (quantised, error) {
	if err := x.CheckQuantised(); err != nil {
		return quantised{}, err
	}
	rows := x.Shape[0]
	blocks, err := tensor.FromBytes(tensor.Uint8, []int{rows, len(x.Data) / rows}, x.Data)
	return quantised{x.Type, x.Shape, blocks}, err
}

// blocks returns those of a layer whose weight is quantised.
func (b *builder) blocks(layer string) graph.Expr {
	name := layer + ".weight"
	q := b.quantised[name]
	return b.checked(name, q.blocks, q.shape, 2)
}

// dequantise returns the numbers of type t that rows of blocks stand for. They are never stored: a product packs the
// codes in its own way, once.
func (b *builder) dequantise(kind gguf.Type, blocks graph.Expr, t tensor.DType) graph.Expr {
	rule := func(c *lower.Context) []*loop.Tensor { return []*loop.Tensor{kind.Decode(c.Input(0, "Blocks"), t)} }
	return b.apply(lower.Formula{Name: kind.String(), Rule: rule}, blocks)
}
