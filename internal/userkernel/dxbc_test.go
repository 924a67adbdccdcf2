package userkernel

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/target/dxbc"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
	"github.com/weft/weft/internal/test/backendtest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/userkernel/spirvreader"
)

// throughDXBC is a reference device that compiles each kernel to DXBC and runs what the reader makes of that.
type throughDXBC struct {
	backend.Device
	target dxbc.Target
}

type reread struct {
	backend.Kernel
	loaded *Loaded
}

func (d throughDXBC) Adapter() backend.Adapter {
	adapter := d.Device.Adapter()
	adapter.Caps = ir.Capabilities{Model: ir.Threads, Estimates: true, SubgroupSize: 1, NoFloat64: !d.target.Float64}
	return adapter
}

func (d throughDXBC) Load(kernels []*ir.Kernel) ([]backend.Kernel, error) {
	return backend.LoadEach(kernels, 1, func(k *ir.Kernel) (backend.Kernel, error) {
		shader, err := dxbc.Compile(k, d.target)
		if err != nil {
			return nil, err
		}
		l, err := Source{Code: shader.Bytes()}.Load(d.Device, Variant{Aliased: true}, false)
		if err != nil {
			return nil, err
		}
		return reread{l.Kernel, l}, nil
	})
}

func (d throughDXBC) Record(commands []backend.Command) (backend.Recording, error) {
	upload := func(data []byte) backend.Span {
		span := backend.Whole(require.Must(d.Allocate(len(data), backend.OnHost)))
		copy(span.Memory.Bytes(), data)
		return span
	}
	commands = slices.Clone(commands)
	for i, c := range commands {
		dispatch, ok := c.(backend.Dispatch)
		if !ok {
			continue
		}
		var grid [dxbc.GridWords]uint32
		for axis, count := range dispatch.Groups {
			grid[dxbc.GroupCountWord+axis] = uint32(count)
		}
		bound := append([]backend.Span{upload(require.Must(binary.Append(nil, binary.LittleEndian, grid)))}, dispatch.Buffers...)
		var sizes []int
		for j := range bound {
			bound[j].Size = (bound[j].Size + 3) &^ 3 // as legalise.WidenAccesses asks
			sizes = append(sizes, bound[j].Size)
		}
		l := dispatch.Kernel.(reread).loaded
		commands[i] = l.Dispatch(dispatch.Groups, upload(require.Must(l.Parameters(dispatch.Groups, sizes))), backend.Span{}, bound)
	}
	return d.Device.Record(commands)
}

// The target and the reader share a table, so Wine and other compilers' bytecode check each of them too.
func TestKernelsSurviveDXBC(t *testing.T) {
	options := backendtest.Options{Lanes: []int{1}, FlushesSubnormals: true, NoLongAtomics: true}
	device := func(target dxbc.Target) backend.Device { return throughDXBC{reference.New(reference.CPU()), target} }
	t.Run("usual", func(t *testing.T) { options.Run(t, device(dxbc.Target{Float64: true})) })
	t.Run("emulated", func(t *testing.T) {
		options.RunArithmetic(t, device(dxbc.Target{Float64: true, FMA: dxbc.EmulatedFMA, SplitsDoubleFMA: true}))
	})
	t.Run("emulated without float64", func(t *testing.T) { options.RunArithmetic(t, device(dxbc.Target{FMA: dxbc.EmulatedFMA})) })
}

// containers returns other compilers' bytecode, and some of weft's, which has float64 and long loops.
func containers(t testing.TB) (all [][]byte) {
	for _, pattern := range []string{"*.cso", "*.dxil"} {
		for _, path := range require.Must(filepath.Glob(testdata + "direct3d/" + pattern)) {
			all = append(all, require.Must(os.ReadFile(path)))
		}
	}
	for _, name := range []string{"int64_double", "stack_machine"} {
		source := Source{Code: require.Must(os.ReadFile(testdata + "cases/" + name + "/shader.spv"))}
		c, err := source.Compile(Target{Caps: ir.Capabilities{Model: ir.Threads, SubgroupSize: 1}})
		require.NoError(t, err)
		all = append(all, require.Must(dxbc.Compile(c.IR, dxbc.Target{Float64: true})).Bytes())
	}
	return all
}

