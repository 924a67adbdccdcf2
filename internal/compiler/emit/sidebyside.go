package emit

import (
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// This file is horizontal fusion of finished kernels: one launch does the work of several that do not depend on
// each other. Each has a range of the groups, and a search on the group's number picks the body that it runs.

// CanShareLaunch reports whether [SideBySide] takes a launch.
func CanShareLaunch(l *Launch) bool {
	isOneRow := l.Groups[1].Is(1) && l.Groups[2].Is(1) && l.Kernel.GroupThreads() == l.Kernel.GroupSize[0]
	asksMore := ir.LaunchOf(l.Kernel).Resident > 0 || len(ir.LaunchOf(l.Kernel).Streamed) > 0
	return isOneRow && l.StatusAt < 0 && !asksMore && !contains(l.Kernel, func(in *ir.Instr) bool {
		_, isGated := in.Attr.(ir.Gated)
		return isGated || in.Op == ir.GroupCount
	})
}

// NeedsItsGroups reports whether a kernel's threads work together, so that its groups must keep their size.
func NeedsItsGroups(k *ir.Kernel) bool {
	hasShared := slices.ContainsFunc(k.Locals, func(m *ir.Memory) bool { return m.Space == ir.Shared })
	return hasShared || contains(k, func(in *ir.Instr) bool {
		return in.Op.HasEffect() && !slices.Contains([]ir.Op{ir.Store, ir.Prefetch, ir.If, ir.For, ir.While}, in.Op)
	})
}

func contains(k *ir.Kernel, isWanted func(*ir.Instr) bool) (found bool) {
	k.Body.Walk(func(in *ir.Instr) { found = found || isWanted(in) })
	return found
}

// sharedSizes returns the bytes of each shared memory of a shared launch. A group runs only one of the parts,
// so their first shared memories can be one, their second ones another, and so on.
func sharedSizes(launches []*Launch) (sizes []int) {
	for _, l := range launches {
		taken := 0
		for _, m := range l.Kernel.Locals {
			if m.Space != ir.Shared {
				continue
			}
			if taken == len(sizes) {
				sizes = append(sizes, 0)
			}
			sizes[taken] = max(sizes[taken], m.Bytes)
			taken++
		}
	}
	return sizes
}

// SharedBytes returns the shared memory that [SideBySide] would need.
func SharedBytes(launches []*Launch) (bytes int) {
	for _, size := range sharedSizes(launches) {
		bytes += size
	}
	return bytes
}

// SideBySide returns one launch, with groups of so many threads, that does all of some independent launches.
// Their threads must be few enough to count in an int32.
func SideBySide(launches []*Launch, threads int, caps ir.Capabilities, guards *sym.Guards) *Launch {
	k := newKernel(launches[0].Kernel.Name, caps, guards)
	k.IndexType = ir.I32
	k.Kernel.GroupSize[0] = threads
	k.OnlyOutOfLoops = true // Each group should compute the position of only its own part.
	s := &sharedLaunch{Kernel: k, parts: launches, starts: sym.Consts(0)}
	for i, l := range launches {
		groups := l.Groups[0].MulInt(l.Kernel.GroupThreads()).CeilDivInt(threads)
		s.starts = append(s.starts, s.starts[i].Add(groups))
		for at, buffer := range l.Buffers {
			if !l.Kernel.Buffers[at].ReadOnly {
				k.Writes(buffer)
			}
		}
	}
	for _, size := range sharedSizes(launches) {
		s.shared = append(s.shared, k.Local(ir.Shared, size))
	}
	s.search(0, len(launches))
	return k.Launch(s.starts[len(launches)])
}

// sharedLaunch builds the kernel of SideBySide.
type sharedLaunch struct {
	*Kernel
	parts  []*Launch
	starts []sym.Expr // each part's first group, and then the count of all
	shared []*ir.Memory
}

// search runs the part, among those from first up to end, that the group belongs to.
func (s *sharedLaunch) search(first, end int) {
	if end-first == 1 {
		s.runPart(first)
		return
	}
	middle := (first + end) / 2
	isBefore := s.Op(ir.Lt, s.Position(ir.GroupID, 0), s.Index(s.starts[middle]))
	s.Branch(isBefore, func() { s.search(first, middle) }, func() { s.search(middle, end) })
}

func (s *sharedLaunch) runPart(number int) {
	l := s.parts[number]
	c := &copier{Kernel: s.Kernel, from: l, values: make([]*ir.Value, l.Kernel.NumValues), locals: s.localsFor(l.Kernel)}
	c.group = s.Sub(s.Position(ir.GroupID, 0), s.Index(s.starts[number]))
	c.thread = s.Position(ir.ThreadID, 0)
	var isInside *ir.Value
	if own, threads := l.Kernel.GroupThreads(), s.Builder.Kernel.GroupThreads(); own != threads {
		position := s.Convert(s.Add(s.OpInt(ir.Mul, c.group, threads), c.thread), tensor.Uint32)
		c.group = s.Convert(s.OpInt(ir.Div, position, own), tensor.Int32)
		c.thread = s.Convert(s.OpInt(ir.Rem, position, own), tensor.Int32)
		isInside = s.Op(ir.Lt, c.group, s.Index(l.Groups[0]))
	}
	s.If(isInside, func() { c.block(l.Kernel.Body, nil) })
}

// localsFor returns the memories that stand for a part's local ones.
func (s *sharedLaunch) localsFor(part *ir.Kernel) (locals []*ir.Memory) {
	shared := s.shared
	for _, m := range part.Locals {
		if m.Space == ir.Shared {
			locals = append(locals, shared[0])
			shared = shared[1:]
		} else {
			locals = append(locals, s.Local(m.Space, m.Bytes))
		}
	}
	return locals
}

// copier writes the body of one launch into another's kernel.
type copier struct {
	*Kernel
	from          *Launch
	group, thread *ir.Value   // as the body should see them
	values        []*ir.Value // by the ID of the original
	locals        []*ir.Memory
}

func (c *copier) copies(originals []*ir.Value) []*ir.Value {
	values := make([]*ir.Value, len(originals))
	for i, v := range originals {
		values[i] = c.values[v.ID]
	}
	return values
}

func (c *copier) note(originals, copies []*ir.Value) {
	for i, v := range originals {
		c.values[v.ID] = copies[i]
	}
}

func typesOf(values []*ir.Value) []ir.Type {
	types := make([]ir.Type, len(values))
	for i, v := range values {
		types[i] = v.Type
	}
	return types
}

func (c *copier) block(b *ir.Block, params []*ir.Value) (yield []*ir.Value) {
	c.note(b.Params, params)
	for _, in := range b.Instrs {
		c.note(in.Results, c.instruction(in))
	}
	return c.copies(b.Yield)
}

func (c *copier) instruction(in *ir.Instr) []*ir.Value {
	switch {
	case in.Op == ir.GroupID && in.Imm == 0:
		return []*ir.Value{c.group}
	case in.Op == ir.ThreadID && in.Imm == 0:
		return []*ir.Value{c.thread}
	case in.Op == ir.Const:
		return []*ir.Value{c.Bits(in.Results[0].Type, in.Imm)}
	}
	copied := &ir.Instr{Op: in.Op, Args: c.copies(in.Args), Imm: in.Imm, Access: c.access(in.Access), Attr: in.Attr}
	for _, inner := range in.Blocks {
		body := func(params []*ir.Value) []*ir.Value { return c.block(inner, params) }
		copied.Blocks = append(copied.Blocks, c.Nested(typesOf(inner.Params), body))
	}
	return c.Append(copied, typesOf(in.Results)...)
}

func (c *copier) access(at ir.Access) ir.Access {
	switch m := at.Memory; {
	case m == nil:
	case m.Space != ir.Global:
		at.Memory = c.locals[m.Index]
	case m.Index == c.from.ParamsAt:
		number := at.Elem.Bytes(at.Offset) / tensor.Int64.Bytes(1)
		return c.paramAccess(c.from.Params[number], at.Elem)
	default:
		at.Memory = c.Memory(c.from.Buffers[m.Index])
	}
	return at
}
