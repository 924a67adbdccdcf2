// Package spirvreader translates a SPIR-V compute shader into kernel IR.
//
// Functions are inlined, composites become scalars and variables become values.
// Every access carries its own bounds check, so a read outside a resource gives
// zero and a write there is dropped, whatever the module holds.
package spirvreader

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/internal/userkernel/texture"
)

// Options say which kernel to make of a module.
type Options struct {
	Entry string // may be empty if there is one entry point
	// Constants sets specialisation constants, by name or by ID in decimal, to Go numbers or bools.
	Constants map[string]any
	// Formats names the format of each typed buffer, with "" for the module's.
	Formats func([]Resource) ([]string, error)
	// Lengths gives those of the arrays of resources that declare none, by name.
	Lengths map[string]int
	Bound   texture.Bound

	Caps ir.Capabilities
	// Lanes is how many threads the device runs together, a power of two up to 32. It is also the
	// size of a wave, unless the shader asks for another: any up to MaxLanes.
	Lanes, MaxLanes int
	// HasFloatControl reports whether the device keeps to an execution mode for floats of a width. nil means all.
	HasFloatControl func(mode uint32, bits int) bool
	// Indirect makes the kernel take its counts of groups from the buffer at
	// CountsSlot. The groups that are launched, along x, share those out.
	Indirect bool
	Remarks  bool // adds the instructions that the reference device reports from
}

// The kernel's first buffer holds uint32 parameters: three counts of groups,
// then the size in bytes of each of the kernel's buffers, and then the textures' descriptors and the tables.
const (
	ParameterSlot = 0
	CountsSlot    = 1 // only if Indirect
	FirstSizeWord = 3
)

// FirstDescriptorWord returns the first word that is free, however many of a shader's resources get a slot.
func FirstDescriptorWord(resources int) int { return FirstSizeWord + CountsSlot + 1 + resources }

// MaxBufferBytes is the largest resource: indices are signed 32-bit numbers.
const MaxBufferBytes = 1<<31 - 1

// Shader is a translated module. Its kernel is unoptimised, and may hold ir.Members.
type Shader struct {
	Kernel        *ir.Kernel
	Resources     []Resource
	Tables        []Table
	UsesWaves     bool
	WaveSize      int
	FixesWaveSize bool // the shader chose WaveSize
	Lanes         int  // what the kernel's ballots and shuffles span: one wave, or several
}

// ErrMalformed is wrapped by the error for a module that breaks SPIR-V's rules.
// The error for a valid one that cannot run wraps errors.ErrUnsupported.
var ErrMalformed = errors.New("malformed SPIR-V")

// Limits that keep a small module from taking endless time or memory.
const (
	maxSteps      = 1 << 20
	maxNesting    = 2000
	maxValueParts = 1 << 16
	maxTypeBytes  = 1 << 30
	maxLocalBytes = 1 << 17 // for a thread, and for a group
	maxReadings   = 8
	maxThreads    = 1024
)

type (
	id     = spv.ID
	scalar = *ir.Value
)

type reader struct {
	*ir.Builder
	Options
	*module
	shader Shader

	types           map[id]*typ
	globals         map[id]value
	constants       []specConstant
	givenFormats    []string        // by resource, from Options.Formats
	parametersEnd   int             // see reserveParameters
	handles         []*variable     // the resource of each handle, from 1
	kept            map[uint64]bool // the handles that have become data
	keptWhenAssumed int
	unbounded       []string        // the arrays of resources that declare no length
	chosen          map[id]value    // see executeForEachChoice
	localUse        [3]int          // bytes, by address space
	exact           map[scalar]bool // products that must be rounded by themselves

	floats           floatModes
	allowedWaveSizes []int
	together         scalar // the device's lanes that take part in the wave operation in hand
	squareQuads      bool   // see threadInSquareQuads
	// What the instruction in hand does: round each product, and flush subnormal operands where the modes say so.
	rounding, flushing bool

	frame  *frame
	state  state
	group  [3]scalar // the group's position
	groups [3]scalar // the counts of groups

	current        spv.Instruction // for messages
	steps, nesting int
}

// refusal is the panic that carries an error out of the reader.
type refusal struct{ err error }

