package lifetime

import (
	"context"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/tensor"
)

// storage gives the executor's device memory a life cycle. Users hold only these.
type storage struct {
	object *Object
	inner  devicetensor.Storage
	lock   tensorLock
	whole  *tensor.Tensor // the executor's tensor that it was made for
}

func (s *storage) Read(to []byte) error {
	_, err := readTogether([]devicetensor.Storage{s}, [][]byte{to})
	return err
}

func (s *storage) Close() error { return s.object.Close() }

// NewTensor returns the device tensor that create makes, as a child of the device.
func (d *Device) NewTensor(create func(*exec.Device) (*tensor.Tensor, error)) (*tensor.Tensor, error) {
	var inner *tensor.Tensor
	object, err := d.NewObject("tensor", func(device *exec.Device) (free func() error, err error) {
		inner, err = create(device)
		return inner.Close, err
	})
	if err != nil {
		return nil, err
	}
	return wrap(object, inner), nil
}

func wrap(object *Object, inner *tensor.Tensor) *tensor.Tensor {
	object.life.kind += " " + inner.Desc().String()
	return devicetensor.New(inner.DType(), inner.Shape(), &storage{object, devicetensor.StorageOf(inner), newTensorLock(), inner})
}

// adopt is NewTensor for a run's result. The device may be closed, as the running object keeps it alive.
func (d *Device) adopt(inner *tensor.Tensor) *tensor.Tensor {
	parent := d.object.life
	parent.mu.Lock()
	parent.references++
	parent.mu.Unlock()
	return wrap(newObject(d, parent, "tensor", inner.Close), inner)
}

// Holds reports whether x lies on d.
func (d *Device) Holds(x *tensor.Tensor) bool {
	s, ok := devicetensor.StorageOf(x).(*storage)
	return ok && s.object.device == d
}

// Profile returns a user's function of weft.KernelRun, which may be nil, as the executor takes it.
func Profile[K ~exec.KernelRun](report func(K)) func(exec.KernelRun) {
	if report == nil {
		return nil
	}
	return func(k exec.KernelRun) { report(K(k)) }
}

// Runner is a run of the executor. Its tensors are the executor's own, and nil ones stay nil.
type Runner func(inputs []*tensor.Tensor, options exec.RunOptions) ([]*tensor.Tensor, error)

// Run calls run while o and every device tensor are in use, and translates
// between users' device tensors and the executor's. It first waits for the
// runs that write its tensors, and for those that read options.Into.
func (o *Object) Run(
	ctx context.Context, inputs []*tensor.Tensor, options exec.RunOptions, run Runner,
) (outputs []*tensor.Tensor, err error) {
	err = o.Do(func() error {
		count := len(inputs) + len(options.Into)
		loan := loan{o.device, make([]lent, 0, count), make([]access, 0, count)}
		defer loan.end()
		inputs, err := loan.borrow("input", inputs, reading)
		if err != nil {
			return err
		}
		into := options.Into
		if options.Into, err = loan.borrow("output", options.Into, writing); err != nil {
			return err
		}
		if report := options.Profile; report != nil && len(loan.accesses) > 0 {
			// The user's function may read the run's tensors, so it is called once they are unlocked.
			var kernels []exec.KernelRun
			options.Profile = func(k exec.KernelRun) { kernels = append(kernels, k) }
			defer func() {
				for _, k := range kernels {
					report(k)
				}
			}()
		}
		unlock, err := lockAll(ctx, loan.accesses)
		if err != nil {
			return err
		}
		defer unlock()
		outputs, err = run(inputs, options)
		for i, x := range outputs {
			if i < len(into) && x == options.Into[i] { // A search for each of a training step's outputs would take long.
				outputs[i] = into[i]
			} else {
				outputs[i] = loan.restore(x)
			}
		}
		return err
	})
	return outputs, err
}

// loan is the device tensors that a run has borrowed from its caller.
type loan struct {
	device   *Device
	tensors  []lent
	accesses []access
}

// lent is a tensor as the caller has it, and as the executor does.
type lent struct {
	*storage
	given, borrowed *tensor.Tensor
}

func (l *loan) borrow(role string, tensors []*tensor.Tensor, weight int64) ([]*tensor.Tensor, error) {
	if len(tensors) == 0 {
		return nil, nil
	}
	inner := slices.Clone(tensors)
	for i, x := range tensors {
		if x != nil && devicetensor.StorageOf(x) != nil {
			if !l.device.Holds(x) {
				return nil, fault.Invalidf("%s %d, %v, lies on another device than %v", role, i, x.Desc(), l.device.object)
			}
			s := devicetensor.StorageOf(x).(*storage)
			if err := s.object.Use(); err != nil {
				return nil, fmt.Errorf("%s %d: %w", role, i, err)
			}
			inner[i] = s.whole
			if x.DType() != s.whole.DType() || !slices.Equal(x.Shape(), s.whole.Shape()) {
				inner[i] = devicetensor.New(x.DType(), x.Shape(), s.inner)
			}
			l.tensors = append(l.tensors, lent{s, x, inner[i]})
			l.accesses = append(l.accesses, access{s.lock, weight})
		}
	}
	return inner, nil
}

func (l *loan) restore(x *tensor.Tensor) *tensor.Tensor {
	if x == nil || devicetensor.StorageOf(x) == nil {
		return x
	}
	inner := devicetensor.StorageOf(x)
	for _, s := range l.tensors {
		if s.borrowed == x {
			return s.given
		} else if s.inner == inner {
			return devicetensor.New(x.DType(), x.Shape(), s.storage)
		}
	}
	return l.device.adopt(x)
}

func (l *loan) end() {
	for _, s := range l.tensors {
		s.object.Done()
	}
}
