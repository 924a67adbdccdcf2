package compiler

import (
	"encoding/binary"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Intel's processors take over a hundred cycles to multiply by a subnormal number, and weight decay leaves many in the
// channels that training gave up. Setting the processor to flush them all would also flush users' data. So only the
// constant parameters of layers are flushed: biases too, or the dead channels' activations would be subnormal.

// mostSearchedBytes is the size above which a product's weights are not searched, which
// would bring all of a mapped file into memory at once. Packing flushes them.
const mostSearchedBytes = 256 << 10

// flushParameters replaces those inputs of a layer that are constants with subnormal elements.
func flushParameters(n *node.Node, inputs []*loop.Tensor) {
	for i, v := range n.Inputs {
		if v == nil || v.Elem != tensor.Float32 || !v.Node.IsConstant() {
			continue
		}
		data := v.Node.Op.(node.Constant).Data
		isPacked := isProduct(n) && i == 1 && len(data) > mostSearchedBytes
		if isParameter(n, i) && !isPacked && hasSubnormal(data) {
			x := inputs[i]
			inputs[i] = loop.Map(x.Type, x.Shape, func(index []sym.Expr) *loop.Expr {
				return loop.FlushSubnormal(x.At(index...))
			})
		}
	}
}

// isProduct reports whether n, which may be nil, is a matrix product or a convolution.
func isProduct(n *node.Node) bool {
	if n == nil {
		return false
	}
	switch n.Op.(type) {
	case op.Gemm, op.Convolution:
		return true
	}
	return false
}

// isParameter reports whether a constant is a weight or bias when it is input i of n.
func isParameter(n *node.Node, i int) bool {
	const variance = 2 // Without an epsilon, zero would be divided by.
	switch n.Op.(type) {
	case op.Gemm, op.Convolution:
		return i > 0
	case op.BatchNormalization:
		return i > 0 && i != variance
	case op.Add:
		return isProduct(n.Inputs[1-i].Node)
	}
	return false
}

func hasSubnormal(float32s []byte) bool {
	const signBit, largestSubnormal = 1 << 31, 1<<23 - 1
	for ; len(float32s) >= 4; float32s = float32s[4:] {
		magnitude := binary.LittleEndian.Uint32(float32s) &^ signBit
		if magnitude-1 < largestSubnormal { // Zero wraps round.
			return true
		}
	}
	return false
}
