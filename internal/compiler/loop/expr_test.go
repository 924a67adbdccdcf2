package loop

import (
	"testing"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

func TestClampingOnAnAxisLongerThanTheIndexType(t *testing.T) {
	for _, elem := range []tensor.DType{tensor.Int32, tensor.Uint32, tensor.Int64} {
		if got := ClampedIndex(Int(elem, 100), sym.Const(1<<32+5)); !got.Is(100) {
			t.Errorf("the %v index 100 becomes %v", elem, got)
		}
	}
}
