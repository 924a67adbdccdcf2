package onnx

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/internal/onnx/importer"
	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/runtime/lifetime"
	"github.com/weft/weft/tensor"
)

// Cache runs a decoder step after step, and keeps its keys and values on the
// device, where they grow in place. It holds one batch of sequences; a model may have many.
type Cache struct {
	model    *Model
	object   *lifetime.Object
	links    map[string]string
	ports    []cachedPort
	capacity int

	mu      sync.Mutex
	length  int
	growth  int                       // in the last step
	buffers map[string]*tensor.Tensor // by input; made at the first step, which tells the batch size
}

// cachedPort is an input that the cache supplies.
type cachedPort struct {
	format.Port
	axis int // along which it grows
}

// NewCache returns an empty cache for up to capacity positions. links maps each
// cached input, such as "past_key_values.0.key", to the output that is its next
// value, such as "present.0.key". An input grows along the symbolic axis that has
// another name in its output. Its other symbolic sizes follow from the graph.
func (m *Model) NewCache(links map[string]string, capacity int) (*Cache, error) {
	c := &Cache{model: m, links: maps.Clone(links), capacity: capacity, buffers: map[string]*tensor.Tensor{}}
	var err error
	c.object, err = m.object.NewChild("cache", func() (func() error, error) { return c.buffersCloser(), c.findPorts() })
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Cache) findPorts() error {
	if len(c.links) == 0 || c.capacity <= 0 {
		return fault.Invalidf("a cache has %d links and capacity %d; both must be positive", len(c.links), c.capacity)
	}
	inputs, outputs := c.model.programs.file.Graph.Ports()
	options := c.model.programs.options
	options.Cached = c.links
	taken := map[string]bool{}
	for _, input := range slices.Sorted(maps.Keys(c.links)) {
		output := c.links[input]
		at := slices.IndexFunc(inputs, func(p format.Port) bool { return p.Name == input })
		switch {
		case at < 0:
			return fault.Invalidf("the model has no input %q; it has %s", input, format.Names(inputs))
		case !slices.ContainsFunc(outputs, func(p format.Port) bool { return p.Name == output }):
			return fault.Invalidf("the model has no output %q; it has %s", output, format.Names(outputs))
		case taken[output]:
			return fault.Invalidf("output %q is linked to two inputs", output)
		}
		axis := importer.GrowingAxis(c.model.programs.file.Graph, inputs[at], options)
		if axis < 0 {
			return fault.Invalidf("input %q is %v; a cached input needs a symbolic size to grow along", input, inputs[at])
		}
		c.ports = append(c.ports, cachedPort{inputs[at], axis})
		taken[output] = true
	}
	return nil
}

// buffersCloser returns what frees the buffers. It does not hold c, so that a forgotten cache is collected.
func (c *Cache) buffersCloser() func() error {
	buffers := c.buffers
	return func() (err error) {
		for _, x := range buffers {
			err = errors.Join(err, x.Close())
		}
		clear(buffers)
		return err
	}
}

// Len returns how many positions the cache holds.
func (c *Cache) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.length
}

// Truncate keeps at most the first length positions. With 0 it starts a new sequence, of any batch size.
func (c *Cache) Truncate(length int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.length, c.growth = min(max(length, 0), c.length), 0
}

// Run is [Model.Run] without the cached inputs and outputs. A step that fails,
// as one does that would exceed the capacity, leaves the cache as it was.
func (c *Cache) Run(ctx context.Context, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	return c.run(ctx, inputs, false)
}

// RunOnDevice is [Cache.Run] that leaves the outputs on the device, for the caller to close.
// Choosing a token there is quicker than bringing all the scores to the host.
func (c *Cache) RunOnDevice(ctx context.Context, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	return c.run(ctx, inputs, true)
}

func (c *Cache) run(
	ctx context.Context, inputs map[string]*tensor.Tensor, onDevice bool,
) (outputs map[string]*tensor.Tensor, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err = c.object.Do(func() error {
		outputs, err = c.step(ctx, inputs, onDevice)
		return err
	})
	return outputs, c.model.explain(err)
}

func (c *Cache) step(ctx context.Context, inputs map[string]*tensor.Tensor, onDevice bool) (map[string]*tensor.Tensor, error) {
	all := make(map[string]*tensor.Tensor, len(inputs)+len(c.ports)+1)
	maps.Copy(all, inputs)
	for _, port := range c.ports {
		if inputs[port.Name] != nil {
			return nil, fmt.Errorf("%w: %q comes from the cache; leave it out", ErrInput, port.Name)
		}
		all[port.Name] = devicetensor.New(port.Elem, c.shapeOf(port, c.length, inputs), nil)
	}
	random := c.model.random.forRun()
	var outputs map[string]*tensor.Tensor
	err := c.model.programs.attempt(ctx, importer.Options{Example: all, Cached: c.links}, func(v *variant) (err error) {
		outputs, err = c.stepWith(ctx, v, inputs, all, random, onDevice)
		return err
	})
	return outputs, err
}

