package weft

import (
	"cmp"
	"slices"
	"sync"
)

// Initializer is the dispatch that initialises compiled operators. It copies their
// owned inputs into their persistent resources, in the layout that suits the
// device. Every operator needs it exactly once, before its first execution.
// It holds nothing on the device, and so needs no Close.
type Initializer struct {
	device    *Device
	mu        sync.Mutex
	operators []*CompiledOperator
}

// NewInitializer returns the initialiser of some operators, or of none.
func (d *Device) NewInitializer(operators ...*CompiledOperator) (*Initializer, error) {
	initializer := &Initializer{device: d}
	if err := cmp.Or(d.core().Object().Check(), initializer.Reset(operators...)); err != nil {
		return nil, err
	}
	return initializer, nil
}

// Reset makes the initialiser that of other operators, which changes its binding
// properties. What was recorded before stays as it was.
func (i *Initializer) Reset(operators ...*CompiledOperator) error {
	for n, operator := range operators {
		if _, err := operator.shape(i.device); err != nil {
			return about("initializer", err)
		} else if first := slices.Index(operators, operator); first < n {
			return invalid("initializer: operators %d and %d are both %v; each is initialised exactly once", first, n, operator)
		}
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.operators = slices.Clone(operators)
	return nil
}

// BindingProperties returns the size of the scratch that initialisation needs. PersistentBytes is always 0.
func (i *Initializer) BindingProperties() BindingProperties { return i.currentShape().properties }

func (i *Initializer) currentShape() *dispatchShape {
	i.mu.Lock()
	defer i.mu.Unlock()
	shape := &dispatchShape{name: "initializer", operators: i.operators, initializes: true}
	for _, operator := range i.operators { // They run in turn, and so share the scratch.
		shape.properties.TemporaryBytes = max(shape.properties.TemporaryBytes, operator.fixed.InitTemporaryBytes())
	}
	return shape
}

func (i *Initializer) shape(d *Device) (*dispatchShape, error) {
	if i == nil {
		return nil, invalid("the initializer is nil")
	} else if i.device != d {
		return nil, invalid("the initializer belongs to another device than %v; objects of two devices must not be mixed", d.core().Object())
	}
	return i.currentShape(), nil
}
