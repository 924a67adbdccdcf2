package ir

import (
	"strings"
	"testing"
)

func TestBuilderFoldsSharesHoistsAndPrunes(t *testing.T) {
	b := NewBuilder("sum", Threads, Capabilities{})
	in, out := b.Buffer(true), b.Buffer(false)
	thread := b.Position(ThreadID, 0)
	b.Op(Neg, thread)
	zero, four := b.Int(I32, 0), b.Add(b.Int(I32, 1), b.Int(I32, 3))
	sum := b.For(zero, four, b.Int(I32, 1), []*Value{b.Float(F32, 0.5)}, func(i *Value, carried []*Value) []*Value {
		load := func() *Value {
			return b.Load(Access{Memory: in, Elem: f32, Offset: 2}, 1, b.Add(b.Mul(four, b.Add(thread, zero)), i), nil)
		}
		return []*Value{b.Op(FMA, load(), load(), carried[0])}
	})
	b.Store(Access{Memory: out, Elem: f32}, thread, sum[0], b.Op(Lt, zero, four))
	want := `kernel threads [1 1 1]
global0 readonly
global1
%1 int32 = thread.id
%2 int32 = const 0
%3 int32 = const 1
%4 int32 = const 4
%5 float32 = const 0.5
%6 int32 = mul %1, %4
%7 float32 = for %2, %4, %3, %5 (%8 int32, %9 float32) {
  %10 int32 = add %6, %8
  %11 float32 = load global0:float32 offset=2 %10
  %12 float32 = fma %11, %11, %9
  yield %12
}
store global1:float32 %1, %7
`
	if got := b.Finish().String(); got != want {
		t.Errorf("the kernel is\n%s\nwant\n%s", got, want)
	}
	if err := Verify(b.Kernel, b.Caps); err != nil {
		t.Error(err)
	}
}

func TestPinKeepsInstructionsInTheirBlock(t *testing.T) {
	b := NewBuilder("", Threads, Capabilities{})
	thread := b.Position(ThreadID, 0)
	b.If(b.OpInt(Eq, thread, 0), func() {
		b.Pin()
		if v := b.Mul(thread, thread); b.Current().Instrs[0] != v.Def {
			t.Error("the product left the pinned block")
		}
	})
}

func TestTextTellsKernelsApart(t *testing.T) {
	build := func(change func(k *Kernel, store *Instr)) string {
		b := NewBuilder("", Threads, Capabilities{})
		b.Buffer(false)
		b.Store(Access{Memory: b.Local(Shared, 64), Elem: f32}, b.Position(ThreadID, 0), b.Bits(F32, nan32), nil)
		change(b.Kernel, b.Current().Instrs[2])
		return b.Finish().String()
	}
	plain := build(func(*Kernel, *Instr) {})
	if named := build(func(k *Kernel, _ *Instr) { k.Name, k.Buffers[0].Name = "a", "b" }); named != plain {
		t.Errorf("names change the text to\n%s", named)
	}
	for what, change := range map[string]func(*Kernel, *Instr){
		"group size":  func(k *Kernel, _ *Instr) { k.GroupSize[2] = 2 },
		"attribute":   func(k *Kernel, _ *Instr) { k.Attr = 1 },
		"read-only":   func(k *Kernel, _ *Instr) { k.Buffers[0].ReadOnly = true },
		"local size":  func(k *Kernel, _ *Instr) { k.Locals[0].Bytes++ },
		"alignment":   func(_ *Kernel, in *Instr) { in.Access.Align = 4 },
		"axis":        func(_ *Kernel, in *Instr) { in.Args[0].Def.Imm = 1 },
		"NaN payload": func(_ *Kernel, in *Instr) { in.Args[1].Def.Imm++ },
	} {
		if build(change) == plain {
			t.Errorf("the text leaves out the %s", what)
		}
	}
}

func TestVerifyRefuses(t *testing.T) {
	for want, build := range map[string]func(b *Builder, x *Value){
		"add: it cannot take [int32 float32]": func(b *Builder, x *Value) { b.Add(x, b.Float(F32, 1)) },
		"sqrt: it cannot take [int32]":        func(b *Builder, x *Value) { b.Op(Sqrt, x) },
		"no float64 arithmetic":               func(b *Builder, x *Value) { b.Convert(x, f64) },
		"no estimates":                        func(b *Builder, x *Value) { b.Op(RecipEstimate, b.Convert(x, f32)) },
		"only a Range kernel":                 func(b *Builder, _ *Value) { b.Chunk(i32) },
		"outside a subgroup":                  func(b *Builder, x *Value) { b.ShuffleXor(x, 8) },
		"101 bytes of shared memory":          func(b *Builder, _ *Value) { b.Local(Shared, 101) },
		"no such instruction":                 func(b *Builder, _ *Value) { b.Append(&Instr{Op: "frobnicate"}) },
		"global0 is read-only":                func(b *Builder, x *Value) { b.Store(Access{Memory: b.Buffer(true), Elem: i32}, x, x, nil) },
		"belongs to another kernel":           func(b *Builder, x *Value) { b.Load(Access{Memory: &Memory{}, Elem: i32}, 1, x, nil) },
		"on float32 of global0":               func(b *Builder, x *Value) { b.Store(Access{Memory: b.Buffer(false), Elem: f32}, x, x, nil) },
		"for: it cannot take":                 func(b *Builder, x *Value) { b.Each(x, x, 0, func(*Value) {}) },
		"with a block from [] to []": func(b *Builder, x *Value) {
			b.IfElse(b.OpInt(Lt, x, 1), func() []*Value { return []*Value{x} }, func() []*Value { return nil })
		},
		"operand 0 is not visible": func(b *Builder, x *Value) {
			var escaped *Value
			b.Each(x, x, 1, func(i *Value) { escaped = i })
			b.ShuffleXor(escaped, 1)
		},
	} {
		b := NewBuilder("k", Threads, Capabilities{NoFloat64: true, SubgroupSize: 8, MaxSharedBytes: 100})
		build(b, b.Position(ThreadID, 0))
		if err := Verify(b.Kernel, b.Caps); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want one with %q", err, want)
		}
	}
}
