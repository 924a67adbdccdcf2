package dxbc

import (
	"errors"
	"strings"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
	"github.com/weft/weft/internal/test/require"
)

// What the code computes is tested by the d3d12 back end, and without Direct3D by package userkernel.

func kernel(body func(b *ir.Builder, words ir.Access, thread *ir.Value)) *ir.Kernel {
	b := ir.NewBuilder("test", ir.Threads, ir.Capabilities{})
	body(b, ir.Access{Memory: b.Buffer(false), Elem: ir.I32.Elem}, b.Position(ir.ThreadID, 0))
	return b.Finish()
}

func TestWhatTheShaderModelLacksIsNamed(t *testing.T) {
	for want, k := range map[string]*ir.Kernel{
		"atomics on 64-bit integers": kernel(func(b *ir.Builder, words ir.Access, thread *ir.Value) {
			b.Atomic(ir.Add, ir.Access{Memory: words.Memory, Elem: ir.I64.Elem}, thread, b.Int(ir.I64, 1))
		}),
		"float64": kernel(func(b *ir.Builder, words ir.Access, thread *ir.Value) {
			b.Store(ir.Access{Memory: words.Memory, Elem: ir.F64.Elem}, thread, b.Convert(thread, ir.F64.Elem), nil)
		}),
		"words of a thread's own": kernel(func(b *ir.Builder, _ ir.Access, _ *ir.Value) { b.Local(ir.Private, 4*5000) }),
		"bytes of shared memory":  kernel(func(b *ir.Builder, _ ir.Access, _ *ir.Value) { b.Local(ir.Shared, 33<<10) }),
		"nested more than 64": kernel(func(b *ir.Builder, words ir.Access, thread *ir.Value) {
			var nest func(depth int)
			nest = func(depth int) {
				if depth <= bytecode.MaxNesting {
					b.If(b.OpInt(ir.Ne, thread, depth), func() { nest(depth + 1) })
				}
			}
			nest(0)
		}),
	} {
		if _, err := Compile(k, Target{}); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRegistersAreReused(t *testing.T) {
	k := kernel(func(b *ir.Builder, words ir.Access, thread *ir.Value) {
		x := thread
		for range 2 * bytecode.MaxTemps {
			x = b.Op(ir.Xor, b.Mul(x, x), thread)
		}
		b.Store(words, thread, x, nil)
	})
	if text := require.Must(Compile(k, Target{})).Program.String(); !strings.Contains(text, "dcl_temps 3\n") {
		t.Errorf("the program starts:\n%s", text[:300])
	}
}

// Windows refuses a shader that uses an optional feature and does not say so in both places. vkd3d does not look.
func TestFeaturesAreDeclared(t *testing.T) {
	k := kernel(func(b *ir.Builder, _ ir.Access, thread *ir.Value) {
		for range UsualUAVs {
			b.Store(ir.Access{Memory: b.Buffer(false), Elem: ir.F64.Elem}, thread, b.Convert(thread, ir.F64.Elem), nil)
		}
		b.Fence()
	})
	c := require.Must(bytecode.Open(require.Must(Compile(k, Target{Float64: true})).Bytes()))
	if got, want := string(c.Find(bytecode.FeaturesPart)), "\x29\x00\x00\x00\x00\x00\x00\x00"; got != want {
		t.Errorf("the features are %x, want %x", got, want)
	}
	p := require.Must(c.Program())
	if flags := p.Instructions[0]; flags.Opcode != bytecode.DclGlobalFlags || flags.Controls != 1<<11|1<<12|1<<17 {
		t.Errorf("the first declaration is %v, with the flags %#x", flags, flags.Controls)
	}
	if !strings.Contains(p.String(), "dcl_uav_raw_glc u8\n") {
		t.Errorf("a fence needs coherent UAVs:\n%v", p)
	}
}
