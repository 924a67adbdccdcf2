package dxbcreader_test

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/reference"
	. "github.com/weft/weft/internal/target/dxbc/bytecode" //nolint:staticcheck // The programs read as assembly.
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/userkernel"
	"github.com/weft/weft/internal/userkernel/dxbcreader"
)

// These programs hold what Microsoft's compiler writes and vkd3d's does not. Their
// right values are worked out from section 22 of the Direct3D 11.3 Functional Specification.

type four = [4]uint32

func do(opcode Opcode, operands ...Operand) Instruction {
	return Instruction{Opcode: opcode, Operands: operands}
}

func with(controls uint32, in Instruction, words ...uint32) Instruction {
	in.Controls = controls
	in.Words = words
	return in
}

func from(r uint32) Operand          { return Register(Temp, r).WithSwizzle(Identity) }
func into(r uint32) Operand          { return Register(Temp, r).WithMask(15) }
func one(r uint32, c uint8) Operand  { return Register(Temp, r).Component(c) }
func only(r uint32, c uint8) Operand { return Register(Temp, r).WithMask(1 << c) }

func at(o Operand, offset uint32, relative Operand) Operand {
	o.Indices = append(slices.Clone(o.Indices), Index{Offset: offset, Relative: &relative})
	return o
}

func floats(x ...float32) (words four) {
	for i := range x {
		words[i] = math.Float32bits(x[i])
	}
	return words
}

func doubles(x, y float64) four {
	a, b := math.Float64bits(x), math.Float64bits(y)
	return four{uint32(a), uint32(a >> 32), uint32(b), uint32(b >> 32)}
}

// program loads r1 to r4 from u0, runs code, and stores r0 there.
func program(code, subroutines []Instruction) Program {
	u0 := Register(UAV, 0)
	all := []Instruction{do(DclUAVRaw, u0), with(0, do(DclTemps), 5), with(0, do(DclThreadGroup), 1, 1, 1)}
	for r := range uint32(4) {
		all = append(all, do(LdRaw, into(r+1), Literal(16*r), u0.WithSwizzle(Identity)))
	}
	end := []Instruction{do(StoreRaw, u0.WithMask(15), Literal(0), from(0)), do(Ret)}
	return Program{Instructions: slices.Concat(all, code, end, subroutines)}
}

// runProgram gives each binding some words, and returns what is left of them.
func runProgram(t *testing.T, source userkernel.Source, buffers ...[]uint32) [][]uint32 {
	device := reference.New(reference.CPU())
	l, err := source.Load(device, userkernel.Variant{}, false)
	require.NoError(t, err)
	upload := func(data []byte) backend.Span {
		m := require.Must(device.Allocate(len(data), backend.OnHost))
		copy(m.Bytes(), data)
		return backend.Whole(m)
	}
	var spans []backend.Span
	var sizes []int
	for _, words := range buffers {
		spans = append(spans, upload(require.Must(binary.Append(nil, binary.LittleEndian, words))))
		sizes = append(sizes, 4*len(words))
	}
	once := [3]int{1, 1, 1}
	parameters := upload(require.Must(l.Parameters(once, sizes)))
	r := require.Must(device.Record([]backend.Command{l.Dispatch(once, parameters, backend.Span{}, spans)}))
	require.NoError(t, r.Run(t.Context()))
	for i, span := range spans {
		require.Must(binary.Decode(span.Memory.Bytes(), binary.LittleEndian, buffers[i]))
	}
	return buffers
}

