package exec

import (
	"context"
	"slices"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend"
)

// compiled is a graph with no host steps, ready to be given sizes and memory.
type compiled struct {
	device    *Device
	plan      *compiler.Plan
	init, run *routine
	weights   weights
	spent     func(data []byte)
}

// weights says where the buffers that stay the same from run to run are.
type weights struct {
	constants       map[*loop.Tensor]backend.Span
	persistent      map[*loop.Tensor]extent
	persistentBytes int
}

func compile(d *Device, g *node.Graph, o Options) (*compiled, error) {
	scheduler := d.scheduler(o)
	plan, err := compiler.Compile(g, scheduler, !o.Plain)
	if err != nil {
		return nil, err
	}
	seen := map[sym.Key]bool{} // Every layer of a deep model asks the same of the sizes.
	plan.Requirements = slices.DeleteFunc(plan.Requirements, func(r lower.Requirement) bool {
		key := r.Low.Key().WithKey(r.High.Key())
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
	c := &compiled{device: d, plan: plan, init: newRoutine(d, scheduler, plan, plan.Init), run: newRoutine(d, scheduler, plan, plan.Run)}
	w := weights{constants: map[*loop.Tensor]backend.Span{}, persistent: map[*loop.Tensor]extent{}}
	for _, buffer := range c.run.buffers(compiler.Persistent) {
		w.persistent[buffer] = extent{w.persistentBytes, bytesOf(buffer, nil)}
		w.persistentBytes += compiler.Align(bytesOf(buffer, nil))
	}
	if c.weights, c.spent = w, o.Spent; c.spent == nil {
		c.spent = func([]byte) {}
	}
	return c, nil
}

// buffers returns, in order of first use, those of the routine that have the given role.
func (r *routine) buffers(role compiler.Role) []*loop.Tensor {
	var buffers []*loop.Tensor
	seen := map[*loop.Tensor]bool{}
	for _, m := range r.members {
		for _, buffer := range m.buffers {
			if !seen[buffer] && r.homes[buffer].Role == role {
				buffers, seen[buffer] = append(buffers, buffer), true
			}
		}
	}
	return buffers
}

// upload puts on the device those constants of r that are not there yet, in memory that the caller releases.
func (c *compiled) upload(r *routine, to *block) error {
	var copied []*loop.Tensor
	total := 0
	for _, buffer := range r.buffers(compiler.Constant) {
		if _, done := c.weights.constants[buffer]; done {
			continue
		}
		if host, ok := c.device.Device.(backend.HostDevice); ok {
			// Files put weights at any offset. Processors read them there, unaligned, at almost no cost.
			c.weights.constants[buffer] = backend.Whole(host.Wrap(r.homes[buffer].Data))
		} else {
			copied, total = append(copied, buffer), total+compiler.Align(len(r.homes[buffer].Data))
		}
	}
	if len(copied) == 0 {
		return nil
	}
	if err := to.reserve(c.device, total, backend.OnDevice); err != nil {
		return err
	}
	offset := 0
	for _, buffer := range copied {
		data := r.homes[buffer].Data
		c.weights.constants[buffer] = to.span().Slice(offset, len(data))
		if err := c.device.Write(c.weights.constants[buffer], data); err != nil {
			return err
		}
		c.spent(data)
		offset += compiler.Align(len(data))
	}
	return nil
}

// initBatchBytes is how much of the constants is packed before they are given up.
const initBatchBytes = 2 << 20

// runInit runs the commands of the initialisation's frame f.
func (c *compiled) runInit(f *frame, commands []backend.Command) error {
	_, inPlace := c.device.Device.(backend.HostDevice)
	var read [][]byte
	first, bytes := 0, 0
	for i, call := range f.calls {
		for _, buffer := range call.buffers {
			if data := c.plan.Homes[buffer].Data; inPlace && data != nil {
				read, bytes = append(read, data), bytes+len(data)
			}
		}
		if bytes < initBatchBytes && i < len(f.calls)-1 {
			continue
		}
		if err := c.device.runOnce(context.Background(), commands[first:i+1]); err != nil {
			return err
		}
		for _, data := range read {
			c.spent(data)
		}
		read, first, bytes = read[:0], i+1, 0
	}
	return nil
}
