package bytecode

import (
	"errors"
	"fmt"
)

// Unsupported is the error for something valid that weft lacks. It wraps errors.ErrUnsupported.
type Unsupported string

func (u Unsupported) Error() string { return string(u) }

// Is makes u match errors.ErrUnsupported.
func (Unsupported) Is(target error) bool { return target == errors.ErrUnsupported }

var stageNames = []string{"pixel", "vertex", "geometry", "hull", "domain"}

// maxInstructions bounds the memory of a parsed program, which may be twenty times its file.
const maxInstructions = 1 << 20

// Program parses c's program. Each instruction has as many operands as its Form says.
func (c Container) Program() (Program, error) {
	data := c.Find(ProgramPart)
	if data == nil {
		data = c.Find(OldProgramPart)
	}
	if data == nil {
		return Program{}, errors.New("the container holds no shader")
	}
	words := make([]uint32, len(data)/4)
	for i := range words {
		words[i] = little.Uint32(data[4*i:])
	}
	if len(words) < 2 || words[1] < 2 || uint64(words[1]) > uint64(len(words)) {
		return Program{}, errors.New("the program is cut short")
	}
	if err := CheckStage(words[0]); err != nil {
		return Program{}, err
	}
	major := words[0] >> majorShift & 15
	p := Program{Minor: int(words[0] & 15)}
	switch {
	case major == 4: // Its compute shaders are a part of 5.0's.
		p.Minor = 0
	case major != 5 || p.Minor > 1:
		return Program{}, Unsupported(fmt.Sprintf("shader model %d.%d is not supported in DXBC", major, p.Minor))
	}
	for rest := words[2:words[1]]; len(rest) > 0; {
		if len(p.Instructions) == maxInstructions {
			return Program{}, Unsupported(fmt.Sprintf("more than %d instructions are not supported in DXBC", maxInstructions))
		}
		in, length, err := decodeInstruction(rest)
		if err != nil {
			return Program{}, fmt.Errorf("instruction %d (%v): %w", len(p.Instructions), in.Opcode, err)
		}
		p.Instructions = append(p.Instructions, in)
		rest = rest[length:]
	}
	return p, nil
}

// CheckStage refuses the version token, of DXBC or of DXIL, of anything but a compute shader.
func CheckStage(version uint32) error {
	switch stage := version >> stageShift; {
	case stage < computeShader:
		return Unsupported(fmt.Sprintf("it is a %s shader; only compute shaders are supported", stageNames[stage]))
	case stage > computeShader:
		return Unsupported(fmt.Sprintf("it is a shader of kind %d; only compute shaders are supported", stage))
	}
	return nil
}

func decodeInstruction(words []uint32) (in Instruction, length int, err error) {
	token := words[0]
	in.Opcode = Opcode(token & opcodeBits)
	if in.Opcode == CustomData {
		if len(words) < 2 || words[1] < 2 || uint64(words[1]) > uint64(len(words)) {
			return in, 0, errors.New("its length is wrong")
		}
		in.Controls = token &^ opcodeBits
		in.Words = words[2:words[1]]
		return in, int(words[1]), nil
	}
	form := in.Opcode.Form()
	const firstFeedback, lastFeedback = 219, 234
	if in.Opcode >= firstFeedback && in.Opcode <= lastFeedback {
		return in, 0, Unsupported("the status of an access to tiled resources is not supported")
	} else if form.Class == 0 {
		return in, 0, Unsupported("it is not supported in a compute shader")
	}
	length = int(token &^ extendedFlag >> lengthShift)
	if length == 0 || length > len(words) {
		return in, 0, errors.New("its length is wrong")
	}
	in.Controls = token & controlBits
	d := decoder{words: words[1:length]}
	for token&extendedFlag != 0 {
		token = d.next()
		in.Extended = append(in.Extended, token&^extendedFlag)
	}
	for range form.Outputs + form.Inputs {
		in.Operands = append(in.Operands, d.operand())
	}
	in.Words = d.words
	return in, length, d.err
}

// decoder reads the words of one instruction. After an error it gives zeros.
type decoder struct {
	words []uint32
	err   error
}

func (d *decoder) fail(message string) {
	if d.err == nil {
		d.err = errors.New(message)
	}
	d.words = nil
}

func (d *decoder) next() uint32 {
	if len(d.words) == 0 {
		d.fail("it ends before its operands do")
		return 0
	}
	word := d.words[0]
	d.words = d.words[1:]
	return word
}

func (d *decoder) operand() Operand {
	token := d.next()
	o := Operand{File: File(token >> fileShift)}
	d.components(&o, token)
	for last := token; last&extendedFlag != 0; {
		last = d.next()
		if last&(1<<modifierShift-1) == modifierToken { // A least precision may be exceeded, so it is dropped.
			o.Modifier = uint8(last>>modifierShift) & (Negate | Absolute)
		}
	}
	for i := range token >> rankShift & 3 {
		o.Indices = append(o.Indices, d.index(token>>(indexShift+3*i)&7))
	}
	for i := range o.immediateWords() {
		o.Values[i] = d.next()
	}
	return o
}

func (d *decoder) components(o *Operand, token uint32) {
	chosen := uint8(token >> selectionShift)
	switch token & 3 {
	case 0:
		return
	case oneComponent:
		o.Selection = OneComponent
		return
	case fourComponents:
		o.Selection = Masked + Selection(token>>modeShift&3)
	}
	switch o.Selection {
	case Masked:
		o.Mask = chosen & 15
		o.Swizzle = Identity
	case Selected:
		*o = o.Component(chosen & 3)
	case Swizzled:
		for i := range o.Swizzle {
			o.Swizzle[i] = chosen >> (2 * i) & 3
		}
	default:
		d.fail("an operand names its components in no known way")
	}
}

func (d *decoder) index(representation uint32) (index Index) {
	switch representation {
	case immediateIndex:
		index.Offset = d.next()
	case summedIndex:
		index.Offset = d.next()
		index.Relative = new(d.operand())
	case relativeIndex:
		index.Relative = new(d.operand())
	default:
		d.fail("an operand has an index of 64 bits")
	}
	return index
}
