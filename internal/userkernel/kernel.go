// Package userkernel prepares a user's SPIR-V or DXBC for a device: it reads,
// optimises and, for the CPU, vectorises it, and says how a dispatch reaches it.
package userkernel

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/userkernel/simplify"
	"github.com/weft/weft/internal/userkernel/spirvreader"
	"github.com/weft/weft/internal/userkernel/texture"
	"github.com/weft/weft/internal/userkernel/vectorise"
)

// Source is a module and the choices that make one kernel of it.
type Source struct {
	Code      []byte
	Entry     string
	Constants map[string]any
	Formats   map[string]string // of typed buffers and textures, by key
	Lengths   map[string]int    // of the arrays of resources that declare none
	Layout    []Binding         // nil to take the module's

	bound texture.Bound
}

// Target is what a kernel is made for.
type Target struct {
	Variant
	Caps    ir.Capabilities
	Remarks bool // the device reports accesses that are out of range
	// HasFloatControl is as in spirvreader.Options.
	HasFloatControl func(mode uint32, bits int) bool
}

// Compiled is a kernel that a device can load.
type Compiled struct {
	IR        *ir.Kernel
	GroupSize [3]int
	WaveSize  int
	Bindings  []Binding

	source Source
	tables []spirvreader.Table
	target Target
	cost   int
}

const (
	// cpuWaveSize is the lanes of a wave on a processor, whatever its registers hold, unless the shader chooses.
	cpuWaveSize = 8
	// maxWaveSize is the bits of one of kernel IR's ballots.
	maxWaveSize = 32
)

// Reflect reads a module and stops there. The result has no IR.
func (s Source) Reflect() (*Compiled, error) {
	c, _, err := s.read(Target{})
	return c, err
}

func (s Source) read(target Target) (*Compiled, *spirvreader.Shader, error) {
	lanes, maxLanes := cpuWaveSize, maxWaveSize
	if target.Caps.Model == ir.Threads {
		lanes = min(cmp.Or(target.Caps.SubgroupSize, maxWaveSize), maxWaveSize)
		maxLanes = lanes
	}
	shader, err := s.translate(spirvreader.Options{
		Entry: s.Entry, Constants: s.Constants, Formats: s.formats, Lengths: s.Lengths, Bound: s.bound,
		Caps: target.Caps, Lanes: lanes, MaxLanes: maxLanes, HasFloatControl: target.HasFloatControl,
		Indirect: target.Indirect, Remarks: target.Remarks,
	})
	if err != nil {
		return nil, nil, err
	}
	c := &Compiled{source: s, tables: shader.Tables, target: target, GroupSize: shader.Kernel.GroupSize, WaveSize: shader.WaveSize}
	if c.Bindings, err = s.bindings(shader.Resources); err != nil {
		return nil, nil, err
	}
	return c, shader, nil
}

// Compile makes the kernel for a target.
func (s Source) Compile(target Target) (*Compiled, error) {
	if s.isDXIL() {
		return nil, errDXIL
	}
	target.Caps = target.Caps.Widened()
	c, shader, err := s.read(target)
	if err != nil {
		return nil, err
	}
	for _, b := range c.Bindings {
		if target.Aliased && b.Slot != 0 {
			shader.Kernel.Buffers[b.Slot].ReadOnly = false
		}
	}
	caps := target.Caps
	c.IR = simplify.Kernel(shader.Kernel, caps)
	c.cost = cost(c.IR.Body) * c.IR.GroupThreads() / cpuWaveSize
	switch {
	case caps.Model == ir.Range:
		counts := ir.Access{Memory: c.IR.Buffers[spirvreader.ParameterSlot], Elem: ir.I32.Elem}
		c.IR = vectorise.Kernel(c.IR, caps, c.lanes(shader), counts)
	case shader.UsesWaves:
		c.IR = simplify.ThreadMembers(c.IR, caps, shader.Lanes)
		if caps.WideSubgroupSize > 0 {
			c.IR.Attr = ir.WideSubgroups{}
		}
	default:
		caps.MaxGroupThreads = max(caps.MaxGroupThreads, caps.MaxThreadsWithoutSubgroups)
	}
	if err := ir.Verify(c.IR, caps); err != nil {
		return nil, fmt.Errorf("%w: kernel %q: %w", backend.ErrUnsupported, c.IR.Name, err)
	}
	return c, nil
}

