// Package dxil finds what a DXIL compute shader binds, so that it can be handed to Direct3D 12.
// It reads the metadata that DXC's DXIL.rst describes, and none of the code.
package dxil

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/target/dxbc/bytecode"
)

// Shader is what a container says of its entry point.
type Shader struct {
	Name      string
	GroupSize [3]int
	Resources []Resource
}

// Resource is a constant buffer, a raw buffer or a structured one.
type Resource struct {
	Name            string // "" if the reflection was stripped
	File            bytecode.File
	Register, Space int
	Stride          int // of a structured buffer
	Bytes           int // of a constant buffer
}

// namesPart holds a copy of the program's metadata with the names that it has lost.
const namesPart = "STAT"

// The places in an entry point's node and in a resource's, and the tags in their lists of properties.
const (
	entryName, entryResources, entryProperties = 1, 3, 4
	groupSizeTag                               = 4

	resourceName, resourceSpace, resourceRegister, resourceCount = 2, 3, 4, 5
	resourceShape, constantBytes, uavHasCounter                  = 6, 6, 8
	strideTag                                                    = 1
	rawShape, structuredShape                                    = 11, 12
)

// Reflect describes a container. The error for a resource of any other kind wraps errors.ErrUnsupported.
func Reflect(c bytecode.Container) (*Shader, error) {
	shader, err := reflectPart(c.Find(bytecode.DXILPart))
	if errors.Is(err, errors.ErrUnsupported) {
		if _, named := reflectPart(c.Find(namesPart)); errors.Is(named, errors.ErrUnsupported) {
			return nil, named
		}
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("malformed DXIL: %w", err)
	}
	if named, err := reflectPart(c.Find(namesPart)); err == nil {
		for i, r := range shader.Resources {
			isSame := func(other Resource) bool {
				return other.File == r.File && other.Register == r.Register && other.Space == r.Space
			}
			if at := slices.IndexFunc(named.Resources, isSame); at >= 0 {
				shader.Resources[i].Name = named.Resources[at].Name
			}
		}
	}
	return shader, nil
}

func reflectPart(part []byte) (*Shader, error) {
	m, err := readMetadata(part)
	if err != nil {
		return nil, err
	}
	entry := m.child(m.named["dx.entryPoints"], 0)
	shader := &Shader{Name: m.child(entry, entryName).text}
	size := m.tagged(m.child(entry, entryProperties), groupSizeTag)
	for axis := range shader.GroupSize {
		threads := m.child(size, axis).number
		if threads < 1 || threads > bytecode.MaxGroupThreads {
			return nil, fmt.Errorf("its groups have %d threads along an axis", threads)
		}
		shader.GroupSize[axis] = threads
	}
	const mostResources = 1024
	for class, file := range []bytecode.File{bytecode.Resource, bytecode.UAV, bytecode.ConstantBuffer, bytecode.Sampler} {
		list := m.child(m.child(entry, entryResources), class)
		if len(list.children) > mostResources {
			return nil, bytecode.Unsupported(fmt.Sprintf("more than %d resources of a class are not supported in DXIL", mostResources))
		}
		for i := range list.children {
			r, err := m.resource(file, m.child(list, i))
			if err != nil {
				return nil, err
			}
			shader.Resources = append(shader.Resources, r)
		}
	}
	return shader, nil
}

func (m *metadata) resource(file bytecode.File, n node) (Resource, error) {
	number := func(i int) int { return m.child(n, i).number }
	r := Resource{Name: m.child(n, resourceName).text, File: file, Register: number(resourceRegister), Space: number(resourceSpace)}
	isBuffer := file != bytecode.Sampler && (number(resourceShape) == rawShape || number(resourceShape) == structuredShape)
	if file == bytecode.ConstantBuffer {
		isBuffer = true
		r.Bytes = number(constantBytes)
	} else if number(resourceShape) == structuredShape {
		r.Stride = m.tagged(m.child(n, max(len(n.children)-1, 0)), strideTag).number
	}
	switch {
	case r.Register < 0, r.Space < 0, r.Bytes < 0, r.Stride < 0, r.Stride > bytecode.MaxStride:
		return r, errors.New("a resource has a register or a size that none can have")
	case !isBuffer, number(resourceCount) != 1, file == bytecode.UAV && number(uavHasCounter) != 0:
		name := cmp.Or(r.Name, bytecode.RegisterName(file, r.Register, r.Space))
		return r, bytecode.Unsupported(fmt.Sprintf("%q is not supported in DXIL, which takes only single constant, structured and byte-address buffers", name))
	}
	return r, nil
}
