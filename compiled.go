package weft

import (
	"sync"

	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/precision"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/tensor"
)

// ExecutionFlags adjust how an operator is compiled. 0 is the usual choice.
type ExecutionFlags uint8

// The execution flags.
const (
	// AllowHalfPrecision computes float32 layers with [Float16Precision]. The tensors that are bound keep their types.
	AllowHalfPrecision ExecutionFlags = 1 << iota
	// DisableMetaCommands compiles plain, unfused kernels, without the tuned templates or matrix units. They are slow.
	DisableMetaCommands
	// DescriptorsVolatile reads a dispatch's binding table at each Submit, and not when it is recorded.
	DescriptorsVolatile

	allFlags = DescriptorsVolatile<<1 - 1
)

// BindingProperties gives the sizes of the resources that a dispatch needs. A size of 0 needs no binding.
type BindingProperties struct {
	// TemporaryBytes is scratch, which is free for other uses once the dispatch has finished.
	TemporaryBytes int
	// PersistentBytes is written by initialisation and read by every execution. It must not be moved or changed.
	PersistentBytes int
}

// Dispatchable is a [CompiledOperator] or an [Initializer].
type Dispatchable interface {
	BindingProperties() BindingProperties
	// shape returns what must be bound, or an error if the dispatchable cannot be used on d.
	shape(d *Device) (*dispatchShape, error)
}

// CompiledOperator is an operator or a graph that a command list can run, once
// an [Initializer] has initialised it.
type CompiledOperator struct {
	object
	fixed           *exec.Fixed
	inputs, outputs []slot
	inPlace         bool
	volatile        bool
	caches          []int // outputs that are also read, as inputs after the slots'

	residency  sync.Mutex
	evicted    bool
	generation int // counts evictions, as each makes recorded commands stale

	// Only the device's queue touches these.
	initialized bool
	persistent  backend.Span
}

func (d *Device) compile(kind string, g *node.Graph, inputs, outputs []slot, flags ExecutionFlags) (*CompiledOperator, error) {
	if flags > allFlags {
		return nil, invalid("the execution flags are %#x; only the bits %#x exist", uint8(flags), uint8(allFlags))
	}
	options := exec.Options{Plain: flags&DisableMetaCommands != 0}
	if flags&AllowHalfPrecision != 0 {
		options.Precision = precision.Float16
	}
	var fixed *exec.Fixed
	life, err := d.core().NewObject(kind, func(device *exec.Device) (free func() error, err error) {
		fixed, err = exec.CompileFixed(device, g, options)
		return func() error { fixed.Close(); return nil }, err
	})
	if err != nil {
		return nil, err
	}
	return &CompiledOperator{
		object: object{life}, fixed: fixed, inputs: inputs, outputs: outputs, volatile: flags&DescriptorsVolatile != 0, caches: cachesOf(g),
	}, nil
}

// Inputs returns the descriptor of each input slot. The zero Desc is a slot that takes no binding.
func (c *CompiledOperator) Inputs() []tensor.Desc { return descsOf(c.inputs) }

// Outputs returns the descriptor of each output slot.
func (c *CompiledOperator) Outputs() []tensor.Desc { return descsOf(c.outputs) }

// BindingProperties returns the sizes of the resources that each execution needs.
func (c *CompiledOperator) BindingProperties() BindingProperties {
	return BindingProperties{TemporaryBytes: c.fixed.TemporaryBytes(), PersistentBytes: c.fixed.PersistentBytes()}
}

// Evict frees the device memory that the operator itself holds: its code and its
// constants. Buffers are the caller's, and stay. Until MakeResident, submitting
// the operator is an error.
func (c *CompiledOperator) Evict() error {
	c.residency.Lock()
	defer c.residency.Unlock()
	return c.life.Alone(func() error {
		if !c.evicted {
			c.fixed.Evict()
			c.evicted, c.generation = true, c.generation+1
		}
		return nil
	})
}

// MakeResident undoes Evict. The operator is still initialised, and command lists that hold it work again.
func (c *CompiledOperator) MakeResident() error {
	c.residency.Lock()
	defer c.residency.Unlock()
	return c.life.Do(func() (err error) {
		if c.evicted {
			err = c.fixed.MakeResident()
			c.evicted = err != nil
		}
		return err
	})
}

// residentGeneration must be called while c is in use, so that the answer lasts.
func (c *CompiledOperator) residentGeneration() (int, error) {
	c.residency.Lock()
	defer c.residency.Unlock()
	if c.evicted {
		return 0, invalid("%v is evicted; MakeResident must come first", c)
	}
	return c.generation, nil
}

func (c *CompiledOperator) shape(d *Device) (*dispatchShape, error) {
	if c == nil {
		return nil, invalid("the compiled operator is nil")
	}
	return &dispatchShape{name: c.String(), operators: []*CompiledOperator{c}, properties: c.BindingProperties()}, c.checkOn(d)
}
