package weights

import (
	"crypto/sha256"
	"encoding/binary"
	"unsafe"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// key identifies the contents of a buffer, in whichever plan it appears.
type key [sha256.Size]byte

// mostHashedBytes is the size up to which a constant is known by its bytes. Small ones, such as
// scalars and the tables of a schedule, are made anew for each plan. Larger ones are the model's own
// and stay where they are, so their address will do, and they need not be read.
const mostHashedBytes = 4 << 10

// keysOf returns the key of each constant of a plan, and of each buffer that its initialisation writes.
// This is value numbering: the same loops over buffers with the same keys give the same key.
func keysOf(plan *compiler.Plan) map[*loop.Tensor]key {
	keys := map[*loop.Tensor]key{}
	for buffer, home := range plan.Homes {
		switch home.Role {
		case compiler.Constant:
			keys[buffer] = keyOfConstant(home.Data)
		case compiler.Persistent:
			keys[buffer] = hash([]byte("unwritten"), Bytes(buffer))
		}
	}
	for _, step := range plan.Init {
		for _, n := range compiler.Nests([]compiler.Step{step}) {
			loops, buffers := n.Fingerprint()
			if step.Counter != nil {
				loops = sym.UniqueKey() // A nest does not say how often it is repeated.
			}
			recipe := binary.LittleEndian.AppendUint64(nil, loops[0])
			recipe = binary.LittleEndian.AppendUint64(recipe, loops[1])
			for _, buffer := range buffers {
				before := keys[buffer]
				recipe = append(recipe, before[:]...)
			}
			for i, store := range n.Stores {
				keys[store.Buffer] = hash(recipe, i)
			}
		}
	}
	return keys
}

func keyOfConstant(data []byte) key {
	if len(data) <= mostHashedBytes {
		return hash(append([]byte("bytes"), data...), len(data))
	}
	address := uintptr(unsafe.Pointer(unsafe.SliceData(data)))
	return hash(binary.LittleEndian.AppendUint64([]byte("address"), uint64(address)), len(data))
}

func hash(text []byte, number int) key {
	return sha256.Sum256(binary.LittleEndian.AppendUint64(text, uint64(number)))
}
