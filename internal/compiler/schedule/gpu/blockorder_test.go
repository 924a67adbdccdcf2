package gpu

import (
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/ptx"
)

// On the simulated card these have no early heads or some, and a last lap that is whole, odd or nearly empty.
func TestEveryCausalBlockIsDealt(t *testing.T) {
	s := sym.Values{}
	nests := []*loop.Nest{
		attending(f16, "causal", 1, 2, 260, 64, 8, 8),
		attending(f16, "causal", 1, 5, 260, 64, 8, 8),
		attending(f16, "causal", 2, 4, 130, 64, 8, 8),
		attending(f16, "causal", sized(s, 7), 1, sized(s, 260), 64, 8, 8),
		attending(f32, "causal", 1, 5, 260, 64, 32, 32),
	}
	eachDevice(t, ptx.Hopper, func(t *testing.T, d backend.Device) []*ir.Kernel { return checkScheduled(t, d, s, nests...) })
}
