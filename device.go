package weft

import (
	"cmp"
	"fmt"
	"log/slog"

	"github.com/weft/weft/internal/backend"
	"github.com/weft/weft/internal/catalogue"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/drivers"
	"github.com/weft/weft/internal/exec"
	"github.com/weft/weft/tensor"
)

// Device is an opened adapter.
type Device core.Device

// Option is a choice that [Open] takes.
type Option func(*settings)

type settings struct {
	backend.Options
	adapter            string
	minLevel, maxLevel FeatureLevel
	budget             int64
	log                *slog.Logger
}

// WithAdapter chooses a back end's fastest adapter, as in "cuda", or one by its
// ID, as in "vulkan:1". An empty name leaves the choice to Open.
func WithAdapter(name string) Option { return func(s *settings) { s.adapter = name } }

// WithThreads sets how many threads compute on the processor. 0 means GOMAXPROCS.
func WithThreads(n int) Option { return func(s *settings) { s.Threads = n } }

// WithMinLevel makes Open fail with [ErrUnsupported] unless the device reaches level.
func WithMinLevel(level FeatureLevel) Option { return func(s *settings) { s.minLevel = level } }

// WithMaxLevel caps the device at level. It then refuses a newer operator, type
// or rank with [ErrUnsupported], and names the level that it needs.
func WithMaxLevel(level FeatureLevel) Option { return func(s *settings) { s.maxLevel = level } }

// WithMemoryBudget limits the bytes that the device's buffers, tensors, weights and
// scratch take together. Past it a call fails with [ErrOutOfMemory]. 0 is no limit.
func WithMemoryBudget(bytes int64) Option { return func(s *settings) { s.budget = bytes } }

// WithDebug turns on the driver's validation and the check for missing barriers,
// and reports to log the objects that were never closed. Nil means slog.Default.
func WithDebug(log *slog.Logger) Option {
	return func(s *settings) { s.Debug, s.log = true, cmp.Or(log, slog.Default()) }
}

// WithCUDAContext opens a CUDA device in the caller's own CUcontext, which must outlive it.
func WithCUDAContext(context uintptr) Option { return func(s *settings) { s.Native = context } }