func TestInstructions(t *testing.T) {
	const ones = math.MaxUint32
	nan := float32(math.NaN())
	null := Register(Null)
	minusSize := from(1)
	minusSize.Modifier = Negate | Absolute
	minus := from(2)
	minus.Modifier = Negate
	table := func(rows int) Instruction {
		return with(3<<11, do(CustomData), slices.Concat(make([]uint32, 4*rows-4), []uint32{5, 6, 7, 8})...)
	}
	lookUp := func(c uint8) Instruction {
		return do(Mov, only(0, c), at(Register(ImmediateConstantBuffer), 1, one(1, c)).Component(c))
	}
	increment := func(c uint8) Instruction { return do(IAdd, only(0, c), one(0, c), Literal(1)) }

	for name, c := range map[string]struct {
		code, subroutines []Instruction
		inputs            [4]four
		want              four
	}{
		"bfi": {
			[]Instruction{do(BFI, into(0), from(1), from(2), from(3), from(4))},
			nil, [4]four{{4, 0, 8, 36}, {4, 3, 28, 32}, {0xab, 1, 0xcd, 0xe}, {ones, 9, 1, 0x55}}, four{0xffffffbf, 9, 0xd0000001, 0x5e},
		},
		"ubfe": {
			[]Instruction{do(UBFE, into(0), from(1), from(2), from(3))},
			nil, [4]four{{4, 0, 8, 31}, {4, 3, 28, 1}, {0xab, ones, 0xc0000000, ones}}, four{0xa, 0, 0xc, 0x7fffffff},
		},
		"ibfe": {
			[]Instruction{do(IBFE, into(0), from(1), from(2), from(3))},
			nil, [4]four{{4, 0, 8, 4}, {4, 3, 28, 0}, {0xab, ones, 0xc0000000, 0xf7}}, four{0xfffffffa, 0, 0xfffffffc, 7},
		},
		"bfrev": {
			[]Instruction{do(BFRev, into(0), from(1))},
			nil, [4]four{{1, 0x12345678}}, four{1 << 31, 0x1e6a2c48},
		},
		"firstbit_hi": {
			[]Instruction{do(FirstBitHi, into(0), from(1))},
			nil, [4]four{{0x10000000, 0, 1, ones}}, four{3, ones, 31, 0},
		},
		"firstbit_lo": {
			[]Instruction{do(FirstBitLo, into(0), from(1))},
			nil, [4]four{{0x10000000, 0, 1, 6}}, four{28, ones, 0, 1},
		},
		"firstbit_shi": {
			[]Instruction{do(FirstBitSHi, into(0), from(1))},
			nil, [4]four{{0xf0ffffff, 0, 1, ones}}, four{4, ones, 31, ones},
		},
		"msad": {
			[]Instruction{do(MSAD, into(0), from(1), from(2), from(3))},
			nil, [4]four{{0x01000a05}, {0xff770208}, {1000}}, four{1000 + 254 + 8 + 3},
		},
		"carry": {
			[]Instruction{do(UAddC, only(0, 0), only(0, 1), one(1, 0), one(1, 1)), do(USubB, only(0, 2), only(0, 3), one(1, 1), one(1, 0))},
			nil, [4]four{{ones, 3}}, four{2, 1, 4, 1},
		},
		"high words": {
			[]Instruction{do(IMul, only(0, 0), only(0, 1), one(1, 0), one(1, 1)), do(UMul, only(0, 2), null, one(1, 0), one(1, 1))},
			nil, [4]four{{ones, 3}}, four{ones, 0xfffffffd, 2},
		},
		"udiv by zero": {
			[]Instruction{do(UDiv, only(0, 0), only(0, 1), one(1, 0), one(1, 1))},
			nil, [4]four{{7, 0}}, four{ones, ones},
		},
		"swapc": {
			[]Instruction{do(SwapC, into(2), into(3), from(1), from(2), from(3)), do(IMad, into(0), from(2), Literal(10), from(3))},
			nil, [4]four{{0, 9, 0, 1}, {1, 2, 3, 4}, {5, 6, 7, 8}}, four{15, 62, 37, 84},
		},
		"integer modifier": {
			[]Instruction{do(IAdd, into(0), from(1), minus)},
			nil, [4]four{{5}, {7}}, four{0xfffffffe},
		},
		"float modifiers": {
			[]Instruction{do(Mad, into(0), minusSize, minus, from(3))},
			nil, [4]four{floats(-2, 2), floats(3, -3), floats(1, 1)}, floats(7, -5),
		},
		"saturate": {
			[]Instruction{with(Saturate, do(Mov, into(0), from(1)))},
			nil, [4]four{floats(nan, -1, 0.25, 7)}, floats(0, 0, 0.25, 1),
		},
		"a move keeps the bits of a signalling NaN and a subnormal number": {
			[]Instruction{do(Mov, into(0), from(1)), do(Mov, only(0, 2), Literal(0xff800001)), do(Mov, only(0, 3), Literal(1))},
			nil, [4]four{{0x7f800001, 0x80000001}}, four{0x7f800001, 0x80000001, 0xff800001, 1},
		},
		"min drops NaN": {
			[]Instruction{do(Min, into(0), from(1), from(2))},
			nil, [4]four{floats(nan, 1, 2, 3), floats(4, nan, 1, 5)}, floats(4, 1, 1, 3),
		},
		"rcp": {
			[]Instruction{do(Rcp, into(0), from(1))},
			nil, [4]four{floats(2, -4, 1, 0.5)}, floats(0.5, -0.25, 1, 2),
		},
		"f32tof16": {
			[]Instruction{do(F32ToF16, into(0), from(1))},
			nil, [4]four{floats(1.0009, 1e9, -2)}, four{0x3c00, 0x7bff, 0xc000},
		},
		"two doubles": {
			[]Instruction{do(DFMA, into(0), minusSize, from(2), from(3))},
			nil, [4]four{doubles(2, -3), doubles(5, 7), doubles(1, 0.5)}, doubles(-9, -20.5),
		},
		"doubles compared": {
			[]Instruction{do(DLt, Register(Temp, 0).WithMask(0b1010), from(1), from(2))},
			nil, [4]four{doubles(2, 3), doubles(1, 7)}, four{0, 0, 0, ones},
		},
		"doubles chosen": {
			[]Instruction{do(DMovC, into(0), from(1), from(2), from(3))},
			nil, [4]four{{0, 1}, doubles(1, 2), doubles(3, 4)}, doubles(3, 2),
		},
		"doubles of ints": {
			[]Instruction{do(IToD, into(0), from(1)), do(DMax, into(0), from(0), from(2))},
			nil, [4]four{{ones, 9}, doubles(math.NaN(), 10)}, doubles(-1, 10),
		},
		"short table": {
			[]Instruction{table(3), lookUp(0), lookUp(1), lookUp(2), lookUp(3)},
			nil, [4]four{{1, 0, 2, 1}}, four{5, 0, 0, 8},
		},
		"long table": {
			[]Instruction{table(50), lookUp(0), lookUp(1), lookUp(2), lookUp(3)},
			nil, [4]four{{48, 0, 49, 48}}, four{5, 0, 0, 8},
		},
		"subroutine": {
			[]Instruction{do(Call, Register(LabelNumber, 3)), with(NonZero, do(CallC, one(1, 1), Register(LabelNumber, 3))), increment(3)},
			[]Instruction{
				do(Label, Register(LabelNumber, 3)),
				do(Loop), increment(0), do(ULt, only(2, 0), one(0, 0), one(1, 0)), do(RetC, one(2, 0)), increment(1), do(EndLoop),
				increment(2), do(Ret),
			},
			[4]four{{3, 1}}, four{4, 2, 0, 1},
		},
		"continue in a switch": {
			[]Instruction{
				do(Loop), increment(0), do(ULt, only(2, 0), one(1, 0), one(0, 0)), with(NonZero, do(BreakC, one(2, 0))),
				do(Switch, one(0, 0)),
				do(Case, Literal(1)), do(Continue),
				do(Default), increment(1), do(Break),
				do(Case, Literal(2)), do(Case, Literal(4)), increment(2), do(Break),
				do(EndSwitch),
				increment(3), do(EndLoop),
			},
			nil, [4]four{{6}}, four{7, 3, 2, 5},
		},
	} {
		t.Run(name, func(t *testing.T) {
			source := userkernel.Source{Code: program(c.code, c.subroutines).Container(0).Bytes()}
			data := slices.Concat(c.inputs[0][:], c.inputs[1][:], c.inputs[2][:], c.inputs[3][:])
			if got := four(runProgram(t, source, data)[0]); got != c.want {
				t.Errorf("got %#x, want %#x", got, c.want)
			}
		})
	}
}

