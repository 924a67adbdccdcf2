package userkernel

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/userkernel/spirvreader"
)

// refusedOrContained checks that a module is refused, or else stays inside its memory however it is compiled.
func refusedOrContained(t *testing.T, code []byte) {
	described, err := Source{Code: code}.Reflect()
	if errors.Is(err, fault.ErrInternal) {
		t.Fatal(err)
	} else if err != nil {
		return
	}
	var views Views
	texels := map[int][]byte{}
	for i, b := range described.Bindings {
		if b.Kind.IsTexture() && b.Used() {
			texels[i] = require.Must(views.Take(b, smallTexture(b))).([]byte)
		} else if b.Kind == spirvreader.Sampler {
			require.Must(views.Take(b, "linear,u=wrap,v=mirror,compare=less"))
		}
	}
	if _, err := (Source{Code: code, bound: views.bound}).Reflect(); errors.Is(err, fault.ErrInternal) {
		t.Fatal(err)
	} else if err != nil {
		return // The textures do not suit what it does with them.
	}
	for _, device := range []backend.Device{reference.New(reference.GPU()), reference.New(reference.CPU())} {
		l, err := Source{Code: code, bound: views.bound}.Load(device, Variant{}, false)
		if errors.Is(err, backend.ErrUnsupported) && strings.Contains(err.Error(), "shared memory") {
			continue
		}
		require.NoError(t, err)
		data := make([][]byte, len(l.Bindings))
		for i, b := range l.Bindings {
			if b.MinBytes > 1<<20 {
				return // The damage has made its constants too large to try.
			}
			pattern := []byte{3, 0, 0, 0, 200, 0, 0, 0, 1, 0, 0, 128}
			data[i] = slices.Repeat(pattern, 1+max(7*i, b.MinBytes/len(pattern)))
			if texels[i] != nil {
				data[i] = texels[i]
			}
		}
		r, _ := record(t, device, l, [3]int{1, 1, 1}, data, views)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		err = r.Run(ctx)
		cancel()
		if errors.Is(err, fault.ErrInternal) {
			t.Fatal(err)
		}
		if err != nil && !errors.Is(err, reference.ErrOutOfRange) && (strings.Contains(err.Error(), "out of range") || strings.Contains(err.Error(), "misaligned")) {
			t.Fatalf("the kernel left its memory: %v\n%s", err, l.Kernel.Code())
		}
	}
}

func smallTexture(b Binding) Texture {
	t := Texture{Format: []string{"rgba8", "r32ui", "r32i"}[b.Class], Width: 3, Levels: 2}
	if b.Shape.Axes > 1 {
		t.Height = 3
	}
	if b.Shape.Array || b.Shape.Cube {
		t.Layers = 6
	}
	t.Data = make([]byte, require.Must(t.Layout()).Bytes())
	return t
}

// damaged changes a few words or instructions of a module, as the seed says. That gets
// further into the reader than random bytes do. Seed 0 changes nothing.
func damaged(code []byte, seed uint64) []byte {
	words, _ := spirvreader.Words(code)
	instructions, _ := spv.Split(words)
	if len(instructions) == 0 || seed == 0 {
		return code
	}
	random := rand.New(rand.NewPCG(1, seed))
	for range 1 + random.IntN(2) {
		at := random.IntN(len(instructions))
		in := &instructions[at]
		near := instructions[(at+random.IntN(12))%len(instructions)]
		switch choice := random.IntN(8); {
		case choice == 0 || len(in.Operands) == 0:
			in.Op = []spv.Op{near.Op, in.Op + spv.Op(random.IntN(17)) - 8}[random.IntN(2)]
		case choice == 1:
			in.Operands = in.Operands[:len(in.Operands)-1]
		default:
			word := &in.Operands[random.IntN(len(in.Operands))]
			choices := []uint32{*word + 1, *word - 1, uint32(random.IntN(9)), *word ^ 1<<random.IntN(32)}
			choices = append(choices, near.Operands...)
			*word = choices[random.IntN(len(choices))]
		}
	}
	module := spv.Section(slices.Clone(words[:spv.HeaderWords]))
	for _, in := range instructions {
		module.Add(in.Op, in.Operands...)
	}
	return require.Must(binary.Append(nil, binary.LittleEndian, []uint32(module)))
}