// damagedContainer changes a few words or instructions, as the seed says, and mends the checksum.
func damagedContainer(code []byte, seed uint64) []byte {
	c, err := bytecode.Open(slices.Clone(code))
	if err != nil || len(c) == 0 {
		return code
	}
	random := rand.New(rand.NewPCG(2, seed))
	p, err := c.Program()
	if err == nil && len(p.Instructions) > 0 && seed%4 != 0 {
		for range 1 + random.IntN(3) {
			damageProgram(random, &p)
		}
		isProgram := func(part bytecode.Part) bool {
			return part.Name == bytecode.ProgramPart || part.Name == bytecode.OldProgramPart
		}
		c[slices.IndexFunc(c, isProgram)].Data = p.Encode()
		return c.Bytes()
	}
	for range seed % 7 {
		if data := c[random.IntN(len(c))].Data; len(data) > 0 {
			data[random.IntN(len(data))] ^= 1 << random.IntN(8)
		}
	}
	return c.Bytes()
}

func damageProgram(random *rand.Rand, p *bytecode.Program) {
	at := random.IntN(len(p.Instructions))
	in := &p.Instructions[at]
	other := p.Instructions[random.IntN(len(p.Instructions))]
	switch choice := random.IntN(8); {
	case choice == 0:
		p.Instructions = slices.Insert(p.Instructions, at, other)
	case choice == 1 && len(in.Words) > 0:
		in.Words[random.IntN(len(in.Words))] ^= 1 << random.IntN(32)
	case choice == 2:
		in.Controls ^= 1 << (11 + random.IntN(13))
	case choice <= 4 || len(in.Operands) == 0 || len(other.Operands) == 0:
		// Any other instruction, with the operands that it needs.
		opcode := bytecode.Opcode(random.IntN(int(bytecode.UToD) + 1))
		form := opcode.Form()
		if operands := slices.Concat(in.Operands, other.Operands, in.Operands); form.Class != 0 && len(operands) >= form.Outputs+form.Inputs {
			in.Opcode = opcode
			in.Operands = operands[:form.Outputs+form.Inputs]
		}
	default:
		o := &in.Operands[random.IntN(len(in.Operands))]
		stranger := other.Operands[random.IntN(len(other.Operands))]
		o.Indices = slices.Clone(o.Indices)
		if choice == 5 || len(o.Indices) == 0 {
			*o = stranger
		} else if index := &o.Indices[random.IntN(len(o.Indices))]; choice == 6 {
			index.Relative = new(stranger.Component(0))
		} else {
			index.Offset ^= 1 << random.IntN(32)
		}
	}
}

// containerIsSafe adds to refusedOrContained that the reader's kernel is well formed.
func containerIsSafe(t *testing.T, code []byte) {
	source := Source{Code: code}
	_, shader, err := source.read(Target{})
	if errors.Is(err, fault.ErrInternal) {
		t.Fatal(err)
	} else if err != nil || source.isDXIL() {
		return
	}
	require.NoError(t, ir.Verify(shader.Kernel, ir.Capabilities{}))
	// A texture's accesses are bounded by its descriptor, and that test gives none.
	if !slices.ContainsFunc(shader.Resources, func(r spirvreader.Resource) bool { return r.Descriptor != 0 }) {
		refusedOrContained(t, code)
	}
}

func FuzzContainer(f *testing.F) {
	for n, code := range containers(f) {
		f.Add(code, uint64(n))
	}
	f.Fuzz(func(t *testing.T, code []byte, seed uint64) { containerIsSafe(t, damagedContainer(code, seed)) })
}

func TestDamagedContainers(t *testing.T) {
	all := containers(t)
	for seed := range *mutations / 4 {
		containerIsSafe(t, damagedContainer(all[seed%len(all)], uint64(seed/len(all)+seed)))
		if t.Failed() {
			t.Fatal("seed", seed)
		}
	}
}
