package reference

import (
	"strings"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/interp"
	"github.com/weft/weft/internal/test/require"
)

// planted is a kernel under construction, with two groups of 64 threads.
type planted struct {
	*ir.Builder
	data, alias, shared ir.Access // 128 words, of which the last is undefined; the same again; 64 words
	thread              *ir.Value
}

func (p planted) read(at ir.Access, index *ir.Value) {
	p.Store(ir.Access{Memory: p.Local(ir.Private, 4), Elem: at.Elem}, p.Int(ir.I32, 0), p.Load(at, 1, index, nil), nil)
}

func runPlanted(t *testing.T, model ir.Model, build func(planted)) error {
	t.Helper()
	b := ir.NewBuilder("planted", model, GPU())
	b.Kernel.GroupSize[0] = 64
	words := func(m *ir.Memory) ir.Access { return ir.Access{Memory: m, Elem: ir.I32.Elem} }
	p := planted{Builder: b, data: words(b.Buffer(false)), alias: words(b.Buffer(false)), shared: words(b.Local(ir.Shared, 256))}
	p.data.Memory.Name = "data"
	if p.thread, _ = b.Chunk(ir.I32.Elem); model == ir.Threads {
		p.thread = b.Position(ir.ThreadID, 0)
	}
	build(p)
	device := New(GPU())
	m, err := device.Allocate(512, backend.OnDevice)
	require.NoError(t, err)
	require.NoError(t, device.Write(backend.Whole(m), make([]byte, 508)))
	kernels, err := device.Load([]*ir.Kernel{b.Finish()})
	require.NoError(t, err)
	r, err := device.Record([]backend.Command{backend.Dispatch{
		Kernel: kernels[0], Buffers: []backend.Span{backend.Whole(m), backend.Whole(m)}, Groups: [3]int{2, 1, 1},
	}})
	if err != nil {
		return err
	}
	return r.Run(t.Context())
}

func wantFault(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("the error is %v\nwant one with %s", err, want)
	}
}

func TestFaults(t *testing.T) {
	for want, build := range map[string]func(planted){
		`kernel "planted", thread [43 0 0] of group [0 0 0]: out of range: read of 4 bytes at byte 516 of "data", which has 512`: func(p planted) {
			p.read(p.data, p.OpInt(ir.Mul, p.thread, 3))
		},
		"out of range: write of 4 bytes at byte -4 of shared0": func(p planted) { p.Store(p.shared, p.OpInt(ir.Sub, p.thread, 1), p.thread, nil) },
		`thread [1 0 0] of group [0 0 0]: misaligned: element 1 of "data"`: func(p planted) {
			p.data.Align = 2
			p.read(p.data, p.thread)
		},
		`read at byte 508 of "data": uninitialised`: func(p planted) { p.read(p.data, p.OpInt(ir.Add, p.thread, 64)) },
		"group [1 0 0]: read at byte 0 of shared0: uninitialised": func(p planted) {
			p.Store(p.shared, p.thread, p.thread, p.OpInt(ir.Eq, p.Position(ir.GroupID, 0), 0))
			p.read(p.shared, p.thread)
		},
		"read at byte 4 of shared0: race: thread [1 0 0] writes it, with no barrier between": func(p planted) {
			p.Store(p.shared, p.thread, p.thread, nil)
			p.read(p.shared, p.OpInt(ir.Xor, p.thread, 1))
		},
		`write at byte 0 of "data": race: another thread reads it`: func(p planted) {
			p.read(p.alias, p.Int(ir.I32, 0))
			p.Store(p.data, p.thread, p.Int(ir.I32, 1), nil)
		},
		"race: thread [0 0 0] of another group writes it": func(p planted) { p.Store(p.data, p.thread, p.Position(ir.GroupID, 0), nil) },
		"atomically changes it": func(p planted) {
			p.Atomic(ir.Add, p.data, p.Int(ir.I32, 0), p.thread)
			p.Store(p.data, p.thread, p.thread, nil)
		},
		"buffer 1 is read-only, and shares bytes with buffer 0": func(p planted) { p.alias.Memory.ReadOnly = true },
		"divergent barrier: thread [40 0 0] does not reach it":  func(p planted) { p.If(p.OpInt(ir.Lt, p.thread, 40), p.Barrier) },
		"thread [32 0 0] of group [0 0 0]: divergent shuffle.xor": func(p planted) {
			p.If(p.OpInt(ir.Lt, p.thread, 40), func() { p.ShuffleXor(p.thread, 1) })
		},
	} {
		wantFault(t, runPlanted(t, ir.Threads, build), want)
	}
	wantFault(t, runPlanted(t, ir.Range, func(p planted) { p.Store(p.data, p.Int(ir.I32, 0), p.thread, nil) }), "race: another chunk writes it")
}

func TestThreadsMaySetOneFlag(t *testing.T) {
	if err := runPlanted(t, ir.Threads, func(p planted) { p.Store(p.data, p.Int(ir.I32, 127), p.Int(ir.I32, 1), nil) }); err != nil {
		t.Error(err)
	}
}

// relay is a gated instruction for tests: it waits until turn relays have been done, and is then one more.
type relay struct{ turn int }

func (relay) Verify(*ir.Instr, ir.Capabilities) error { return nil }

func init() {
	extensions["test.relay"] = func(c *interp.Compiler, in *ir.Instr) interp.Step {
		c.SplitGroup(32)
		return func(b *interp.Batch) {
			done := interp.State[relay](b)
			b.Wait("its turn", func() bool { return done.turn == in.Attr.(relay).turn })
			done.turn++
			b.Synchronise()
		}
	}
}

func TestSpecialisedSubgroupsTakeTurns(t *testing.T) {
	handOver := func(consumerTurn int, last func(planted)) error {
		return runPlanted(t, ir.Threads, func(p planted) {
			p.If(p.OpInt(ir.Lt, p.thread, 32), func() {
				p.Append(&ir.Instr{Op: "test.relay", Attr: relay{consumerTurn}})
				p.read(p.shared, p.OpInt(ir.Add, p.thread, 32))
			})
			p.If(p.Op(ir.Lt, p.Int(ir.I32, 31), p.thread), func() {
				p.Store(p.shared, p.thread, p.thread, nil)
				p.Append(&ir.Instr{Op: "test.relay", Attr: relay{0}})
			})
			last(p)
		})
	}
	if err := handOver(1, planted.Barrier); err != nil {
		t.Error(err)
	}
	wantFault(t, handOver(2, func(planted) {}), "deadlock: it waits for its turn")
	wantFault(t, handOver(1, func(p planted) { p.If(p.OpInt(ir.Lt, p.thread, 32), p.Barrier) }), "divergent barrier")
}
