package userkernel

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
	"github.com/weft/weft/internal/userkernel/dxbcreader"
	"github.com/weft/weft/internal/userkernel/dxil"
	"github.com/weft/weft/internal/userkernel/spirvreader"
)

var errDXIL = fmt.Errorf("DXIL is %w except as a kernel on the d3d12 device, which hands it to the driver; "+
	"compile the source to SPIR-V (`dxc -spirv -T cs_6_0`) or to DXBC (`fxc /T cs_5_1`)", backend.ErrUnsupported)

func (s Source) isDXIL() bool {
	c, err := bytecode.Open(s.Code)
	return err == nil && c.Find(bytecode.DXILPart) != nil
}

// translate reads SPIR-V or DXBC. Of DXIL it gives the resources, and a kernel that does nothing.
func (s Source) translate(options spirvreader.Options) (shader *spirvreader.Shader, err error) {
	if !bytecode.IsContainer(s.Code) {
		return spirvreader.Read(s.Code, options)
	}
	c, err := dxbcreader.Open(s.Code)
	switch {
	case err != nil:
	case len(s.Constants) > 0:
		err = errors.New("a shader that is compiled for Direct3D has no constants to set")
	case s.isDXIL():
		shader, err = outlineDXIL(c)
	default:
		shader, err = dxbcreader.Read(c, options)
	}
	if err != nil {
		return nil, err
	}
	for i, r := range shader.Resources { // They get the numbers that they would have through SPIR-V.
		if r.Kind == spirvreader.Counter {
			r.Kind = spirvreader.RWBuffer
		}
		shader.Resources[i].Binding += Shifts[registerClasses[r.Kind]]
	}
	return shader, nil
}

func outlineDXIL(c bytecode.Container) (*spirvreader.Shader, error) {
	reflected, err := dxil.Reflect(c)
	if err != nil {
		return nil, err
	}
	b := ir.NewBuilder(reflected.Name, ir.Threads, ir.Capabilities{})
	b.Kernel.GroupSize = reflected.GroupSize
	b.Buffer(true).Name = "parameters"
	shader := &spirvreader.Shader{Kernel: b.Kernel}
	kinds := map[bytecode.File]spirvreader.Kind{
		bytecode.ConstantBuffer: spirvreader.ConstantBuffer, bytecode.Resource: spirvreader.Buffer, bytecode.UAV: spirvreader.RWBuffer,
	}
	for _, r := range reflected.Resources {
		register := bytecode.RegisterName(r.File, r.Register, r.Space)
		isWritten := r.File == bytecode.UAV
		shader.Resources = append(shader.Resources, spirvreader.Resource{
			Name: cmp.Or(r.Name, register), Kind: kinds[r.File], Set: r.Space, Binding: r.Register, NotedRegister: register,
			Slot: b.Buffer(!isWritten).Index, Written: isWritten, Stride: r.Stride,
			Contents: spirvreader.Contents{MinBytes: r.Bytes},
		})
	}
	return shader, nil
}

// loadContainer hands DXIL or DXBC to Direct3D.
func (s Source) loadContainer(device backend.Device) (*Loaded, error) {
	loader, ok := backend.Unwrap(device).(backend.ContainerLoader)
	if !ok && s.isDXIL() {
		return nil, errDXIL
	} else if !ok {
		return nil, fmt.Errorf("a Native kernel of DXBC is %w except on d3d12", backend.ErrUnsupported)
	}
	c, shader, err := s.read(Target{})
	if err != nil {
		return nil, err
	}
	c.IR = shader.Kernel
	c.WaveSize = 0
	l := &Loaded{Compiled: c, native: make([]int, len(shader.Resources))}
	container := backend.Container{Name: c.IR.Name, Code: s.Code}
	for i, r := range shader.Resources { // The root signature must cover all that are declared.
		if !isPlainBuffer(r) || r.Kind == spirvreader.Counter {
			return nil, fmt.Errorf("%v is %w in a Native kernel, which takes only plain buffers", describe(r), backend.ErrUnsupported)
		}
		class := registerClasses[r.Kind]
		container.Bindings = append(container.Bindings, backend.ContainerBinding{
			Class: class[0], Register: r.Binding - Shifts[class], Space: r.Set, Stride: r.Stride,
		})
		l.native[i] = unused
	}
	for i, b := range c.Bindings {
		if b.Used() {
			l.native[b.Index] = i
		}
	}
	if l.Kernel, err = loader.LoadContainer(container); err != nil {
		return nil, err
	}
	return l, nil
}
