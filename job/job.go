// Package job runs host functions, kernels, programs and copies in the order
// that their buffers call for.
//
// Each job says which buffers it creates, reads and writes. The job that creates
// a buffer runs before all that use it, wherever it was added; other uses of a
// buffer keep the order in which they were added. [Graph.Compile] places the
// barriers, lets transient buffers share memory, and records the device's work
// once, so that [Plan.Run] only replays it.
package job

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/userkernel"
)

// Graph is jobs and their buffers. It keeps its first error, which Compile returns.
type Graph struct {
	device  *weft.Device
	jobs    []*Job
	imports map[*weft.Buffer]*Buffer
	err     error
}

// New returns an empty graph.
func New(device *weft.Device) *Graph {
	g := &Graph{device: device, imports: map[*weft.Buffer]*Buffer{}}
	if device == nil {
		g.fail("the graph's device is nil")
	}
	return g
}

func (g *Graph) fail(format string, args ...any) {
	g.err = cmp.Or(g.err, fault.Invalidf(format, args...))
}

// Buffer is bytes that jobs pass to each other.
type Buffer struct {
	graph    *Graph
	name     string
	size     int
	element  reflect.Type // nil if it has none
	imported *weft.Buffer
}

// maxTransientBytes is far beyond any device, and keeps sums of sizes from overflowing.
const maxTransientBytes = min(1<<42, math.MaxInt)

// Transient returns a buffer that lives from the job that creates it to the last that uses it.
func (g *Graph) Transient(name string, size int) *Buffer {
	if size < 0 || size > maxTransientBytes {
		g.fail("the buffer %q has the size %d; it must be from 0 to %d", name, size, maxTransientBytes)
	}
	return &Buffer{graph: g, name: name, size: size}
}

// Import returns the caller's own buffer, whose contents last from run to run.
// It must stay open while the plan is used. It is an error if it overlaps another that is imported.
func (g *Graph) Import(name string, buffer *weft.Buffer) *Buffer {
	if buffer == nil {
		g.fail("the imported buffer %q is nil", name)
		return g.Transient(name, 0)
	}
	if g.imports[buffer] == nil {
		for _, other := range g.imports {
			if buffer.Overlaps(other.imported) {
				g.fail("the imported buffers %q and %q overlap, so their jobs cannot be put in order", other.name, name)
			}
		}
		g.imports[buffer] = &Buffer{graph: g, name: name, size: buffer.Size(), imported: buffer}
	}
	return g.imports[buffer]
}

type mode uint8

const (
	reads mode = iota
	writes
	creates
)

// Use is what a job does with a buffer.
type Use struct {
	buffer *Buffer
	mode   mode
}

// Read says that the job only reads b.
func (b *Buffer) Read() Use { return Use{b, reads} }

// Write says that the job changes b, and may read it.
func (b *Buffer) Write() Use { return Use{b, writes} }

// Create says that the job gives b its first contents. A transient buffer is undefined until then.
func (b *Buffer) Create() Use { return Use{b, creates} }

// Job is one piece of work.
type Job struct {
	name  string
	uses  []Use
	after []*Job
	// A job has one of these three. record is given the range of each use.
	host     func(ctx context.Context, data [][]byte) error
	record   func(list *weft.CommandList, ranges []weft.Range) error
	operator *weft.Operator
}

// After makes j wait for other jobs too, and returns j.
func (j *Job) After(others ...*Job) *Job {
	j.after = append(j.after, others...)
	return j
}

// String returns the job's name, quoted.
func (j *Job) String() string { return fmt.Sprintf("%q", j.name) }

func (g *Graph) add(j *Job) *Job {
	for i, u := range j.uses {
		if u.buffer == nil || u.buffer.graph != g {
			g.fail("job %v: use %d is of no buffer of this graph", j, i)
		}
	}
	g.jobs = append(g.jobs, j)
	return j
}

// Host adds a function that runs on the host, once the jobs before it have
// finished. data holds the bytes of each use, and what it leaves in those that it
// creates or writes is seen by later jobs. The bytes are valid only during the call.
func (g *Graph) Host(name string, run func(ctx context.Context, data [][]byte) error, uses ...Use) *Job {
	if run == nil {
		g.fail("job %q: its function is nil", name)
	}
	return g.add(&Job{name: name, uses: slices.Clone(uses), host: run})
}

