package layercase

import (
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/tensor"
)

func TestWrongResultIsFound(t *testing.T) {
	d := wefttest.Closing(t, require.Must(weft.Open(weft.WithAdapter("cpu"))))
	factor := 1.0
	drifting := Layer{elem: tensor.Float32, tolerance: 1e-5, build: func(m maker) graph.Expr {
		factor += 1e-3
		return m.input(100).Scale(factor)
	}}
	if _, err := drifting.Run(t.Context(), d, d); err == nil || !strings.Contains(err.Error(), "the error is 0.001") {
		t.Errorf("got %v", err)
	}
}
