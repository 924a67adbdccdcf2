package weft

import (
	"time"

	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/tensor"
)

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
	// Profile, if set, is called with each kernel that ran, before the run returns.
	Profile func(KernelRun)
}

// KernelRun describes one kernel of a run.
type KernelRun struct {
	Name string // made from the operators in it
	// Loops says what the kernel computes, and Code what the device ran, as text
	// for people. Their form may change. The first line of Loops sums it up.
	Loops string
	Code  func() string
	// Start counts from the first kernel after the last host step, such as an If or a Loop.
	Start, Duration time.Duration
	// Bytes is the memory that it reads and writes. Flops counts only the arithmetic of products.
	Bytes, Flops int
}
