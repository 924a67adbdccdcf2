package lifetime

import (
	"context"

	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/tensor"
)

// Program is the executor's program with a life cycle.
type Program struct {
	*Object
	program *exec.Program
}

// Compile returns g as a program that is a child of the device.
func (d *Device) Compile(g *node.Graph, name string, options exec.Options) (*Program, error) {
	return d.Object().Compile(g, name, options)
}

// Compile returns g as a program that is a child of o. That works while o is open, even if the device is closed.
func (o *Object) Compile(g *node.Graph, name string, options exec.Options) (*Program, error) {
	var program *exec.Program
	object, err := o.NewChild("program", func() (free func() error, err error) {
		program, err = exec.Compile(o.device.exec, g, options)
		return func() error { program.Close(); return nil }, err
	})
	if err != nil {
		return nil, err
	}
	object.SetName(name)
	return &Program{object, program}, nil
}

// Run runs the program on users' host or device tensors.
func (p *Program) Run(ctx context.Context, inputs []*tensor.Tensor, options exec.RunOptions) ([]*tensor.Tensor, error) {
	return p.Object.Run(ctx, inputs, options, func(inputs []*tensor.Tensor, options exec.RunOptions) ([]*tensor.Tensor, error) {
		return p.program.Run(ctx, inputs, options)
	})
}

// Kernels returns what a run with the given sizes would launch.
func (p *Program) Kernels(sizes sym.Values) (kernels []exec.KernelRun, err error) {
	err = p.Do(func() error {
		kernels, err = p.program.Kernels(sizes)
		return err
	})
	return kernels, err
}
