package lower

import "github.com/weft/weft/internal/compiler/loop"

// Dispatch runs a ready-made kernel. It takes a packed tensor for each of the
// kernel's buffers, and gives those that are not read-only as the kernel leaves them.
type Dispatch loop.Dispatch

func init() {
	define(func(c *Context, o Dispatch) []*loop.Tensor {
		c.Check(len(c.Inputs) == len(o.Kernel.Buffers),
			"%d inputs were given; the kernel has %d buffers", len(c.Inputs), len(o.Kernel.Buffers))
		for i := range c.Inputs {
			x := c.Input(i, "a buffer")
			c.Check(!loop.IsPacked(x.Type),
				"input %d is %v; a kernel's elements must be whole bytes, and no float8", i, x.Type)
			c.Static("the size of a buffer", x.Count())
		}
		return loop.Dispatched(loop.Dispatch(o), c.Inputs)
	})
	defineGradient(func(c *Context, _ Dispatch, _, _ []*loop.Tensor) []*loop.Tensor {
		c.Fail("a kernel has no gradient")
		return nil
	})
}
