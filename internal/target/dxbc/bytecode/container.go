// Package bytecode reads and writes DXBC, the compiled form of Direct3D's shader models 5.0 and 5.1.
// The layout of a program is that of Microsoft's D3D12TokenizedProgramFormat.hpp, and the meaning of its
// instructions that of the Direct3D 11.3 Functional Specification.
package bytecode

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// Part is a named piece of a container.
type Part struct {
	Name string // four letters
	Data []byte
}

// The names of parts.
const (
	ProgramPart    = "SHEX"
	OldProgramPart = "SHDR" // the name before shader model 5, which some compilers still use
	ReflectionPart = "RDEF"
	InputsPart     = "ISGN"
	OutputsPart    = "OSGN"
	FeaturesPart   = "SFI0"
	DXILPart       = "DXIL"
	ValidationPart = "PSV0" // what the runtime checks of a DXIL shader
)

// Container is the parts of a compiled shader. DXIL comes in one too.
type Container []Part

// The layout of a container's header, in bytes.
const (
	magic       = "DXBC"
	checksumAt  = 4
	versionAt   = 20 // and all from here on is summed
	sizeAt      = 24
	partCountAt = 28
	headerBytes = 32

	partHeaderBytes = 8 // a name and a size
)

var little = binary.LittleEndian

// IsContainer reports whether data starts as a container does.
func IsContainer(data []byte) bool { return bytes.HasPrefix(data, []byte(magic)) }

// Open splits data into its parts, which share its bytes. It does not look at the checksum.
func Open(data []byte) (Container, error) {
	if len(data) < headerBytes || !IsContainer(data) {
		return nil, errors.New("it is no DXBC container")
	}
	size := uint64(little.Uint32(data[sizeAt:]))
	if size > uint64(len(data)) {
		return nil, fmt.Errorf("the container is cut short: it has %d bytes of %d", len(data), size)
	}
	count := uint64(little.Uint32(data[partCountAt:]))
	if headerBytes+4*count > size {
		return nil, fmt.Errorf("%d parts do not fit a container of %d bytes", count, size)
	}
	var c Container
	for i := range count {
		start := uint64(little.Uint32(data[headerBytes+4*i:])) + partHeaderBytes
		if start > size {
			return nil, fmt.Errorf("part %d starts outside the container", i)
		}
		end := start + uint64(little.Uint32(data[start-4:]))
		if end > size {
			return nil, fmt.Errorf("part %d ends outside the container", i)
		}
		c = append(c, Part{Name: string(data[start-partHeaderBytes : start-4]), Data: data[start:end]})
	}
	return c, nil
}

// Find returns the data of the first part that has a name, or nil.
func (c Container) Find(name string) []byte {
	for _, part := range c {
		if part.Name == name {
			return part.Data
		}
	}
	return nil
}

// Bytes lays c out, with its checksum. Each part must be a whole number of words.
func (c Container) Bytes() []byte {
	data := make([]byte, headerBytes+4*len(c))
	for i, part := range c {
		little.PutUint32(data[headerBytes+4*i:], uint32(len(data)))
		data = append(data, part.Name...)
		data = little.AppendUint32(data, uint32(len(part.Data)))
		data = append(data, part.Data...)
	}
	copy(data, magic)
	little.PutUint32(data[versionAt:], 1)
	little.PutUint32(data[sizeAt:], uint32(len(data)))
	little.PutUint32(data[partCountAt:], uint32(len(c)))
	copy(data[checksumAt:], checksum(data[versionAt:]))
	return data
}

// IsIntact reports whether the checksum of a container that opens is right.
func IsIntact(data []byte) bool {
	size := little.Uint32(data[sizeAt:])
	return bytes.Equal(data[checksumAt:versionAt], checksum(data[versionAt:size]))
}
