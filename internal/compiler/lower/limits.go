package lower

import (
	"fmt"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
)

// Limits on every tensor of a graph, far above what real models reach.
const (
	maxRank = 64
	// maxSizeAtoms bounds the formula of a symbolic size. Past it, the size must be given as a number.
	maxSizeAtoms = 1000
)

// checkLimits refuses the operator if any of the tensors, which may be nil, is past a limit.
func (c *Context) checkLimits(tensors []*loop.Tensor) {
	for _, x := range tensors {
		if x == nil {
			continue
		}
		if x.Rank() > maxRank { // Fail would list every size.
			panic(refusal{fmt.Errorf("%w: %s %q: a tensor has %d axes; it may have %d", fault.ErrInvalid, OperatorName(c.operator), c.name, x.Rank(), maxRank)})
		}
		count := 1
		for _, size := range x.Shape {
			if sym.Exceeds(maxSizeAtoms, size) {
				panic(refusal{&SymbolicError{Size: size, text: fmt.Sprintf("%s %q: a size has too long a formula; it must be a fixed number", OperatorName(c.operator), c.name)}})
			}
			if n, fixed := size.Int(); fixed && n != 0 {
				if n < 0 || n > sym.MaxSize/count {
					c.Fail("a tensor has the sizes %v; it may have from 0 to 2^48 elements", x.Shape)
				}
				count *= n
			}
		}
	}
}