// The program appends to u1 a word of each of the buffers t[5+i] for i below 4, of which there are three.
func TestArraysOfResourcesAndCounters(t *testing.T) {
	const space = 2
	results := Register(UAV, 0, 1)
	p := Program{Minor: 1, Instructions: []Instruction{
		with(0, do(DclResourceRaw, Register(Resource, 0, 5, math.MaxUint32)), space),
		with(0, do(DclUAVStructured, Register(UAV, 0, 1, 1)), 4, 0),
		with(0, do(DclTemps), 1), with(0, do(DclThreadGroup), 1, 1, 1),
		do(Loop),
		do(LdRaw, only(0, 1), Literal(4), at(Register(Resource, 0), 5, one(0, 0)).Component(0)),
		do(ImmAtomicAlloc, only(0, 2), results),
		do(StoreStructured, results.WithMask(1), one(0, 2), Literal(0), one(0, 1)),
		do(IAdd, only(0, 0), one(0, 0), Literal(1)),
		do(ULt, only(0, 3), one(0, 0), Literal(4)), do(BreakC, one(0, 3)),
		do(EndLoop),
		do(ImmAtomicConsume, only(0, 2), results),
		do(StoreStructured, results.WithMask(1), Literal(0), Literal(0), one(0, 2)),
	}}
	source := userkernel.Source{Code: p.Container(0).Bytes()}
	if _, err := source.Reflect(); err == nil || !strings.Contains(err.Error(), `"t5,space2" has no length`) {
		t.Errorf("with no length the error is %v", err)
	}
	source.Lengths = map[string]int{"t5,space2": 3}
	var keys []string
	for _, b := range require.Must(source.Reflect()).Bindings {
		keys = append(keys, b.Name+" "+b.Register)
	}
	if want := "t5,space2[0] t5,space2|t5,space2[1] t6,space2|t5,space2[2] t7,space2|u1 u1|u1.counter "; strings.Join(keys, "|") != want {
		t.Errorf("the bindings are %q", keys)
	}
	after := runProgram(t, source, []uint32{1, 10}, []uint32{2, 20}, []uint32{3, 30}, []uint32{9, 9, 9, 9, 9, 9}, []uint32{1})
	if !slices.Equal(after[3], []uint32{4, 10, 20, 30, 0, 9}) || after[4][0] != 4 {
		t.Errorf("the results are %v, and the counter %v", after[3], after[4])
	}
}

