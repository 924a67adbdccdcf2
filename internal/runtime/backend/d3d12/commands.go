package d3d12

import (
	"slices"

	"github.com/weft/weft/internal/runtime/backend/d3d12/com"
)

// commandList has an allocator of its own, so that any thread can record it. It puts
// a barrier only between dispatches that conflict, and lets the others overlap.
type commandList struct {
	device    *device
	allocator *com.Allocator
	list      *com.List
	isOpen    bool

	used      map[*memory]window // of each memory, the least window around all that it touches
	resources []*com.Resource    // those that have left the state Common
	pending   []access           // since the last UAV barrier
}

type access struct {
	window
	writes bool
}

func (a access) conflicts(b access) bool { return (a.writes || b.writes) && a.overlaps(b.window) }

func (d *device) newCommandList() (*commandList, error) {
	c := &commandList{device: d, isOpen: true}
	var result com.Result
	c.allocator, result = d.api.CreateAllocator(d.queue.listType)
	if !result.Failed() {
		c.list, result = d.api.CreateList(d.queue.listType, c.allocator)
	}
	if result.Failed() {
		c.destroy()
		return nil, d.check(result, "making a command list")
	}
	return c, nil
}

// destroy takes nil too.
func (c *commandList) destroy() {
	if c != nil {
		com.Release(c.list)
		com.Release(c.allocator)
	}
}

// record replaces the commands with body's.
func (c *commandList) record(body func()) error {
	if !c.isOpen {
		result := c.allocator.Reset()
		if !result.Failed() {
			result = c.list.Reset(c.allocator)
		}
		if result.Failed() {
			return c.device.check(result, "recording")
		}
	}
	c.used = map[*memory]window{}
	c.resources = nil
	c.barrier() // Direct3D orders submissions by itself, and vkd3d does not.
	body()
	c.transition(com.UnorderedAccess, com.Common, c.resources...)
	c.isOpen = false
	return c.device.check(c.list.Close(), "recording")
}

func (c *commandList) transition(before, after com.State, resources ...*com.Resource) {
	var barriers []com.Barrier
	for _, r := range resources {
		barriers = append(barriers, com.Transition(r, before, after))
	}
	c.list.Barrier(barriers...)
}

// use brings a window's resource to the state UnorderedAccess, if this is its first use.
func (c *commandList) use(w window) {
	if before, ok := c.used[w.memory]; ok {
		c.used[w.memory] = window{w.memory, min(before.start, w.start), max(before.end, w.end)}
		return
	}
	c.used[w.memory] = w
	if !slices.Contains(c.resources, w.resource()) {
		c.resources = append(c.resources, w.resource())
		c.transition(com.Common, com.UnorderedAccess, w.resource())
	}
}

// inState runs body with the resources of windows in another state. The transitions order it against all other uses.
func (c *commandList) inState(state com.State, windows []window, body func()) {
	var resources []*com.Resource
	for _, w := range windows {
		c.use(w)
		if !slices.Contains(resources, w.resource()) {
			resources = append(resources, w.resource())
		}
	}
	c.transition(com.UnorderedAccess, state, resources...)
	body()
	c.transition(state, com.UnorderedAccess, resources...)
}

func (c *commandList) barrier() {
	c.list.Barrier(com.UAVBarrier)
	c.pending = c.pending[:0]
}

// order comes before each dispatch, with all its UAVs.
func (c *commandList) order(accesses []access) {
	const longest = 256 // Keeps the search short.
	mustWait := len(c.pending) > longest
	for _, a := range accesses {
		c.use(a.window)
		mustWait = mustWait || slices.ContainsFunc(c.pending, a.conflicts)
	}
	if mustWait {
		c.barrier()
	}
	c.pending = append(c.pending, accesses...)
}

// copy takes windows of two resources.
func (c *commandList) copy(to, from window) {
	if from.size() == 0 {
		return
	}
	c.inState(com.CopySource, []window{from}, func() {
		c.inState(com.CopyDest, []window{to.slice(0, from.size())}, func() {
			c.list.Copy(to.resource(), to.start, from.resource(), from.start, from.size())
		})
	})
}
