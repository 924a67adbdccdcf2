package x86

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/arch/x86/x86asm"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

func decodeOne(t *testing.T, write func(*assembler)) x86asm.Inst {
	t.Helper()
	var a assembler
	write(&a)
	in, err := x86asm.Decode(a.Code, 64)
	if err != nil || in.Len != len(a.Code) {
		t.Fatalf("% x is not one instruction: %v, %v", a.Code, in, err)
	}
	return in
}

func TestEveryAddressDecodes(t *testing.T) {
	for base := range 16 {
		for index := none; index < 16; index++ {
			for i, offset := range []int32{0, 127, -128, 128, -1 << 31} {
				if index == rsp {
					continue
				}
				m := operand{memory: true, base: base, index: index, scale: 1 << (i % 4), offset: offset}
				for _, in := range []x86asm.Inst{
					decodeOne(t, func(a *assembler) { a.legacy(mov|wide, 15-base, m) }),
					decodeOne(t, func(a *assembler) { a.vex(vmovups|ymm, 15-base, 0, m) }),
				} {
					got := in.Args[1].(x86asm.Mem)
					indexed := got.Index == x86asm.RAX+x86asm.Reg(index) && int(got.Scale) == m.scale
					if got.Base != x86asm.RAX+x86asm.Reg(base) || int32(got.Disp) != offset || index == none && got.Index != 0 || index != none && !indexed {
						t.Fatalf("%+v decodes as %v", m, in)
					}
				}
			}
		}
	}
}

func TestOpcodesDecodeAsTheirNames(t *testing.T) {
	legacy := map[string]opcode{
		"ADD": add, "OR": or, "AND": and, "SUB": sub, "XOR": xor, "CMP": cmp, "MOV": movStoreByte, "MOVSXD": movsxd,
		"MOVZX": movzxByte, "MOVSX": movsxWord, "LEA": lea, "IMUL": imul, "CMOVL": cmov + opcode(less),
		"SETBE": set + opcode(belowOrEqual), "POPCNT": popcnt, "LZCNT": lzcnt | wide, "XADD": xadd, "CMPXCHG": cmpxchg,
	}
	for name, op := range legacy {
		if in := decodeOne(t, func(a *assembler) { a.legacy(op, 9, inFrame(8)) }); in.Op.String() != name {
			t.Errorf("%s decodes as %v", name, in)
		}
	}
	vector := map[string]opcode{
		"VADDPS": vaddps, "VSUBPS": vsubps, "VMULPS": vmulps, "VDIVPS": vdivps, "VMINPS": vminps, "VMAXPS": vmaxps,
		"VANDPS": vandps, "VANDNPS": vandnps, "VORPS": vorps, "VXORPS": vxorps, "VPADDD": vpaddd, "VPSUBD": vpsubd,
		"VFMADD132PS": vfmadd132ps, "VFMADD213PS": vfmadd213ps, "VFMADD231PS": vfmadd231ps, "VPMULLD": vpmulld,
		"VPMULDQ": vpmuldq, "VPMULUDQ": vpmuludq, "VPMINSD": vpminsd, "VPMINUD": vpminud, "VPMAXSD": vpmaxsd,
		"VPMAXUD": vpmaxud, "VPCMPEQD": vpcmpeqd, "VPCMPGTD": vpcmpgtd, "VPSRLVD": vpsrlvd, "VPSRAVD": vpsravd,
		"VPMADDWD": vpmaddwd, "VPSLLVD": vpsllvd, "VPSHUFB": vpshufb, "VPUNPCKLDQ": vpunpckldq,
	}
	for name, op := range vector {
		for r := range 16 {
			in := decodeOne(t, func(a *assembler) { a.vex(op|ymm, r, 15-r, register((r+5)%16)) })
			want := fmt.Sprintf("%s ymm%d, ymm%d, ymm%d", strings.ToLower(name), r, 15-r, (r+5)%16)
			if got := x86asm.IntelSyntax(in, 0, nil); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	}
}

// A tile of 6 by 16 takes all but one of the vector registers.
func TestAMatrixTileLoopHasNoMovesOrSpills(t *testing.T) {
	const rows, columns, depth, lanes = 6, 2, 256, 8
	b := ir.NewBuilder("tile", ir.Range, ir.Capabilities{})
	left, right, out := b.Buffer(true), b.Buffer(true), b.Buffer(false)
	at := func(m *ir.Memory, offset int) ir.Access {
		return ir.Access{Memory: m, Elem: tensor.Float32, Offset: offset}
	}
	begin, end := b.Chunk(tensor.Int32)
	b.Each(begin, end, 1, func(tile *ir.Value) {
		sums := make([]*ir.Value, rows*columns)
		for i := range sums {
			sums[i] = b.Bits(ir.F32.WithLanes(lanes), 0)
		}
		sums = b.For(b.Int(ir.I32, 0), b.Int(ir.I32, depth), b.Int(ir.I32, 1), sums, func(k *ir.Value, sums []*ir.Value) []*ir.Value {
			for i := range sums {
				y := b.Load(at(right, i%columns*lanes), lanes, b.OpInt(ir.Mul, k, columns*lanes), nil)
				x := b.Load(at(left, i/columns*depth), 1, b.Add(b.OpInt(ir.Mul, tile, rows*depth), k), nil)
				sums[i] = b.Op(ir.FMA, x, y, sums[i])
			}
			return sums
		})
		for i, sum := range sums {
			b.Store(at(out, i*lanes), b.OpInt(ir.Mul, tile, len(sums)*lanes), sum, nil)
		}
	})
	p, err := Features{}.Compile(b.Finish())
	if err != nil {
		t.Fatal(err)
	}
	text := Disassemble(p)
	loop := regexp.MustCompile(`(?s)nop[^\n]*\n((?:[^\n]* (?:mov|shl|v|lea|cmp)[^\n]*\n)+?)[^\n]* jl `).FindStringSubmatch(text)
	if loop == nil {
		t.Fatalf("no inner loop in\n%s", text)
	}
	if strings.Count(loop[1], " v") != rows*columns+rows+columns || strings.Contains(loop[1], "rbp") {
		t.Errorf("the inner loop has more than its loads and products:\n%s", loop[1])
	}
}