func TestAnArrayOfConstantBuffers(t *testing.T) {
	results := Register(UAV, 0, 0)
	chosen := at(Register(ConstantBuffer, 0), 2, Register(ThreadID).Component(0))
	chosen.Indices = append(chosen.Indices, Index{Offset: 0})
	p := Program{Minor: 1, Instructions: []Instruction{
		with(0, do(DclConstantBuffer, Register(ConstantBuffer, 0, 2, 3)), 1, 0),
		with(0, do(DclUAVStructured, Register(UAV, 0, 0, 0)), 4, 0),
		with(0, do(DclThreadGroup), 3, 1, 1),
		do(StoreStructured, results.WithMask(1), Register(ThreadID).Component(0), Literal(0), chosen.Component(1)),
	}}
	after := runProgram(t, userkernel.Source{Code: p.Container(0).Bytes()}, []uint32{1, 10}, []uint32{2, 20}, []uint32{9, 9, 9})
	if !slices.Equal(after[2], []uint32{10, 20, 0}) {
		t.Errorf("the results are %v", after[2])
	}
}

func TestBadProgramsAreNamed(t *testing.T) {
	self := Register(LabelNumber, 0)
	multisampled := with(uint32(Texture2DMS)<<11, do(DclResource, Register(Resource, 0)), 0x5555)
	for _, c := range []struct {
		code, subroutines []Instruction
		kind              error
		want              string
	}{
		{[]Instruction{do(Break)}, nil, dxbcreader.ErrMalformed, "in no loop"},
		{[]Instruction{do(Loop)}, nil, dxbcreader.ErrMalformed, "endloop should come next"},
		{[]Instruction{do(Mov, into(5), from(0))}, nil, dxbcreader.ErrMalformed, "r5 is not declared"},
		{[]Instruction{do(LdRaw, into(0), Literal(0), Register(Resource, 3))}, nil, dxbcreader.ErrMalformed, "t3 is no resource"},
		{[]Instruction{with(0, do(DclTGSMRaw, Register(Shared, 0)), 1<<20)}, nil, dxbcreader.ErrMalformed, "bytes of shared memory"},
		{[]Instruction{do(Call, self)}, []Instruction{do(Label, self), do(Call, self), do(Ret)}, errors.ErrUnsupported, "recursion"},
		{[]Instruction{multisampled}, nil, errors.ErrUnsupported, "multisampled"},
		{[]Instruction{do(226)}, nil, errors.ErrUnsupported, "tiled resources"},
	} {
		_, err := userkernel.Source{Code: program(c.code, c.subroutines).Container(0).Bytes()}.Reflect()
		if !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	c := program(nil, nil).Container(0)
	c.Find(ProgramPart)[2] = 0 // the stage
	if _, err := (userkernel.Source{Code: c.Bytes()}).Reflect(); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "pixel shader") {
		t.Errorf("a pixel shader gives %v", err)
	}
}
