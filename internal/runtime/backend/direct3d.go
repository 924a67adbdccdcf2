package backend

// What only Direct3D 12 offers.

// ContainerLoader is a device that can hand compiled DXIL or DXBC to its driver.
type ContainerLoader interface {
	// LoadContainer makes a pipeline. A dispatch of it gives a buffer for each of its bindings.
	LoadContainer(Container) (Kernel, error)
}

// Container is a compute shader that Direct3D takes as it is.
type Container struct {
	Name     string
	Code     []byte
	Bindings []ContainerBinding
}

// ContainerBinding is where a container expects a buffer.
type ContainerBinding struct {
	Class           byte // 'b', 't' or 'u'
	Register, Space int
	Stride          int // the bytes of an element of a structured buffer, or 0
}

// Importer is a device that can work on its caller's own buffers.
type Importer interface {
	// Import returns a buffer, given by the driver's handle, as memory that keeps it alive.
	Import(handle uintptr) (Memory, error)
}

// Pageable is memory that can leave the device and keep its contents.
type Pageable interface {
	// Evict waits for the device's work, and lets the system page the memory out.
	Evict() error
	// MakeResident brings it back. So does any use.
	MakeResident() error
}

// AsPageable returns m, or the memory that it wraps, if that is Pageable.
func AsPageable(m Memory) (Pageable, bool) {
	if wrapper, ok := m.(interface{ Unwrap() Memory }); ok {
		return AsPageable(wrapper.Unwrap())
	}
	p, ok := m.(Pageable)
	return p, ok
}
