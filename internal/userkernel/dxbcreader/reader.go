// Package dxbcreader translates a DXBC compute shader, of shader model 5.0 or 5.1, into kernel IR.
//
// It takes the options of package spirvreader and gives its Shader, with the same parameters and the same
// promise: a read outside a resource gives zero and a write there is dropped, whatever the bytecode holds.
// Each component of a register is a uint32 value. Sections are those of the Direct3D 11.3 Functional Specification.
package dxbcreader

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
	"github.com/weft/weft/internal/userkernel/spirvreader"
)

// ErrMalformed is wrapped by the error for a shader that breaks DXBC's rules.
// The error for a valid one that cannot run wraps errors.ErrUnsupported.
var ErrMalformed = errors.New("malformed DXBC")

// maxSteps keeps a small shader from taking endless time or memory.
const maxSteps = 1 << 20

type (
	scalar      = *ir.Value
	operand     = bytecode.Operand
	instruction = bytecode.Instruction
)

type reader struct {
	*ir.Builder
	spirvreader.Options
	shader     spirvreader.Shader
	program    bytecode.Program
	reflection reflection

	ranges         map[register]*resourceRange
	locals         map[register]*local
	table          constantTable
	temps          int                        // registers
	givenFormats   []string                   // by resource, from Options.Formats
	descriptorsEnd int                        // the word of the parameters after the last texture's
	chosen         map[*bytecode.Index]uint32 // see executeForEachChoice

	subroutines map[uint32][]statement
	slots       []scalar             // the components of the temporary registers, and then a flag for each open construct
	constructs  []construct          // those that are open
	group       [3]scalar            // the group's position
	doubles     map[[2]scalar]scalar // by their words

	current *instruction // for messages
	steps   int
}

// register is a declared one. In shader model 5.1 a resource's number is that of its range.
type register struct {
	file   bytecode.File
	number uint32
}

// refusal is the panic that carries an error out of the reader.
type refusal struct{ err error }

func fail(format string, args ...any) { panic(refusal{fmt.Errorf(format, args...)}) }

func unsupported(format string, args ...any) {
	fail("%w in a kernel: %s", errors.ErrUnsupported, fmt.Sprintf(format, args...))
}

func (r *reader) malformed(format string, args ...any) {
	if r.current == nil {
		fail("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
	}
	fail("%w: %v: %s", ErrMalformed, r.current.Opcode, fmt.Sprintf(format, args...))
}

func (r *reader) spend(steps int) {
	r.steps += steps
	if r.steps+r.Kernel.NumValues > maxSteps {
		unsupported("more than %d instructions once its subroutines and arrays of resources are expanded", maxSteps)
	}
}

// Open returns the parts of a container whose checksum is right.
func Open(code []byte) (bytecode.Container, error) {
	c, err := bytecode.Open(code)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	// DXIL carries a validator's signature there, or none.
	if c.Find(bytecode.DXILPart) == nil && !bytecode.IsIntact(code) {
		return nil, fmt.Errorf("%w: its checksum is wrong, so the file is damaged", ErrMalformed)
	}
	return c, nil
}

// Read translates a container. The Binding of each resource is its register's number.
func Read(c bytecode.Container, options spirvreader.Options) (shader *spirvreader.Shader, err error) {
	r := &reader{
		Builder: ir.NewBuilder("main", ir.Threads, options.Caps), Options: options,
		ranges: map[register]*resourceRange{}, locals: map[register]*local{},
		chosen: map[*bytecode.Index]uint32{}, doubles: map[[2]scalar]scalar{},
	}
	r.OnlyOutOfLoops = true
	if r.program, err = c.Program(); errors.Is(err, errors.ErrUnsupported) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if r.reflection, err = readReflection(c.Find(bytecode.ReflectionPart)); err != nil {
		return nil, fmt.Errorf("%w: its reflection: %w", ErrMalformed, err)
	}
	defer func() {
		switch p := recover().(type) {
		case nil:
		case refusal:
			shader, err = nil, p.err
		default:
			shader, err = nil, fmt.Errorf("reading DXBC: %w", fault.Internal(p))
		}
	}()
	r.translate()
	r.shader.Kernel = r.Finish()
	return &r.shader, nil
}

func (r *reader) translate() {
	r.Buffer(true).Name = "parameters"
	if r.Indirect {
		r.Buffer(true).Name = "group counts"
	}
	r.shader.WaveSize = r.Lanes
	r.shader.Lanes = r.Lanes
	main := r.parse(r.declareAll())
	var err error
	if r.givenFormats, err = r.Formats(r.shader.Resources); err != nil {
		fail("%w", err)
	}
	run := func(group [3]scalar) {
		r.group = group
		r.fillTable()
		r.slots = slices.Repeat([]scalar{r.word(0)}, 4*r.temps)
		r.within(function, func() { r.run(main) })
	}
	if r.Indirect {
		spirvreader.ForEachGroup(r.Builder, func(group, _ [3]scalar) { run(group) })
	} else {
		run([3]scalar{r.position(ir.GroupID, 0), r.position(ir.GroupID, 1), r.position(ir.GroupID, 2)})
	}
	r.markWritten()
}

func (r *reader) position(op ir.Op, axis int) scalar { return r.Bitcast(r.Position(op, axis), word) }

func (r *reader) markWritten() {
	for _, m := range r.Kernel.Buffers {
		m.ReadOnly = true
	}
	r.Kernel.Body.Walk(func(in *ir.Instr) {
		if in.Op == ir.Store || in.Op == ir.Atomic {
			in.Access.Memory.ReadOnly = false
		}
	})
	for i, resource := range r.shader.Resources {
		r.shader.Resources[i].Written = !r.Kernel.Buffers[resource.Slot].ReadOnly
	}
}

// execute translates an instruction that is no part of control flow.
func (r *reader) execute(in *instruction) {
	r.spend(1)
	if r.executeForEachChoice(in) {
		return
	}
	switch form := in.Opcode.Form(); form.Class {
	case bytecode.Arithmetic:
		r.arithmetic(in, form)
	case bytecode.Access:
		r.access(in)
	case bytecode.Atomic:
		r.atomic(in, form)
	case bytecode.Texture:
		r.textureAccess(in)
	default:
		r.malformed("it is out of place")
	}
}
