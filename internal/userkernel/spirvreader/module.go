package spirvreader

import (
	"slices"
	"strings"

	"github.com/weft/weft/internal/target/spirv/spv"
)

// generatorWord is where a module's header names its compiler.
const generatorWord = 2

// module is the instructions of a module, sorted by what they are for.
type module struct {
	entries      []entry
	modes        []spv.Instruction
	declarations []spv.Instruction // types, constants and global variables
	imports      map[id]string
	names        map[id]string
	notedFormats map[string]string // by name
	decorations  map[decorated][]uint32
	functions    map[id]*function

	generator         uint32 // the number that Khronos has given the compiler, and its version
	language          uint32 // of the source
	notes             Notes
	hasQuadOperations bool
}

type entry struct {
	name     string
	model    uint32
	function id
}

type decorated struct {
	target     id
	member     int // whole for the target itself
	decoration uint32
}

const whole = -1

type function struct {
	parameters []id
	first      id
	blocks     map[id]*block
	edgesTo    map[id]int
	escapes    map[id]bool // results that another block may use
	running    bool
}

type block struct {
	phis, body []spv.Instruction
	merge      spv.Instruction // OpLoopMerge, OpSelectionMerge or OpNop
	end        spv.Instruction
}

// decoration returns the first operand of a decoration, or 0 if it has none.
func (m *module) decoration(target id, member int, decoration uint32) (operand int, ok bool) {
	operands, ok := m.decorations[decorated{target, member, decoration}]
	if len(operands) == 0 {
		return 0, ok
	}
	return int(operands[0]), true
}

func (m *module) has(target id, member int, decoration uint32) bool {
	_, ok := m.decoration(target, member, decoration)
	return ok
}

func text(words []uint32) string {
	s, _ := spv.DecodeString(words)
	return s
}

func (r *reader) parse(instructions []spv.Instruction) {
	r.module = &module{
		imports: map[id]string{}, names: map[id]string{}, notedFormats: map[string]string{},
		decorations: map[decorated][]uint32{}, functions: map[id]*function{},
	}
	defined := map[id]bool{}
	for _, r.current = range instructions {
		r.checkLength(r.current)
		if result, ok := resultOf(r.current); ok && (defined[result] || result == 0) {
			r.malformed("its result is zero or is defined twice")
		} else if ok {
			defined[result] = true
		}
	}
	for len(instructions) > 0 {
		r.current, instructions = instructions[0], instructions[1:]
		switch in, x := r.current, r.current.Operands; in.Op {
		case spv.OpEntryPoint:
			r.entries = append(r.entries, entry{text(x[2:]), x[0], x[1]})
		case spv.OpExecutionMode, spv.OpExecutionModeId:
			r.modes = append(r.modes, in)
		case spv.OpExtInstImport:
			r.imports[x[0]] = text(x[1:])
		case spv.OpModuleProcessed:
			r.readNote(text(x))
		case spv.OpSource:
			if len(x) > 0 {
				r.language = x[0]
			}
		case spv.OpName:
			r.names[x[0]] = text(x[1:])
		case spv.OpDecorate, spv.OpDecorateId, spv.OpDecorateString:
			r.decorations[decorated{x[0], whole, x[1]}] = x[2:]
		case spv.OpMemberDecorate:
			r.decorations[decorated{x[0], int(x[1]), x[2]}] = x[3:]
		case spv.OpFunction:
			end := slices.IndexFunc(instructions, func(in spv.Instruction) bool { return in.Op == spv.OpFunctionEnd })
			if end < 0 {
				r.malformed("the module ends inside this function")
			}
			r.functions[x[1]], instructions = r.parseFunction(instructions[:end]), instructions[end+1:]
		case spv.OpCapability, spv.OpExtension, spv.OpMemoryModel, spv.OpSourceContinued, spv.OpSourceExtension,
			spv.OpString, spv.OpMemberName, spv.OpMemberDecorateString:
		default:
			if !r.isComment(in) {
				r.declarations = append(r.declarations, in)
			}
		}
	}
}

func resultOf(in spv.Instruction) (id, bool) {
	switch {
	case in.Op.HasType():
		return in.Operands[1], true
	case in.Op.HasResult():
		return in.Operands[0], true
	}
	return 0, false
}

func (m *module) isComment(in spv.Instruction) bool {
	if in.Op == spv.OpExtInst || in.Op == spv.OpExtInstWithForwardRefsKHR {
		set := m.imports[in.Operands[2]]
		return strings.HasPrefix(set, "NonSemantic.") || strings.Contains(set, "DebugInfo")
	}
	return in.Op == spv.OpNop || in.Op == spv.OpLine || in.Op == spv.OpNoLine
}