func FuzzModule(f *testing.F) {
	seeds := modules(f)
	if flag.Lookup("test.fuzz").Value.String() == "" {
		seeds = seeds[:1]
	}
	for n, code := range seeds {
		f.Add(code, uint64(n))
	}
	f.Fuzz(func(t *testing.T, code []byte, seed uint64) { refusedOrContained(t, damaged(code, seed)) })
}

var mutations = flag.Int("mutations", 600, "how many damaged modules to try")

func TestDamagedModules(t *testing.T) {
	all := modules(t)
	for seed := range *mutations {
		t.Run(strconv.Itoa(seed), func(t *testing.T) { refusedOrContained(t, damaged(all[seed%len(all)], uint64(seed))) })
	}
}

// Reading alone is quick, so it gets more damaged modules.
func TestDamagedModulesAreReadOrRefused(t *testing.T) {
	all := modules(t)
	for seed := range 2 * *mutations {
		_, err := Source{Code: damaged(all[seed%len(all)], uint64(seed))}.Reflect()
		if errors.Is(err, fault.ErrInternal) {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

func TestMalformedInstructionsAreNamed(t *testing.T) {
	const void, signature, main, entry, body, float, one, boolean, yes, result = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10
	for want, in := range map[string]spv.Instruction{
		"no loop's header":         {Op: spv.OpBranch, Operands: []uint32{body}},
		"first block":              {Op: spv.OpBranch, Operands: []uint32{entry}},
		"too few operands":         {Op: spv.OpFAdd, Operands: []uint32{float, result, one}},
		"%9 must be of the result": {Op: spv.OpFAdd, Operands: []uint32{float, result, one, yes}},
		"must be an integer":       {Op: spv.OpIAdd, Operands: []uint32{float, result, one, one}},
		"no component 2":           {Op: spv.OpVectorShuffle, Operands: []uint32{float, result, one, one, 2}},
	} {
		module := spv.Section{spv.Magic, 0x10300, 0, result + 1, 0}
		module.Add(spv.OpEntryPoint, spv.ExecutionModelGLCompute, main, 'm')
		module.Add(spv.OpExecutionMode, main, spv.ExecutionModeLocalSize, 1, 1, 1)
		module.Add(spv.OpTypeVoid, void)
		module.Add(spv.OpTypeFunction, signature, void)
		module.Add(spv.OpTypeFloat, float, 32)
		module.Add(spv.OpConstant, float, one, math.Float32bits(1))
		module.Add(spv.OpTypeBool, boolean)
		module.Add(spv.OpConstantTrue, boolean, yes)
		module.Add(spv.OpFunction, void, main, 0, signature)
		module.Add(spv.OpLabel, entry)
		module.Add(spv.OpBranch, body)
		module.Add(spv.OpLabel, body)
		module.Add(in.Op, in.Operands...)
		if in.Op != spv.OpBranch {
			module.Add(spv.OpReturn)
		}
		module.Add(spv.OpFunctionEnd)
		_, err := Source{Code: require.Must(binary.Append(nil, binary.LittleEndian, []uint32(module)))}.Reflect()
		if !errors.Is(err, spirvreader.ErrMalformed) || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %s", in, err, want)
		}
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	code := modules(t)[0]
	for size := 0; size < len(code); size += 6 {
		if _, err := (Source{Code: code[:size]}).Reflect(); !errors.Is(err, spirvreader.ErrMalformed) {
			t.Fatalf("the first %d of %d bytes give %v", size, len(code), err)
		}
	}
}
