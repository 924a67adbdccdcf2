package weft

import "github.com/weft/weft/internal/runtime/lifetime"

// object gives everything that holds a device's resources the same methods.
type object struct{ life *lifetime.Object }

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
