package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"unsafe"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/ptx"
)

// loadedFunction is a kernel that the driver has compiled.
type loadedFunction struct {
	device            *device
	name              string
	program           *ptx.Program
	groupSize         [3]int
	buffers           int
	tensorMaps        []ir.TensorMap
	settled, written  []int // the buffers that it reads before the kernels ahead have ended, and those that it writes
	library, function uintptr
	// The driver compiles when it chooses to, so its options live as long as the library.
	options compilerOptions
}

// compilerOptions has the driver explain a failure in log.
type compilerOptions struct {
	names  [2]int32
	values struct {
		log   *byte
		bytes int
	}
	log [1024]byte
}

// Load has the driver compile the kernels side by side. It keeps a cache of its own on disk.
func (d *device) Load(kernels []*ir.Kernel) ([]backend.Kernel, error) {
	return backend.LoadEach(kernels, runtime.GOMAXPROCS(0), d.load)
}

func (d *device) load(source *ir.Kernel) (backend.Kernel, error) {
	program, err := ptx.Compile(source, d.arch)
	if err != nil {
		return nil, fmt.Errorf("cuda: %w: %w", backend.ErrUnsupported, err)
	}
	caps, size := d.adapter.Caps, source.GroupSize
	const deepestGroup = 64
	switch {
	case program.SharedBytes > caps.MaxSharedBytes:
		return nil, fmt.Errorf("cuda: %w: %d bytes of shared memory; expected at most %d", backend.ErrUnsupported, program.SharedBytes, caps.MaxSharedBytes)
	case source.GroupThreads() > caps.MaxGroupThreads || size[2] > deepestGroup:
		return nil, fmt.Errorf("cuda: %w: groups of %v threads; expected at most %d, and %d along z", backend.ErrUnsupported, size, caps.MaxGroupThreads, deepestGroup)
	}
	k := &loadedFunction{
		device: d, name: source.Name, program: program,
		groupSize: size, buffers: len(source.Buffers), tensorMaps: ir.LaunchOf(source).TensorMaps,
	}
	k.settled = ir.LaunchOf(source).Settled
	for i, buffer := range source.Buffers {
		if !buffer.ReadOnly {
			k.written = append(k.written, i)
		}
	}
	if err := d.inContext(k.compile); err != nil {
		return nil, err
	}
	return k, nil
}

const (
	jitErrorLog, jitErrorLogBytes = 5, 6     // CUjit_option
	functionDynamicSharedBytes    = 8        // CUfunction_attribute
	usualSharedBytes              = 48 << 10 // A kernel must ask for more.
)

// compile loads the kernel as a library. Modules would be compiled one at a time, under the context's lock.
func (k *loadedFunction) compile() error {
	d, o := k.device, &k.options
	text, entry := append([]byte(k.program.Text), 0), append([]byte(k.program.Entry), 0)
	o.names, o.values.log, o.values.bytes = [2]int32{jitErrorLog, jitErrorLogBytes}, &o.log[0], len(o.log)
	err := d.call(cuLibraryLoadData, uintptr(unsafe.Pointer(&k.library)), uintptr(unsafe.Pointer(&text[0])),
		uintptr(unsafe.Pointer(&o.names)), uintptr(unsafe.Pointer(&o.values)), uintptr(len(o.names)), 0, 0, 0)
	if err != nil {
		return k.explain(err)
	}
	var module uintptr
	if err = d.call(cuLibraryGetModule, uintptr(unsafe.Pointer(&module)), k.library); err == nil {
		err = d.call(cuModuleGetFunction, uintptr(unsafe.Pointer(&k.function)), module, uintptr(unsafe.Pointer(&entry[0])))
	}
	if err == nil && k.program.SharedBytes > usualSharedBytes {
		err = d.call(cuFuncSetAttribute, k.function, functionDynamicSharedBytes, uintptr(k.program.SharedBytes))
	}
	if err != nil {
		return errors.Join(k.explain(err), k.unload())
	}
	return nil
}

func (k *loadedFunction) explain(err error) error {
	if log := strings.TrimSpace(textOf(k.options.log[:])); log != "" {
		return fmt.Errorf("%w: %s", err, log)
	}
	return err
}

func (k *loadedFunction) Code() string { return k.program.Text }

func (k *loadedFunction) Release() { k.device.release(k.unload) }

func (k *loadedFunction) unload() error { return k.device.call(cuLibraryUnload, k.library) }
