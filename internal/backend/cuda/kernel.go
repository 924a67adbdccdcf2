package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/sync/errgroup"

	"github.com/weft/weft/internal/backend"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/ptx"
)

type kernel struct {
	device           *device
	name             string
	program          *ptx.Program
	groupSize        [3]int
	buffers          int
	tensorMaps       []ir.TensorMap
	module, function uintptr
}

// Load has the driver compile the kernels side by side. It keeps a cache of its own on disk.
func (d *device) Load(kernels []*ir.Kernel) ([]backend.Kernel, error) {
	loaded := make([]backend.Kernel, len(kernels))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, k := range kernels {
		group.Go(func() (err error) {
			loaded[i], err = d.load(k)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		for _, k := range loaded {
			if k != nil {
				k.Release()
			}
		}
		return nil, err
	}
	return loaded, nil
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
		err = fmt.Errorf("%w: %d bytes of shared memory; expected at most %d", backend.ErrUnsupported, program.SharedBytes, caps.MaxSharedBytes)
	case size[0]*size[1]*size[2] > caps.MaxGroupThreads || size[2] > deepestGroup:
		err = fmt.Errorf("%w: groups of %v threads; expected at most %d, and %d along z", backend.ErrUnsupported, size, caps.MaxGroupThreads, deepestGroup)
	}
	k := &kernel{
		device: d, name: source.Name, program: program,
		groupSize: size, buffers: len(source.Buffers), tensorMaps: ir.LaunchOf(source).TensorMaps,
	}
	if err == nil {
		err = d.inContext(k.loadModule)
	}
	if err != nil {
		return nil, fmt.Errorf("cuda: kernel %q: %w", source.Name, err)
	}
	return k, nil
}

const (
	jitErrorLog, jitErrorLogBytes = 5, 6 // CUjit_option
	functionDynamicSharedBytes    = 8    // CUfunction_attribute
)

func (k *kernel) loadModule() error {
	d := k.device
	text, entry, log := append([]byte(k.program.Text), 0), append([]byte(k.program.Entry), 0), make([]byte, 2048)
	options := [...]int32{jitErrorLog, jitErrorLogBytes}
	values := struct {
		log   *byte
		bytes int
	}{&log[0], len(log)}
	if err := d.call(cuModuleLoadDataEx, uintptr(unsafe.Pointer(&k.module)), uintptr(unsafe.Pointer(&text[0])),
		uintptr(len(options)), uintptr(unsafe.Pointer(&options)), uintptr(unsafe.Pointer(&values))); err != nil {
		return fmt.Errorf("%w %s", err, strings.TrimSpace(textOf(log)))
	}
	err := d.call(cuModuleGetFunction, uintptr(unsafe.Pointer(&k.function)), k.module, uintptr(unsafe.Pointer(&entry[0])))
	if err == nil {
		err = d.call(cuFuncSetAttribute, k.function, functionDynamicSharedBytes, uintptr(k.program.SharedBytes))
	}
	if err != nil {
		return errors.Join(err, k.unload())
	}
	return nil
}

func (k *kernel) Code() string { return k.program.Text }

func (k *kernel) Release() { k.device.release(k.unload) }

func (k *kernel) unload() error { return k.device.call(cuModuleUnload, k.module) }