// lanes returns how many threads a processor runs at once: two registers' worth
// where rows of the group allow it, so that one hides the other's latency.
func (c *Compiled) lanes(shader *spirvreader.Shader) int {
	if shader.UsesWaves {
		return shader.Lanes
	}
	lanes := cpuWaveSize
	for lanes < 2*c.target.Caps.VectorLanes && c.GroupSize[0]%(2*lanes) == 0 {
		lanes *= 2
	}
	return lanes
}

// cost guesses the cycles of a block. It errs high for loops, whose turns may differ from group to group.
func cost(b *ir.Block) (cycles int) {
	for _, in := range b.Instrs {
		cycles++
		for _, inner := range in.Blocks {
			if in.Op == ir.While {
				cycles += 64 * cost(inner)
			} else {
				cycles += cost(inner)
			}
		}
	}
	return min(cycles, 1<<20)
}

// Launch returns the groups to launch for a dispatch of the given ones, and the cost of each.
func (c *Compiled) Launch(groups [3]int) (launched [3]int, itemCost int) {
	switch caps := c.target.Caps; {
	case c.target.Indirect:
		// Enough to fill the device; each takes its share of what the buffer asks for.
		resident := min(2048/(c.GroupSize[0]*c.GroupSize[1]*c.GroupSize[2]), 32)
		return [3]int{cmp.Or(caps.Multiprocessors*resident, 256), 1, 1}, 1 << 20
	case caps.Model == ir.Range:
		return [3]int{groups[0] * groups[1] * groups[2], 1, 1}, c.cost
	}
	return groups, 0 // A GPU finds out by timing, for loops may turn any number of times.
}

// Parameters checks a dispatch and returns the contents of the kernel's first
// buffer for it. sizes has the bytes that are bound to each binding.
func (c *Compiled) Parameters(groups [3]int, sizes []int) ([]byte, error) {
	limits := [3]int{math.MaxInt32, math.MaxUint16, math.MaxUint16}
	for axis, count := range groups {
		if count < 0 || count > limits[axis] {
			return nil, fmt.Errorf("the counts of groups are %v; they must be from 0 to %v", groups, limits)
		}
	}
	if c.target.Indirect {
		groups, _ = c.Launch(groups)
	}
	words := make([]uint32, spirvreader.FirstSizeWord+len(c.IR.Buffers))
	for axis, count := range groups {
		words[axis] = uint32(count)
	}
	for i, b := range c.Bindings {
		if sizes[i] > spirvreader.MaxBufferBytes {
			return nil, fmt.Errorf("%v has %d bytes; the most is %d: %w", b, sizes[i], spirvreader.MaxBufferBytes, backend.ErrUnsupported)
		}
		if sizes[i] < b.MinBytes {
			return nil, fmt.Errorf("%v is too short: it has %d bytes, and the shader declares %d", b, sizes[i], b.MinBytes)
		}
		words[spirvreader.FirstSizeWord+b.Slot] = uint32(sizes[i])
	}
	parameters, err := binary.Append(nil, binary.LittleEndian, words)
	for _, table := range c.tables {
		parameters = withWords(parameters, table.Word, table.Data)
	}
	return parameters, err
}

// withWords copies data into parameters from a word on, and grows them if need be.
func withWords(parameters []byte, word int, data []byte) []byte {
	parameters = append(parameters, make([]byte, max(4*word+len(data)-len(parameters), 0))...)
	copy(parameters[4*word:], data)
	return parameters
}

// Buffers puts what is bound to each binding in the order of the kernel's buffers. counts is used only if it is indirect.
func Buffers[T any](c *Compiled, parameters, counts T, bound []T) []T {
	buffers := make([]T, len(c.IR.Buffers))
	for i, b := range c.Bindings {
		buffers[b.Slot] = bound[i]
	}
	if buffers[spirvreader.ParameterSlot] = parameters; c.target.Indirect {
		buffers[spirvreader.CountsSlot] = counts
	}
	return buffers
}
