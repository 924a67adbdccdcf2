package exec

import (
	"math/bits"
	"slices"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/internal/runtime/jit"
	"github.com/weft/weft/tensor"
)

// A transfer to or from a GPU takes microseconds however small it is, which a decoder would pay several times a step.
// So the small inputs of a run go over together, and kernels write small results straight to the host's memory.
const (
	mostParcelledBytes = 16 << 10 // of one input
	mostMappedBytes    = 1 << 10  // of one output
)

// parcel gathers the small inputs of a run.
type parcel struct {
	block
	data []byte
}

func (d *Device) isSmallOnHost(x *tensor.Tensor, most int) bool {
	return !d.isHost() && devicetensor.StorageOf(x) == nil && len(x.Bytes()) > 0 && len(x.Bytes()) <= most
}

// send copies the small inputs to the device, and returns where each lies. The others, and a lone one, have no memory.
// An input that an output replaces does not count as small.
func (p *parcel) send(s *segment, inputs []*tensor.Tensor) ([]backend.Span, error) {
	spans := make([]backend.Span, len(inputs))
	p.data = p.data[:0]
	count := 0
	for i, x := range inputs {
		if !s.device.isSmallOnHost(x, mostParcelledBytes) || slices.Contains(s.replaced, i) {
			continue
		}
		count++
		// Room of a power of two lets a tensor grow for a while in its place, which keeps the recording.
		room := compiler.Align(1 << bits.Len(uint(len(x.Bytes())-1)))
		spans[i] = backend.Span{Offset: len(p.data), Size: room}
		p.data = append(p.data, x.Bytes()...)
		p.data = append(p.data, make([]byte, room-len(x.Bytes()))...)
	}
	if count < 2 {
		return make([]backend.Span, len(inputs)), nil
	}
	if err := p.reserve(s.device, max(len(p.data), mostParcelledBytes), backend.OnDevice); err != nil {
		return nil, err
	}
	for i := range spans {
		if spans[i].Size > 0 {
			spans[i].Memory = p.memory
		}
	}
	return spans, s.device.Write(p.span().Slice(0, len(p.data)), p.data)
}

// outputsRead returns the slots of the outputs that kernels read again, which would be slow from the host's memory.
func outputsRead(r *jit.Routine) map[int]bool {
	slots := map[int]bool{}
	for _, n := range r.Nests {
		for _, read := range n.Reads() {
			if home := r.Homes[read.Tensor]; home.Role == compiler.Output {
				slots[home.Slot] = true
			}
		}
	}
	return slots
}