func (r *reader) parseFunction(instructions []spv.Instruction) *function {
	f := &function{blocks: map[id]*block{}, edgesTo: map[id]int{}, escapes: map[id]bool{}}
	home := map[id]*block{}
	usedEarly := map[id]bool{}
	var open *block
	for _, in := range instructions {
		r.current = in
		if r.isComment(in) {
			continue
		}
		if in.Op == spv.OpGroupNonUniformQuadBroadcast || in.Op == spv.OpGroupNonUniformQuadSwap ||
			in.Op == spv.OpImageQueryLod || slices.Contains(implicitLevelOps, in.Op) {
			r.hasQuadOperations = true
		}
		if result, ok := resultOf(in); ok && open != nil {
			home[result] = open
			// A use before the definition goes through a slot too, which shows whether it has run.
			if usedEarly[result] {
				f.escapes[result] = true
			}
		}
		// Literals are taken for IDs too, which does no harm.
		for _, operand := range in.Operands {
			if from := home[operand]; from != nil && from != open {
				f.escapes[operand] = true
			} else if from == nil {
				usedEarly[operand] = true
			}
		}
		switch {
		case in.Op == spv.OpFunctionParameter && f.first == 0:
			f.parameters = append(f.parameters, in.Operands[1])
		case (in.Op == spv.OpLabel) != (open == nil):
			r.malformed("a block must start with a label and end with a branch")
		case in.Op == spv.OpLabel:
			open = &block{}
			f.blocks[in.Operands[0]] = open
			if f.first == 0 {
				f.first = in.Operands[0]
			}
		case in.Op == spv.OpPhi:
			open.phis = append(open.phis, in)
		case in.Op == spv.OpLoopMerge || in.Op == spv.OpSelectionMerge:
			open.merge = in
		case endsBlock(in.Op):
			open.end, open = in, nil
		default:
			open.body = append(open.body, in)
		}
	}
	if open != nil {
		r.malformed("the function ends inside a block")
	}
	for _, b := range f.blocks {
		for _, phi := range b.phis {
			for _, operand := range phi.Operands[2:] {
				f.escapes[operand] = true
			}
		}
		for _, operand := range b.end.Operands {
			f.edgesTo[operand]++
		}
	}
	return f
}

func endsBlock(op spv.Op) bool {
	switch op {
	case spv.OpBranch, spv.OpBranchConditional, spv.OpSwitch, spv.OpReturn, spv.OpReturnValue, spv.OpUnreachable,
		spv.OpKill, spv.OpTerminateInvocation:
		return true
	}
	return false
}

func (r *reader) chooseEntry() entry {
	var names []string
	var found []entry
	for _, e := range r.entries {
		names = append(names, e.name)
		if e.name == r.Entry || r.Entry == "" && (e.model == spv.ExecutionModelGLCompute || len(r.entries) == 1) {
			found = append(found, e)
		}
	}
	switch {
	case len(r.entries) == 0:
		fail("%w: it has no entry point", ErrMalformed)
	case len(found) == 0 && r.Entry != "":
		fail("the module has no entry point %q, only %q", r.Entry, names)
	case len(found) != 1:
		fail("name one of the module's entry points, %q", names)
	case found[0].model != spv.ExecutionModelGLCompute:
		unsupported("%q is a %s shader, not a compute shader", found[0].name, spv.ExecutionModelName(found[0].model))
	}
	return found[0]
}

func (r *reader) setGroupSize(e entry) {
	var size [3]int
	for _, r.current = range r.modes {
		switch x := r.current.Operands; {
		case x[0] != e.function:
		case x[1] == spv.ExecutionModeLocalSize:
			r.needOperands(x, 5)
			size = [3]int{int(x[2]), int(x[3]), int(x[4])}
		case x[1] == spv.ExecutionModeLocalSizeId:
			r.needOperands(x, 5)
			size = [3]int{r.literal(x[2]), r.literal(x[3]), r.literal(x[4])}
		}
	}
	for name, v := range r.globals {
		if builtIn, _ := r.decoration(name, whole, spv.DecorationBuiltIn); builtIn == spv.BuiltInWorkgroupSize && v.pointer == nil {
			if len(v.parts) != len(size) {
				fail("%w: its WorkgroupSize is no vector of three", ErrMalformed)
			}
			size = [3]int{r.known(v.parts[0]), r.known(v.parts[1]), r.known(v.parts[2])}
		}
	}
	r.Kernel.GroupSize = size
	if slices.Min(size[:]) < 1 {
		fail("%w: its group size is %v", ErrMalformed, size)
	}
	if slices.Max(size[:]) > maxThreads || r.Kernel.GroupThreads() > maxThreads {
		unsupported("groups of %v threads; the most is %d in all", size, maxThreads)
	}
}
