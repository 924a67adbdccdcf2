package lower

import (
	"math"
	"reflect"

	"github.com/weft/weft/op"
)

// checkFieldRanges holds the whole numbers of a public operator to DirectML's 32 bits, so that no
// rule has to fear overflow. A diagonal's bounds may be anything, since they are only compared.
func (c *Context) checkFieldRanges() {
	if _, diagonal := c.operator.(op.DiagonalMatrix); diagonal {
		return
	}
	for description, field := range reflect.ValueOf(c.operator).Fields() {
		var numbers []int
		switch value := field.Interface().(type) {
		case int:
			numbers = []int{value}
		case []int:
			numbers = value
		case op.Size2D:
			numbers = []int{value.Width, value.Height}
		}
		for _, n := range numbers {
			c.Check(n >= math.MinInt32 && n <= math.MaxUint32, "%s is %v; it must fit in 32 bits", description.Name, field)
		}
	}
}
