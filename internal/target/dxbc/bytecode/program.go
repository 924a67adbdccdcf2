package bytecode

// Program is a compute shader's instructions, declarations first.
type Program struct {
	Minor        int // of shader model 5
	Instructions []Instruction
}

// Instruction is one instruction or declaration.
type Instruction struct {
	Opcode   Opcode
	Controls uint32   // the bits of the first word whose meaning depends on the opcode, in their places
	Extended []uint32 // the extended opcode tokens, without the bit that chains them
	Operands []Operand
	Words    []uint32 // what follows the operands of a declaration
}

// The bits of Instruction.Controls.
const (
	Saturate = 1 << 13  // clamp a float result to [0, 1]
	NonZero  = 1 << 18  // a test passes for anything but zero, and not for zero
	Precise  = 15 << 19 // a bit for each component that may not be refactored

	SyncThreads      = 1 << 11
	SyncShared       = 1 << 12
	SyncGroupMemory  = 1 << 13
	SyncDeviceMemory = 1 << 14

	RefactoringAllowed = 1 << 11 // of DclGlobalFlags, as are the next two
	Doubles            = 1 << 12
	DoubleExtensions   = 1 << 17

	GloballyCoherent = 1 << 16 // of a UAV's declaration
)

// The bits of the FeaturesPart, which is one 64-bit word.
const (
	FeatureDoubles          = 0x1
	Feature64UAVs           = 0x8
	FeatureDoubleExtensions = 0x20
)

// The kinds of extended opcode token, which are its low six bits.
const (
	ExtendedOffsets    = 1
	ExtendedDimension  = 2
	ExtendedReturnType = 3
)

// The limits of shader model 5.
const (
	MaxTemps        = 4096 // r and x registers together
	MaxNesting      = 64
	MaxSharedBytes  = 32 << 10
	MaxGroupThreads = 1024
	MaxGroupDepth   = 64 // threads along axis 2
	MaxGroups       = 65535
	MaxConstantRows = 4096 // of four words, in a constant buffer
	MaxStride       = 2048 // bytes in an element of a structured buffer
)

// Dimension is the shape of a typed resource.
type Dimension uint8

// The dimensions.
const (
	Buffer Dimension = iota + 1
	Texture1D
	Texture2D
	Texture2DMS
	Texture3D
	TextureCube
	Texture1DArray
	Texture2DArray
	Texture2DMSArray
	TextureCubeArray
	RawBuffer
)

// ReturnType is how a typed resource's components reach a shader.
type ReturnType uint8

// The return types.
const (
	UNorm ReturnType = iota + 1
	SNorm
	SInt
	UInt
	Float
	Mixed
)

// File is a set of registers, or a kind of immediate.
type File uint8

// The files that a compute shader has.
const (
	Temp                    File = 0
	IndexableTemp           File = 3
	Immediate32             File = 4
	Immediate64             File = 5
	Sampler                 File = 6
	Resource                File = 7
	ConstantBuffer          File = 8
	ImmediateConstantBuffer File = 9
	LabelNumber             File = 10
	Null                    File = 13
	UAV                     File = 30
	Shared                  File = 31
	ThreadID                File = 32
	GroupID                 File = 33
	ThreadIDInGroup         File = 34
	ThreadIndexInGroup      File = 36
)

// Selection is how an operand names its components.
type Selection uint8

// The selections.
const (
	NoComponents Selection = iota
	OneComponent
	Masked   // Operand.Mask has those that are written
	Swizzled // Operand.Swizzle has one to read for each
	Selected // the same, and all four are equal
)

// The bits of Operand.Modifier. The magnitude is taken first.
const (
	Negate   = 1
	Absolute = 2
)

// Operand is a register or an immediate.
type Operand struct {
	File      File
	Selection Selection
	Mask      uint8
	Swizzle   [4]uint8
	Modifier  uint8
	Indices   []Index
	Values    [4]uint32 // an immediate's words
}

// Index is one of the numbers that find a register in its file.
type Index struct {
	Offset   uint32
	Relative *Operand // added to Offset, unless nil
}

// Identity is the swizzle that leaves each component in its place.
var Identity = [4]uint8{0, 1, 2, 3}

// Register returns an operand with no components.
func Register(file File, indices ...uint32) Operand {
	o := Operand{File: file}
	for _, index := range indices {
		o.Indices = append(o.Indices, Index{Offset: index})
	}
	return o
}

// Literal returns an immediate of one word.
func Literal(word uint32) Operand {
	return Operand{File: Immediate32, Selection: OneComponent, Values: [4]uint32{word}}
}

// WithMask returns o as an output.
func (o Operand) WithMask(mask uint8) Operand {
	o.Selection = Masked
	o.Mask = mask
	return o
}

// WithSwizzle returns o as an input of four components.
func (o Operand) WithSwizzle(swizzle [4]uint8) Operand {
	o.Selection = Swizzled
	o.Swizzle = swizzle
	return o
}

// Component returns one component of o's register, as an input.
func (o Operand) Component(c uint8) Operand {
	o.Selection = Selected
	o.Swizzle = [4]uint8{c, c, c, c}
	return o
}

// immediateWords counts the words that follow an immediate's token.
func (o Operand) immediateWords() int {
	switch {
	case o.File != Immediate32 && o.File != Immediate64, o.Selection == NoComponents:
		return 0
	case o.Selection != OneComponent:
		return 4
	case o.File == Immediate64:
		return 2
	}
	return 1
}

// Literal returns component c of an immediate. One with a single number has that in each.
func (o Operand) Literal(c int) uint32 { return o.Values[c%max(o.immediateWords(), 1)] }
