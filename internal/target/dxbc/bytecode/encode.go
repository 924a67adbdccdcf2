package bytecode

// The fields of the version token, an opcode token and an operand token.
const (
	computeShader = 5
	stageShift    = 16
	majorShift    = 4

	opcodeBits   = 1<<11 - 1
	controlBits  = 1<<24 - 1 - opcodeBits
	lengthShift  = 24
	extendedFlag = 1 << 31

	oneComponent   = 1
	fourComponents = 2
	modeShift      = 2
	selectionShift = 4
	fileShift      = 12
	rankShift      = 20
	indexShift     = 22 // and three bits more for each further index

	immediateIndex = 0
	relativeIndex  = 2
	summedIndex    = 3

	modifierToken = 1
	modifierShift = 6
)

// Container returns the parts that Direct3D needs of a compute shader. features has the bits of the FeaturesPart.
func (p Program) Container(features uint64) Container {
	const firstElementAt = 8
	emptySignature := bytesOf([]uint32{0, firstElementAt})
	c := Container{{InputsPart, emptySignature}, {OutputsPart, emptySignature}, {ProgramPart, p.Encode()}}
	if features != 0 {
		c = append(c, Part{FeaturesPart, little.AppendUint64(nil, features)})
	}
	return c
}

// Encode returns the data of the ProgramPart.
func (p Program) Encode() []byte {
	words := []uint32{computeShader<<stageShift | 5<<majorShift | uint32(p.Minor), 0}
	for _, in := range p.Instructions {
		words = in.appendTo(words)
	}
	words[1] = uint32(len(words))
	return bytesOf(words)
}

func (in Instruction) appendTo(words []uint32) []uint32 {
	start := len(words)
	words = append(words, uint32(in.Opcode)|in.Controls)
	if in.Opcode == CustomData {
		words = append(words, uint32(2+len(in.Words)))
		return append(words, in.Words...)
	}
	for _, token := range in.Extended {
		words[len(words)-1] |= extendedFlag
		words = append(words, token)
	}
	for _, o := range in.Operands {
		words = o.appendTo(words)
	}
	words = append(words, in.Words...)
	words[start] |= uint32(len(words)-start) << lengthShift
	return words
}

func (o Operand) appendTo(words []uint32) []uint32 {
	start := len(words)
	words = append(words, o.componentBits()|uint32(o.File)<<fileShift|uint32(len(o.Indices))<<rankShift)
	if o.Modifier != 0 {
		words[start] |= extendedFlag
		words = append(words, modifierToken|uint32(o.Modifier)<<modifierShift)
	}
	for i, index := range o.Indices {
		switch {
		case index.Relative == nil:
			words = append(words, index.Offset)
		case index.Offset == 0:
			words[start] |= relativeIndex << (indexShift + 3*i)
			words = index.Relative.appendTo(words)
		default:
			words[start] |= summedIndex << (indexShift + 3*i)
			words = index.Relative.appendTo(append(words, index.Offset))
		}
	}
	return append(words, o.Values[:o.immediateWords()]...)
}

func (o Operand) componentBits() uint32 {
	var chosen uint8
	switch o.Selection {
	case NoComponents:
		return 0
	case OneComponent:
		return oneComponent
	case Masked:
		chosen = o.Mask
	case Selected:
		chosen = o.Swizzle[0]
	case Swizzled:
		for i, c := range o.Swizzle {
			chosen |= c << (2 * i)
		}
	}
	return fourComponents | uint32(o.Selection-Masked)<<modeShift | uint32(chosen)<<selectionShift
}
