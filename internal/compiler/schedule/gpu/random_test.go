package gpu

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/tensor"
)

func randomNest(seed uint64, sizes sym.Values) *loop.Nest {
	r := rand.New(rand.NewPCG(seed, 1))
	size := func(most int) any {
		n := roundUp(2+r.IntN(most), 1<<max(r.IntN(10)-4, 0))
		switch r.IntN(20) {
		case 0:
			return sized(sizes, 1)
		case 1, 2, 3, 4:
			return sized(sizes, n)
		}
		return n
	}
	t, f := []tensor.DType{f16, f16, f16, tensor.BFloat16, f32}[r.IntN(5)], form(r.IntN(2*int(gelu)))
	switch r.IntN(7) {
	case 0:
		channels := []int{3, 4, 8, 12, 24, 64}
		return convolution(t, f, 1+r.IntN(2), 4+r.IntN(10), channels[r.IntN(6)], 2+r.IntN(70), 1+r.IntN(3), 1+r.IntN(2))
	case 1:
		return softmax(t, size(9), size(900), []any{1, 1, size(20)}[r.IntN(3)])
	case 2:
		return sum(t, r.IntN(2) == 0, size(3), size(90), size(90))
	case 3:
		mask := []string{"", "causal", "added", "window"}[r.IntN(4)]
		return attending(t, mask, 1, 1+r.IntN(2), size(150), size(600), 2+r.IntN(40), 2+r.IntN(40))
	}
	return matrixProduct(t, f, 1+r.IntN(2), size(200), size(200), size(150))
}

func TestRandomNests(t *testing.T) {
	for _, arch := range []ptx.Arch{ptx.Ampere, ptx.Hopper} {
		sizes := sym.Values{}
		var nests []*loop.Nest
		for i := range uint64(40) {
			nests = append(nests, randomNest(100*uint64(arch)+i, sizes))
		}
		t.Run(fmt.Sprint("sm", arch, "/reference"), func(t *testing.T) { checkScheduled(t, simulated(arch), sizes, nests[:5]...) })
		t.Run(fmt.Sprint("sm", arch, "/cuda"), func(t *testing.T) { checkScheduled(t, card(t, arch), sizes, nests...) })
	}
}
