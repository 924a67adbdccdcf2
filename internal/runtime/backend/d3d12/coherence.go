package d3d12

// Host memory stays mapped, with write-back pages. On some ARM systems the GPU does not see the processor's
// cache, so Direct3D wants to be told of each range that changes hands. Elsewhere these calls do next to nothing.

// toDevice lets the device see what the host has written to a window.
func (w window) toDevice() error {
	if w.memory.block.mapping == nil || w.size() == 0 {
		return nil
	}
	return w.memory.device.check(w.resource().Flush(w.start, w.end), "flushing host memory")
}

// toHost lets the host see what the device has written to a window.
func (w window) toHost() error {
	if w.memory.block.mapping == nil || w.size() == 0 {
		return nil
	}
	return w.memory.device.check(w.resource().Invalidate(w.start, w.end), "reading host memory")
}

// handOver calls toDevice or toHost for all that the commands use.
func (c *commandList) handOver(to func(window) error) error {
	for _, w := range c.used {
		if err := to(w); err != nil {
			return err
		}
	}
	return nil
}