// Copy adds a copy of all of from to the start of to, which the job creates or writes.
func (g *Graph) Copy(name string, to Use, from *Buffer) *Job {
	if to.mode == reads {
		g.fail("job %q: it must create or write its destination", name)
	}
	return g.add(&Job{name: name, uses: []Use{to, from.Read()}, record: func(list *weft.CommandList, ranges []weft.Range) error {
		return list.Copy(ranges[0], ranges[1])
	}})
}

// Kernel adds a dispatch. A value of args is a [Use], or else data from the host, as in [weft.Args], which is copied now.
// For a texture it is a [weft.Texture] with either as its Data.
func (g *Graph) Kernel(name string, k *weft.Kernel, groups [3]int, args weft.Args) *Job {
	return g.dispatch(name, k, args, nil, func(list *weft.CommandList, args weft.Args, _ []weft.Range) error {
		return list.DispatchKernel(k, groups, args)
	})
}

// KernelIndirect is Kernel with the counts of groups that an earlier job left in a buffer, as three uint32s.
func (g *Graph) KernelIndirect(name string, k *weft.Kernel, counts *Buffer, args weft.Args) *Job {
	return g.dispatch(name, k, args, []Use{counts.Read()}, func(list *weft.CommandList, args weft.Args, ranges []weft.Range) error {
		return list.DispatchIndirect(k, ranges[0], args)
	})
}

func (g *Graph) dispatch(name string, k *weft.Kernel, args weft.Args, uses []Use, record func(*weft.CommandList, weft.Args, []weft.Range) error) *Job {
	args, places := maps.Clone(args), map[string]int{}
	for _, key := range slices.Sorted(maps.Keys(args)) {
		switch value := userkernel.AsTexture(args[key]).Data.(type) {
		case *Buffer, *weft.Buffer, weft.Range:
			g.fail("job %q: %s must be the Read, Write or Create of one of the graph's buffers", name, key)
		case Use:
			places[key], uses = len(uses), append(uses, value)
			if t, ok := args[key].(*weft.Texture); ok {
				args[key] = *t // The caller may change it before the job is recorded.
			}
			g.checkUse(name, k, key, value)
		default:
			args[key] = copyOfHostData(k, key, args[key])
		}
	}
	return g.add(&Job{name: name, uses: uses, record: func(list *weft.CommandList, ranges []weft.Range) error {
		bound := maps.Clone(args)
		for key, i := range places {
			bound[key] = ranges[i]
			if _, isBare := args[key].(Use); !isBare {
				t := userkernel.AsTexture(args[key])
				t.Data = ranges[i]
				bound[key] = t
			}
		}
		return record(list, bound, ranges)
	}})
}

// copyOfHostData returns a value's bytes, or the value itself if it cannot be bound, for Compile to report.
func copyOfHostData(k *weft.Kernel, key string, value any) any {
	if k == nil || userkernel.Of(k) == nil {
		return value
	}
	b, err := userkernel.Resolve(userkernel.Of(k).Bindings, key)
	if err != nil {
		return value
	}
	t := userkernel.Texture{Data: value}
	if b.Kind.IsTexture() {
		if t, err = b.Texture(value); err != nil {
			return value
		}
	}
	data, _, err := b.Data(t.Data)
	if err != nil {
		return value
	}
	t.Data = bytes.Clone(data)
	if b.Kind.IsTexture() {
		return t
	}
	return t.Data
}

// checkUse holds what a job says of a buffer to what its kernel does with it.
func (g *Graph) checkUse(name string, k *weft.Kernel, key string, u Use) {
	if k == nil {
		return
	}
	switch b, err := k.Find(key); {
	case err != nil: // Compile reports it.
	case b.Written && u.mode == reads:
		g.fail("job %q: it says that it reads %s, which its kernel writes", name, key)
	case !b.Written && u.mode == creates:
		g.fail("job %q: it says that it creates %s, which its kernel never writes", name, key)
	}
}

// Program adds built-in operators: one from [weft.Device.NewOperator], or a whole
// expression from the Operator method of package graph. It takes a use for each
// of the operator's inputs, and then one for each output. No input may be Owned.
func (g *Graph) Program(name string, operator *weft.Operator, uses ...Use) *Job {
	if operator == nil {
		g.fail("job %q: its operator is nil", name)
	}
	return g.add(&Job{name: name, uses: slices.Clone(uses), operator: operator})
}
