package d3d12

import (
	"fmt"
	"slices"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/pacing"
	"github.com/weft/weft/internal/target/dxbc"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
)

func (r *recording) dispatchStep(d backend.Dispatch) (step, error) {
	if slices.Min(d.Groups[:]) <= 0 {
		return step{}, nil
	}
	p := d.Kernel.(*pipeline)
	if p.reportsCut {
		flag, err := r.cutFlag()
		if err != nil {
			return step{}, err
		}
		d.Buffers = append(slices.Clip(d.Buffers), backend.Whole(flag))
	}
	if err := d.CheckBuffers(len(p.writes)); err != nil {
		return step{}, err
	}
	accesses := make([]access, len(d.Buffers))
	for i, span := range d.Buffers {
		w, err := r.device.windowOf(span, 0)
		if err != nil {
			return step{}, fmt.Errorf("buffer %d: %w", i, err)
		}
		accesses[i] = access{w, p.writes[i]}
	}
	if p.isForeign {
		return r.containerStep(p, accesses, d.Groups)
	}
	encode := func(c *commandList, piece pacing.Piece) {
		c.bind(p, accesses)
		c.launch(d.Groups, piece)
	}
	return step{d.Groups, encode}, nil
}

func (r *recording) cutFlag() (_ *memory, err error) {
	if r.cut == nil {
		r.cut, err = r.allocate(4, backend.OnHost)
	}
	return r.cut, err
}

func (c *commandList) bind(p *pipeline, accesses []access) {
	c.order(accesses)
	c.list.SetRootSignature(p.signature)
	c.list.SetPipeline(p.state)
	for i, a := range accesses {
		start := a.start
		if a.size() == 0 { // It may lie at the end of its resource, which is no valid address.
			start = 0
		}
		c.list.SetUAV(firstBufferParameter+i, a.memory.block.address+uint64(start))
	}
}

// launch cuts a piece of a grid into dispatches that Direct3D accepts.
func (c *commandList) launch(grid [3]int, piece pacing.Piece) {
	var words [dxbc.GridWords]uint32
	var counts [3]int
	var cover func(axis int)
	cover = func(axis int) {
		if axis == len(counts) {
			c.list.SetConstants(gridParameter, words[:])
			c.list.Dispatch(counts)
			return
		}
		words[dxbc.GroupCountWord+axis] = uint32(grid[axis])
		for done := 0; done < piece.Count[axis]; done += bytecode.MaxGroups {
			words[dxbc.FirstGroupWord+axis] = uint32(piece.First[axis] + done)
			counts[axis] = min(piece.Count[axis]-done, bytecode.MaxGroups)
			cover(axis + 1)
		}
	}
	cover(0)
}