// Open opens the adapter that [WithAdapter] names, or else the one that the
// environment variable WEFT_DEVICE names, or else the fastest real one. An
// adapter that was named and is missing is an error that says why.
func Open(options ...Option) (*Device, error) {
	var s settings
	for _, option := range options {
		if option != nil {
			option(&s)
		}
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	if s.Native != 0 {
		s.adapter = cmp.Or(s.adapter, "cuda")
	}
	adapter, err := drivers.All().Choose(s.adapter)
	if err != nil {
		return nil, err
	}
	if s.Native != 0 && adapter.Driver.Name() != "cuda" {
		return nil, invalid("the adapter is %s; a CUDA context needs one of cuda", adapter.ID())
	}
	opened, err := adapter.Open(s.Options)
	if err != nil {
		return nil, err
	}
	if adapter.Adapter = opened.Adapter(); s.budget > 0 {
		opened = drivers.WithBudget(opened, s.budget)
	}
	return (*Device)(core.NewDevice(adapter, exec.NewDevice(opened), catalogue.Level(s.maxLevel), s.log)), nil
}

func (s *settings) check() error {
	switch level := cmp.Or(s.maxLevel, latestLevel); {
	case s.Threads < 0:
		return invalid("the number of threads is %d; it must not be negative", s.Threads)
	case s.budget < 0:
		return invalid("the memory budget is %d; it must not be negative", s.budget)
	case !level.exists():
		return invalid("the maximum feature level is %#x; it must be one of the constants Level1_0 to Level6_4", uint16(level))
	case s.minLevel > level:
		return fmt.Errorf("%w: feature level %v was asked for, and the device reaches %v", ErrUnsupported, s.minLevel, level)
	}
	return nil
}

func (d *Device) core() *core.Device { return (*core.Device)(d) }

// Close ends the use of d. Objects that it made keep working, and the last of
// them to be closed frees the device.
func (d *Device) Close() error { return d.core().Object().Close() }

// Adapter returns the adapter that was opened.
func (d *Device) Adapter() Adapter { return describeAdapter(d.core().Adapter()) }

// Name returns what SetName gave.
func (d *Device) Name() string { return d.core().Object().Name() }

// SetName gives the device a name, which errors use.
func (d *Device) SetName(name string) { d.core().Object().SetName(name) }

// RemovedReason returns nil while the device is healthy. After a fault of the
// driver or the hardware it returns an error that wraps [ErrDeviceLost], as
// every later call does; Close still frees what it can.
func (d *Device) RemovedReason() error { return d.core().Exec().Lost() }

// NativeHandle returns the driver's own handle, a CUcontext or a VkDevice. It is
// 0 for the other back ends and after Close.
func (d *Device) NativeHandle() uintptr {
	if d.core().Object().Check() != nil {
		return 0
	}
	return d.core().Exec().Native()
}

// FreeBytes returns how much is left of the device's memory, or of its budget.
// It is 0 if the back end cannot tell.
func (d *Device) FreeBytes() (free int64, err error) {
	err = d.core().Object().Do(func() error {
		free, err = d.core().Exec().FreeBytes()
		return err
	})
	return free, err
}

// Upload returns a copy of x on the device, for programs and models to use
// without a transfer. Close it when it is no longer needed.
func (d *Device) Upload(x *tensor.Tensor) (*tensor.Tensor, error) {
	host, err := x.Host()
	if err != nil {
		return nil, err
	}
	return d.core().NewTensor(func(device *exec.Device) (*tensor.Tensor, error) { return device.Upload(host) })
}

// NewTensor returns a tensor on the device for [RunOptions].Into. Its elements
// are undefined until a run writes them.
func (d *Device) NewTensor(t tensor.DType, shape ...int) (*tensor.Tensor, error) {
	desc := tensor.Describe(t, shape...)
	if err := checkFixed("the tensor", desc); err != nil {
		return nil, err
	}
	return d.core().NewTensor(func(device *exec.Device) (*tensor.Tensor, error) { return device.NewTensor(t, desc.Sizes) })
}

func checkFixed(what string, desc tensor.Desc) error {
	if err := desc.Validate(); err != nil {
		return invalid("%s: %v", what, err)
	} else if !desc.IsFixed() {
		return invalid("%s: Sizes is %v; every size must be fixed here", what, desc.Sizes)
	}
	return nil
}

// RunOptions adjust one run of a program or a model. The zero value gives new host tensors.
type RunOptions struct {
	// Into holds host or device tensors that receive the outputs. Those that it
	// lacks, or has as nil, are made.
	Into []*tensor.Tensor
	// OnDevice leaves the outputs that are made on the device. The caller closes them.
	OnDevice bool
	// Profile, if set, is called with each kernel that ran.
	Profile func(KernelRun)
}

// KernelRun describes one kernel of a run. Its fields are Name, which comes from
// the operators in it; Start and Duration; Bytes and Flops, the memory traffic and
// the arithmetic; Loops, what it computes; and Code, which returns what ran as text.
type KernelRun = exec.KernelRun

// object gives everything that holds a device's resources the same methods.
type object struct{ life *core.Object }

// Device returns the device that made the object.
func (o object) Device() *Device { return (*Device)(o.life.Device()) }

// Name returns what SetName gave.
func (o object) Name() string { return o.life.Name() }

// SetName gives the object a name, which errors and debug reports use.
func (o object) SetName(name string) { o.life.SetName(name) }

// String returns the object's kind and name.
func (o object) String() string { return o.life.String() }

// Close frees the object. It fails with [ErrBusy] while submitted work uses it,
// and with [ErrClosed] the second time.
func (o object) Close() error { return o.life.Close() }

// checkOn returns an error unless the object is open and belongs to d.
func (o object) checkOn(d *Device) error {
	if err := o.life.Check(); err != nil {
		return err
	} else if o.Device() != d {
		return invalid("%v belongs to another device than %v; objects of two devices must not be mixed", o, d.core().Object())
	}
	return nil
}
