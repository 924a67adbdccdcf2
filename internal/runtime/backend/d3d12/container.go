package d3d12

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/d3d12/com"
	"github.com/weft/weft/internal/runtime/backend/pacing"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
)

var viewTypes = map[byte]com.ViewType{'b': com.CBV, 't': com.SRV, 'u': com.UAV}

func (d *device) LoadContainer(c backend.Container) (backend.Kernel, error) {
	if err := cmp.Or(d.Lost(), d.checkTables()); err != nil {
		return nil, err
	}
	return d.loadContainer(c)
}

// loadContainer gives the shader one table of descriptors. Unlike root
// parameters, those have sizes, which it can ask for and which bound its accesses.
func (d *device) loadContainer(c backend.Container) (backend.Kernel, error) {
	p := &pipeline{device: d, name: c.Name, code: slices.Clone(c.Code), isForeign: true, bindings: slices.Clone(c.Bindings)}
	p.pace = pacing.Uncut(d.adapter)
	var ranges []com.Range
	for i, b := range c.Bindings {
		if b.Stride > bytecode.MaxStride { // Windows removes the device for a view that is not valid.
			return nil, fmt.Errorf("a structured buffer with elements of %d bytes is %w in a Native kernel; Direct3D allows %d",
				b.Stride, backend.ErrUnsupported, bytecode.MaxStride)
		}
		p.writes = append(p.writes, b.Class == 'u')
		ranges = append(ranges, com.Range{
			Type: viewTypes[b.Class], Count: 1, Register: uint32(b.Register), Space: uint32(b.Space), Offset: uint32(i),
		})
	}
	var parameters []com.RootParameter
	if len(ranges) > 0 {
		var pinner runtime.Pinner
		defer pinner.Unpin()
		pinner.Pin(&ranges[0])
		parameters = append(parameters, com.RootTable(ranges))
	}
	var err error
	if p.signature, err = d.newSignature(parameters); err != nil {
		return nil, err
	}
	var result com.Result
	if p.state, result = d.api.CreatePipeline(p.signature, p.code); !result.Failed() {
		return p, nil
	}
	p.Release()
	if result == com.OutOfMemory || d.Lost() != nil {
		return nil, d.check(result, "compiling the shader")
	}
	return nil, fmt.Errorf("the shader is %w by %s (%v): it may be unsigned, or need a newer shader model or a feature that the driver lacks",
		backend.ErrUnsupported, d.adapter.Name, result)
}

// view is a binding of one dispatch.
type view struct {
	backend.ContainerBinding
	given window
	bound window // a copy, where Direct3D cannot bind what was given
}

const constantBufferAlignment = 256

// alignment is that of a view's offset, which counts elements.
func (v view) alignment() int {
	if v.Class == 'b' {
		return constantBufferAlignment
	}
	const rawAlignment = 16
	alignment := rawAlignment
	for v.Stride > 0 && alignment%v.Stride != 0 {
		alignment += rawAlignment
	}
	return alignment
}

// size returns the bytes that the view covers.
func (v view) size() int {
	if v.Class == 'b' {
		return min(reserved(v.given.size()), 16*bytecode.MaxConstantRows)
	}
	return v.given.size()
}

// fitsInPlace reports whether v needs no copy, beside the other buffers of its dispatch.
func (v view) fitsInPlace(all []access) bool {
	sharesState := func(other access) bool { return other.writes && other.resource() == v.given.resource() }
	return v.given.start%v.alignment() == 0 && v.given.start+v.size() <= v.given.memory.block.size &&
		(v.Class == 'u' || !slices.ContainsFunc(all, sharesState))
}

func (r *recording) placeView(b backend.ContainerBinding, i int, all []access) (view, error) {
	v := view{ContainerBinding: b, given: all[i].window, bound: all[i].window}
	if v.fitsInPlace(all) {
		return v, nil
	}
	place := forReading
	if v.Class == 'u' {
		place = forWriting
		for j, other := range all {
			if j != i && other.writes && other.overlaps(v.given) {
				return v, fmt.Errorf("writing buffers %d and %d, which overlap, is %w in a Native kernel", i, j, backend.ErrUnsupported)
			}
		}
	}
	aside, err := r.allocate(v.size()+v.alignment(), place)
	if err != nil {
		return v, err
	}
	v.bound = aside.window().slice(roundUp(aside.start, v.alignment())-aside.start, min(v.size(), v.given.size()))
	return v, nil
}

func (r *recording) containerStep(p *pipeline, accesses []access, groups [3]int) (step, error) {
	if slices.Max(groups[:]) > bytecode.MaxGroups {
		return step{}, fmt.Errorf("%v groups are %w: Direct3D allows %d along an axis", groups, backend.ErrUnsupported, bytecode.MaxGroups)
	}
	api := r.device.api
	first := r.viewsMade
	views := make([]view, len(accesses))
	for i, b := range p.bindings {
		v, err := r.placeView(b, i, accesses)
		if err != nil {
			return step{}, err
		}
		views[i] = v
		api.CreateView(api.Descriptor(r.descriptors, r.viewsMade), com.View{
			Type: viewTypes[v.Class], Resource: v.bound.resource(), Offset: v.bound.start, Size: v.size(), Stride: v.Stride,
		})
		r.viewsMade++
	}
	encode := func(c *commandList, _ pacing.Piece) {
		c.list.SetRootSignature(p.signature)
		c.list.SetPipeline(p.state)
		if len(views) > 0 {
			c.list.SetDescriptorHeap(r.descriptors)
			c.list.SetTable(0, api.Descriptor(r.descriptors, first))
		}
		c.dispatchViews(views, groups)
	}
	return step{groups, encode}, nil
}

func (c *commandList) dispatchViews(views []view, groups [3]int) {
	var read []window
	var written []access
	for _, v := range views {
		if v.bound != v.given {
			c.copy(v.bound, v.given.slice(0, v.bound.size()))
		}
		if v.Class == 'u' {
			written = append(written, access{v.bound, true})
		} else {
			read = append(read, v.bound)
		}
	}
	c.order(written)
	c.inState(com.ShaderRead, read, func() { c.list.Dispatch(groups) })
	for _, v := range views {
		if v.bound != v.given && v.Class == 'u' {
			c.copy(v.given, v.bound)
		}
	}
}
