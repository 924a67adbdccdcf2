package backend

// ModuleLoader is a device that can hand a SPIR-V module to its driver.
type ModuleLoader interface {
	// LoadModule compiles a module. A dispatch of it gives a buffer for each
	// of its bindings, at the driver's alignment. Only the driver's limits
	// are checked, and neither the code nor its accesses, so it must be trusted.
	LoadModule(Module) (Kernel, error)
	// HasFloatControl reports whether the device's own kernels keep to one of SPIR-V's execution modes for floats of a width.
	HasFloatControl(mode uint32, bits int) bool
}

// Module is a compute shader that a driver takes as it is.
type Module struct {
	Words       []uint32
	Entry       string
	GroupSize   [3]int
	SharedBytes int
	PushBytes   int // a multiple of 4
	Bindings    []ModuleBinding
}

// ModuleBinding is where a module expects a buffer.
type ModuleBinding struct {
	Set, Binding int
	Uniform      bool // a uniform buffer, not a storage buffer
}

// SamePlace reports whether two bindings have one set and number.
func (b ModuleBinding) SamePlace(other ModuleBinding) bool {
	return b.Set == other.Set && b.Binding == other.Binding
}
