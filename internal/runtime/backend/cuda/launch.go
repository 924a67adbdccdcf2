package cuda

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
)

// launchConfig is a CUlaunchConfig.
type launchConfig struct {
	groups, groupSize [3]uint32
	sharedBytes       uint32
	stream            uintptr
	attributes        *launchAttribute
	attributeCount    uint32
}

// launchAttribute is a CUlaunchAttribute.
type launchAttribute struct {
	id    int64
	value [8]int64
}

// attributeOverlap lets a kernel start while the one before it runs. PTX from package ptx then waits for it by itself.
const attributeOverlap = 6

// launch is a dispatch in the driver's form.
type launch struct {
	kernel    *loadedFunction
	config    launchConfig
	addresses []uintptr
	ends      []uintptr // of the buffers at those addresses
	params    []unsafe.Pointer
	// mayOvertake is false for a launch that follows all before it, and that all after it follow.
	mayOvertake bool
}

// overlapping is a run of kernels that may all be under way at once. It holds the memories that they write.
type overlapping map[backend.Memory]bool

// admit reports whether a kernel may start before those ahead have ended. If not, it begins a new run.
//
// One that may overtake is in no run. It does not follow all those before it, so the next must wait for them in full.
// And by starting early it would hold multiprocessors that another branch could use: an H100 then took 4% longer.
func (o overlapping) admit(k *loadedFunction, dispatch backend.Dispatch) bool {
	if dispatch.MayOvertake {
		clear(o)
		return false
	}
	buffers := dispatch.Buffers
	readsTooEarly := slices.ContainsFunc(k.settled, func(i int) bool { return o[buffers[i].Memory] })
	overlaps := len(o) > 0 && !readsTooEarly
	if !overlaps {
		clear(o)
	}
	for _, i := range k.written {
		o[buffers[i].Memory] = true
	}
	return overlaps
}

func (d *device) prepare(dispatch backend.Dispatch, ahead overlapping) (*launch, error) {
	k, ok := dispatch.Kernel.(*loadedFunction)
	if !ok || k.device != d {
		return nil, errors.New("cuda: the kernel belongs to another device")
	}
	if err := dispatch.CheckBuffers(k.buffers); err != nil { // A misaligned access would lose the device.
		return nil, fmt.Errorf("cuda: kernel %q: %w", k.name, err)
	}
	l := &launch{kernel: k, config: launchConfig{sharedBytes: uint32(k.program.SharedBytes)}}
	for axis, count := range dispatch.Groups {
		if limit := d.adapter.Caps.MaxGroups; count < 0 || count > limit[axis] {
			return nil, fmt.Errorf("cuda: kernel %q: %w: %v groups; expected at most %v", k.name, backend.ErrUnsupported, dispatch.Groups, limit)
		}
		l.config.groups[axis], l.config.groupSize[axis] = uint32(count), uint32(k.groupSize[axis])
	}
	l.mayOvertake = dispatch.MayOvertake
	if ahead.admit(k, dispatch) && d.arch.Overlaps() && d.version >= overlapVersion {
		l.config.attributes, l.config.attributeCount = &launchAttribute{attributeOverlap, [8]int64{1}}, 1
	}
	l.addresses, l.params = make([]uintptr, k.buffers), make([]unsafe.Pointer, 0, k.buffers+len(k.tensorMaps))
	l.ends = make([]uintptr, k.buffers)
	for i, span := range dispatch.Buffers {
		var err error
		if l.addresses[i], err = d.addressOf(span, 0); err != nil {
			return nil, err
		}
		l.ends[i] = l.addresses[i] + uintptr(span.Size)
		l.params = append(l.params, unsafe.Pointer(&l.addresses[i]))
	}
	for _, m := range k.tensorMaps {
		encoded, err := d.encode(m, l.addresses[m.Buffer])
		if err != nil {
			return nil, fmt.Errorf("kernel %q: %w", k.name, err)
		}
		l.params = append(l.params, encoded)
	}
	return l, nil
}

func (l *launch) issue(s *stream) error {
	l.config.stream = s.handle
	err := s.device.call(cuLaunchKernelEx, uintptr(unsafe.Pointer(&l.config)), l.kernel.function, uintptr(unsafe.Pointer(unsafe.SliceData(l.params))), 0)
	if err != nil {
		return fmt.Errorf("kernel %q: %w", l.kernel.name, err)
	}
	return nil
}

// kernelNodeParams is a CUDA_KERNEL_NODE_PARAMS_v2.
type kernelNodeParams struct {
	function          uintptr
	groups, groupSize [3]uint32
	sharedBytes       uint32
	params            *unsafe.Pointer
	_                 [3]uintptr
}

// replace has a graph's node, which ran the same kernel as old, run l from now on.
func (l *launch) replace(old *launch, graph, node uintptr) error {
	if l.config.groups == old.config.groups && slices.Equal(l.addresses, old.addresses) {
		return nil
	}
	params := kernelNodeParams{
		function: l.kernel.function, groups: l.config.groups, groupSize: l.config.groupSize,
		sharedBytes: l.config.sharedBytes, params: unsafe.SliceData(l.params),
	}
	return l.kernel.device.call(cuGraphExecKernelNodeSetParams, graph, node, uintptr(unsafe.Pointer(&params)))
}

// encode makes a CUtensorMap of a tensor in a buffer.
func (d *device) encode(m ir.TensorMap, address uintptr) (unsafe.Pointer, error) {
	const mapBytes, swizzle128, promote128 = 128, 3, 2
	var (
		sizes, strides [6]uint64
		box, steps     [5]uint32
	)
	for axis, size := range m.Sizes {
		sizes[axis], strides[axis] = uint64(size), uint64(m.Elem.Bytes(m.Strides[axis]))
		box[axis], steps[axis] = uint32(m.Box[axis]), 1
	}
	unsigned := map[int]uintptr{8: 0, 16: 1, 32: 2, 64: 4}[m.Elem.Bits()] // A copy needs only the width.
	room := make([]byte, 2*mapBytes)
	encoded := unsafe.Pointer(&room[0])
	encoded = unsafe.Add(encoded, -uintptr(encoded)%mapBytes)
	return encoded, d.call(cuTensorMapEncodeTiled, uintptr(encoded), unsigned, uintptr(len(m.Sizes)), address+uintptr(m.Elem.Bytes(m.Offset)),
		uintptr(unsafe.Pointer(&sizes)), uintptr(unsafe.Pointer(&strides[1])), uintptr(unsafe.Pointer(&box)), uintptr(unsafe.Pointer(&steps)),
		0, swizzle128, promote128, 0)
}
