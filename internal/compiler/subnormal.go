package compiler

import (
	"encoding/binary"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Intel's processors take over a hundred cycles to multiply by a subnormal number, and weight decay leaves many in the
// channels that training gave up. Setting the processor to flush them all would also flush users' data. So only the
// constant parameters of layers are flushed: biases too, or the dead channels' activations would be subnormal.

const (
	// mostSearchedBytes is the size of the largest constant that is searched. Larger ones are a product's
	// weights, which packing flushes. Searching them would bring all of a mapped file into memory at once.
	mostSearchedBytes = 256 << 10
	// mostSteps is how many operators may lie between a constant and the parameter that is made of it.
	// Folding a batch normalisation into a convolution's bias takes the most.
	mostSteps = 8
)

// flushParameters replaces those inputs of a layer that are made of constants with subnormal elements.
func flushParameters(n *node.Node, inputs []*loop.Tensor) {
	for i, v := range n.Inputs {
		if v == nil || v.Elem != tensor.Float32 || !isParameter(n, i) {
			continue
		}
		sources, isConstant := constantsIn(v, mostSteps)
		if isConstant && slices.ContainsFunc(sources, hasSubnormal) {
			x := inputs[i]
			inputs[i] = loop.Map(x.Type, x.Shape, func(index []sym.Expr) *loop.Expr {
				return loop.FlushSubnormal(x.At(index...))
			})
		}
	}
}

// constantsIn reports whether v is computed from constants alone in at most some
// steps, and returns the data of those that are float32 and small enough to search.
func constantsIn(v *node.Value, steps int) (sources [][]byte, isConstant bool) {
	switch {
	case v == nil:
		return nil, true
	case v.Node == nil || steps < 0:
		return nil, false
	}
	if c, ok := v.Node.Op.(node.Constant); ok && v.Elem == tensor.Float32 && len(c.Data) <= mostSearchedBytes {
		return [][]byte{c.Data}, true
	}
	for _, input := range v.Node.Inputs {
		more, ok := constantsIn(input, steps-1)
		if !ok {
			return nil, false
		}
		sources = append(sources, more...)
	}
	return sources, true
}

// isProduct reports whether n, which may be nil, is a matrix product or a convolution.
func isProduct(n *node.Node) bool {
	if n == nil {
		return false
	}
	operator := n.Op
	if fitted, ok := operator.(lower.Fitted); ok {
		operator = fitted.Op
	}
	switch operator.(type) {
	case op.Gemm, op.Convolution:
		return true
	}
	return false
}

// isParameter reports whether a constant is a weight or bias when it is input i of n.
func isParameter(n *node.Node, i int) bool {
	const variance = 2 // Without an epsilon, zero would be divided by.
	switch n.Op.(type) {
	case op.BatchNormalization:
		return i > 0 && i != variance
	case op.Add:
		return isProduct(n.Inputs[1-i].Node)
	}
	return i > 0 && isProduct(n)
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
