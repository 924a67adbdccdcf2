package gpu

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

// withZeroPoints gives a packedProduct a zero point for each block, in place of its offset.
func withZeroPoints(n *loop.Nest) *loop.Nest {
	q := n.Product.Attr.(packing)
	q.hasOffsets = false
	q.zero = -1
	n.Product.Attr = q
	return n
}

// checkPacked compares a product of packed weights with the plain schedule's on the same weights, decoded one by one.
func checkPacked(t *testing.T, d backend.Device, n *loop.Nest) []*ir.Kernel {
	r := newTrial(t, d, n, nil)
	weights := packedWeightsOf(n.Product)
	random := rand.NewChaCha8([32]byte{})
	for _, plane := range weights.codes {
		codes := make([]byte, r.span(plane).Size)
		require.Must(random.Read(codes))
		require.Must(0, d.Write(r.span(plane), codes))
	}
	if weights.zeros != nil {
		var zeros []byte
		for len(zeros) < r.span(weights.zeros).Size {
			negated := ir.FloatBits(f32, -float64(random.Uint64()%(1<<weights.bits)))
			zeros = binary.LittleEndian.AppendUint16(zeros, uint16(ir.Narrow(weights.factors, negated)))
		}
		require.Must(0, d.Write(r.span(weights.zeros), zeros))
	}
	decoded, p := *n, *n.Product
	decoded.Product = &p
	p.Attr = nil
	p.Auxiliary = nil
	p.B = weights.at(p.Columns[0].Expr(), p.Depth[0].Expr()).Cast(p.Operand)
	r.want = r.outputs(r.commands(schedule.Plain(r.caps).Schedule(&decoded, r.guards)))
	launches := r.scheduled()
	r.check(fmt.Sprint(weights.bits, " bits, ", n.Name), r.commands(launches))
	return kernelsOf(launches)
}

func TestFewRows(t *testing.T) {
	packed := []*loop.Nest{
		packedProduct(f16, 4, 1, 48, 2304), packedProduct(f16, 2, 3, 32, 256), packedProduct(f16, 5, 9, 80, 384),
		packedProduct(f16, 6, 2, 16, 256), packedProduct(f16, 8, 33, 32, 128),
		withZeroPoints(packedProduct(f16, 4, 2, 16, 256)), withZeroPoints(packedProduct(tensor.BFloat16, 2, 1, 16, 128)),
		packedProduct(tensor.BFloat16, 2, 1, 16, 128), packedProduct(tensor.BFloat16, 4, 5, 16, 256),
	}
	s := sym.Values{}
	dense := withWeights(matrixProduct(f16, residual, 1, sized(s, 3), 264, 1000))
	for _, arch := range []ptx.Arch{ptx.Ampere, ptx.Hopper} {
		t.Run(fmt.Sprint("sm", arch), func(t *testing.T) {
			eachDevice(t, arch, func(t *testing.T, d backend.Device) []*ir.Kernel {
				kernels := checkScheduled(t, d, s, dense)
				// These crowd the device, and so get smaller groups or two steps in flight.
				processors := d.Adapter().Caps.Multiprocessors
				crowding := []*loop.Nest{
					packedProduct(f16, 2, 1, (7*processors-1)*panelColumns, 1152),
					packedProduct(f16, 2, 7, 96*processors, 1152),
					packedProduct(f16, 4, 1, 5*processors*panelColumns, 1024),
				}
				for _, n := range slices.Concat(packed, crowding) {
					kernels = append(kernels, checkPacked(t, d, n)...)
				}
				return kernels
			})
		})
	}
	eachBareMMA(t, func(t *testing.T, d backend.Device) {
		checkScheduled(t, d, s, dense)
		for _, n := range packed {
			if d.Adapter().Caps.HasPairFMA(n.Product.Operand) { // The others' weights are not rounded, as checkPacked's are.
				checkPacked(t, d, n)
			}
		}
	})
}