func fail(format string, args ...any) { panic(refusal{fmt.Errorf(format, args...)}) }

func unsupported(format string, args ...any) {
	fail("%w in a kernel: %s", errors.ErrUnsupported, fmt.Sprintf(format, args...))
}

func (r *reader) malformed(format string, args ...any) {
	in := r.current
	in.Operands = in.Operands[:min(len(in.Operands), 12)]
	fail("%w: %v: %s", ErrMalformed, in, fmt.Sprintf(format, args...))
}

func (r *reader) spend(steps int) {
	if r.steps += steps; r.steps+r.Kernel.NumValues > maxSteps {
		unsupported("more than %d instructions once its functions are inlined", maxSteps)
	}
}

// Read translates a module.
func Read(code []byte, options Options) (*Shader, error) {
	words, err := Words(code)
	if err != nil {
		return nil, err
	}
	instructions, err := spv.Split(words)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	kept := map[uint64]bool{}
	for range maxReadings {
		shader, isSettled, err := read(instructions, words[generatorWord], options, kept)
		if err != nil || isSettled {
			return shader, err
		}
	}
	return nil, fmt.Errorf("%w in a kernel: so many variables that hold resources", errors.ErrUnsupported)
}

// read adds to kept, and reports whether what it assumed of that still holds; see fromHandle.
func read(instructions []spv.Instruction, generator uint32, options Options, kept map[uint64]bool) (shader *Shader, isSettled bool, err error) {
	r := &reader{
		kept:    kept,
		Builder: ir.NewBuilder("", ir.Threads, options.Caps), Options: options,
		types: map[id]*typ{}, globals: map[id]value{}, exact: map[scalar]bool{}, chosen: map[id]value{},
	}
	r.OnlyOutOfLoops = true
	defer func() {
		switch p := recover().(type) {
		case nil:
		case refusal:
			shader, err = nil, p.err
		default:
			shader, err = nil, fmt.Errorf("reading %v: %w", r.current.Op, fault.Internal(p))
		}
	}()
	r.parse(instructions)
	r.generator = generator
	r.translate()
	if err := ir.Verify(r.Kernel, ir.Capabilities{Estimates: true, SplitsFMA: true}); err != nil {
		return nil, false, fmt.Errorf("%w: its types do not agree: %w", ErrMalformed, err)
	}
	r.shader.Kernel = r.Finish()
	return &r.shader, r.keptWhenAssumed == 0 || r.keptWhenAssumed == len(kept), nil
}

// Words returns the words of a module in either byte order.
func Words(code []byte) ([]uint32, error) {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(code) < 4 || order.Uint32(code) != spv.Magic {
			continue
		}
		if len(code)%4 != 0 || len(code) < 4*spv.HeaderWords {
			return nil, fmt.Errorf("%w: it is cut short, at %d bytes", ErrMalformed, len(code))
		}
		words := make([]uint32, len(code)/4)
		_, err := binary.Decode(code, order, words)
		return words, err
	}
	return nil, fmt.Errorf("%w: it does not start with the magic number %#08x", ErrMalformed, spv.Magic)
}

func (r *reader) translate() {
	entry := r.chooseEntry()
	r.Kernel.Name = entry.name
	r.Buffer(true).Name = "parameters"
	if r.Indirect {
		r.Buffer(true).Name = "group counts"
	}
	for _, in := range r.declarations {
		r.current = in
		r.spend(1)
		r.declare(in)
	}
	r.declareDropped()
	r.checkConstants()
	r.checkLengths()
	var err error
	if r.givenFormats, err = r.Formats(r.shader.Resources); err != nil {
		fail("%w", err)
	}
	r.setGroupSize(entry)
	r.applyModes(entry)
	run := func() {
		r.initialiseGlobals()
		r.call(entry.function, nil)
	}
	if r.Indirect {
		ForEachGroup(r.Builder, func(group, groups [3]scalar) {
			r.group = group
			r.groups = groups
			run()
		})
	} else {
		for axis := range 3 {
			r.group[axis], r.groups[axis] = r.position(ir.GroupID, axis), r.position(ir.GroupCount, axis)
		}
		run()
	}
	r.checkWaveSize()
	r.markAliases()
}
