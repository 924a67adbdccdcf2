package drivers

import (
	"testing"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/reference"
)

func TestBudgetDoesNotHideItsDevice(t *testing.T) {
	if !backend.IsChecking(WithBudget(reference.New(reference.GPU()), 1<<20)) {
		t.Error("a reference device with a budget would not be told where users' kernels leave their buffers")
	}
}