// stepWith takes a step with one variant. example holds the caller's inputs, and the shapes of the cached ones.
func (c *Cache) stepWith(
	ctx context.Context, v *variant, inputs, example map[string]*tensor.Tensor, random *randomRun, onDevice bool,
) (_ map[string]*tensor.Tensor, err error) {
	m := c.model
	all := maps.Clone(example)
	length := v.CachedLength(all)
	if length > c.capacity {
		return nil, fmt.Errorf("%w: the step needs %d positions, and the cache has %d", ErrInput, length, c.capacity)
	}
	into := make([]*tensor.Tensor, len(m.outputs))
	for _, port := range c.ports {
		shape := c.shapeOf(port, c.capacity, inputs)
		v.CloseSizes(port.Name, shape)
		all[port.Name], err = c.buffer(port.Port, shape)
		if err != nil {
			return nil, err
		}
		into[slices.IndexFunc(m.outputs, func(p Port) bool { return p.Name == c.links[port.Name] })] = all[port.Name]
	}
	all[importer.LengthInput], err = tensor.Zeros(tensor.Uint8, 0, c.length)
	if err != nil {
		return nil, err
	}
	growth, stepsAhead := length-c.length, 0
	if growth == 1 && c.growth == 1 { // Decoding has begun, so prepare for every length up to the capacity.
		stepsAhead = c.capacity - length
	}
	all = random.supply(v.Result, all)
	outputs, err := v.run(ctx, c.object, all, weft.RunOptions{Into: into, OnDevice: onDevice}, stepsAhead)
	if err != nil {
		return nil, err
	}
	c.length, c.growth = length, growth
	named := byName(v.OutputNames, outputs)
	for _, output := range c.links {
		delete(named, output)
	}
	return named, nil
}

// shapeOf returns a cached input's shape at some length. Sizes that only the graph can tell are open.
func (c *Cache) shapeOf(port cachedPort, length int, inputs map[string]*tensor.Tensor) []int {
	batchName, batch := c.batchOf(inputs)
	shape := make([]int, len(port.Dims))
	for axis, dim := range port.Dims {
		fixed, isFixed := c.model.programs.options.Sizes[dim.Name]
		// Names decide where there are any: some exports join the batch and the heads in the first axis.
		isBatch := axis == 0
		if dim.Name != "" && batchName != "" {
			isBatch = dim.Name == batchName
		}
		switch {
		case axis == port.axis:
			shape[axis] = length
		case dim.Size >= 0:
			shape[axis] = dim.Size
		case isFixed:
			shape[axis] = fixed
		case isBatch:
			shape[axis] = batch
		default:
			shape[axis] = importer.OpenSize
		}
	}
	return shape
}

// batchOf returns the symbol and the size of a step's batch: the first axis of its first input that has several.
func (c *Cache) batchOf(inputs map[string]*tensor.Tensor) (name string, size int) {
	for _, port := range c.model.programs.file.Graph.Inputs {
		if x := inputs[port.Name]; x != nil && len(x.Shape()) > 1 {
			if len(port.Dims) > 0 {
				name = port.Dims[0].Name
			}
			return name, x.Shape()[0]
		}
	}
	return "", 1
}

func (c *Cache) buffer(port format.Port, shape []int) (*tensor.Tensor, error) {
	if old := c.buffers[port.Name]; old != nil {
		if slices.Equal(old.Shape(), shape) {
			return old, nil
		} else if c.length > 0 {
			return nil, fmt.Errorf("%w: the step needs %q as %v, but the cache holds %v; "+
				"the batch size may change only after Truncate(0)", ErrInput, port.Name, shape, old.Shape())
		}
		delete(c.buffers, port.Name)
		if err := old.Close(); err != nil {
			return nil, err
		}
	}
	x, err := c.object.Device().NewTensor(func(d *exec.Device) (*tensor.Tensor, error) {
		return d.NewTensor(importer.BufferType(port.Elem), shape)
	})
	if err == nil {
		c.buffers[port.Name] = x
	}
	return x, err
}

// Close frees the cache's memory.
func (c *Cache) Close() error { return c.object.Close() }
