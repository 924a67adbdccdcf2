// Package machine is what the processor targets share. It reduces kernel IR to
// what a target can select from, keeps the selected instructions as structured
// SSA, and gives their values registers.
//
// The code it makes is a leaf function with no stack. Everything that it keeps
// in memory lies in a frame, which the caller provides and which starts with a Header.
package machine

// Header is the start of a frame. The address of each buffer follows it.
type Header struct {
	Begin, End int64 // the chunk
	// Budget counts down at the top of long loops. At zero the code saves its
	// registers, sets Resume and returns, so that Go can collect garbage or cancel.
	Budget int64
	Resume uintptr // where a paused kernel goes on; the caller clears it
}

// Where the fields of a frame lie.
const (
	beginOffset = 8 * iota
	endOffset
	BudgetOffset
	ResumeOffset
	BuffersOffset
)

// FrameAlign is what a frame's address is a multiple of.
const FrameAlign = 128

// Program is a compiled kernel. It runs from the start of any page.
type Program struct {
	Code       []byte // constants, then instructions
	Entry      int    // where the kernel starts, and the instructions too
	Continue   int    // the entry for a kernel that has paused
	FrameBytes int
}

// Class is a kind of register.
type Class uint8

// Integers and scalar bools are General; floats and vectors are Vector. Vectors
// of bools are Mask where Rules.MaskRegisters says so.
const (
	General Class = iota
	Vector
	Mask

	classes = iota
)

// Registers is a set of registers.
type Registers uint64

// firstBit says where each class starts in Registers. Masks take the place of the
// last eight general registers, as no target has both.
var firstBit = [classes]int{General: 0, Vector: 32, Mask: 24}

// Register returns the set that holds register n of a class.
func Register(c Class, n int) Registers { return 1 << (firstBit[c] + n) }

// FirstRegisters returns the set of a class's registers below n.
func FirstRegisters(c Class, n int) Registers { return (1<<n - 1) << firstBit[c] }

// RegisterFile holds the registers of each class that values may have.
type RegisterFile [classes]Registers

// Places lists the registers.
func (f RegisterFile) Places() []Place {
	var places []Place
	for r := range (f[General] | f[Vector] | f[Mask]).all() {
		places = append(places, f.place(r))
	}
	return places
}

// place returns the register that a bit of Registers stands for.
func (f RegisterFile) place(bit int) Place {
	class := General
	for f[class]>>bit&1 == 0 {
		class++
	}
	return Place{InRegister, class, int64(bit - firstBit[class])}
}

// Storage is a kind of Place.
type Storage uint8

// The kinds of place.
const (
	nowhere    Storage = iota
	InRegister         // At is the register's number in its class
	InFrame            // At is a byte offset
	Constant           // At is a General value itself, or the offset of any other in the code
)

// Place is where a value is.
type Place struct {
	Storage Storage
	Class   Class
	At      int64
}

// Value is a virtual register, set once.
type Value struct {
	Class Class
	level int // how many blocks enclose its definition

	home     Place // where it is when it is in no register
	spilled  bool  // home is read, so the definition must write it
	used     bool
	born     int    // position of the definition; 0 for a value that starts in its home
	uses     []int  // positions still to come
	register int    // bit in Registers, or -1
	arrival  Place  // of a parameter or result: where the edges into it put it
	hint     *Value // the parameter or result that it is yielded to
}

// Instr is a few machine instructions that the allocator treats as one. What
// the allocator puts between two Instrs keeps the condition flags.
type Instr struct {
	Def  *Value   // may get the register of any use, the first for preference
	Uses []*Value // in registers, but see Memory
	// Memory has bit i set if Uses[i] may be in memory. At most one use will be.
	Memory uint8
	// Apart has bit i set if Def must not get the register of Uses[i].
	Apart    uint8
	Clobbers Registers // neither a use nor Def gets these
	Effect   bool      // keep it even if Def is not used
	Flags    bool      // it only sets the flags for the next Instr
	Emit     func(def Place, uses []Place)

	control *control
}

// Condition is a target's name for a state of the flags.
type Condition uint8

// Label is a position in the code.
type Label int

// control is a branch on the flags, with two blocks, or a loop, with one that
// repeats while the flags at its end hold.
type control struct {
	condition Condition
	blocks    []*block
	results   []*Value

	params, inits []*Value
	start, end    int
	outer         []*Value     // used in the loop and defined before it, the most used first
	pressure      [classes]int // registers of each class that the loop's own values need
	innermost     bool
}

func (c *control) isLoop() bool { return len(c.blocks) == 1 }

type block struct {
	instrs []*Instr
	yield  []*Value
}

// Assembler writes what the allocator adds to the selected instructions. None of it may change the flags.
type Assembler interface {
	// Start begins the code with its constants.
	Start(constants []byte)
	// Move copies a value. At least one of the places is a register.
	Move(to, from Place)
	NewLabel() Label
	// Bind puts a label here. hot marks the top of an innermost loop.
	Bind(l Label, hot bool)
	Jump(to Label)
	Return()
	// JumpIf jumps if the condition's truth is want.
	JumpIf(c Condition, want bool, to Label)
}

// Text is the part of an Assembler that is the same for every processor.
type Text struct {
	Code   []byte
	Labels []int // where each is in Code
}

// Start implements Assembler.
func (t *Text) Start(constants []byte) { t.Code = constants }

// NewLabel implements Assembler.
func (t *Text) NewLabel() Label {
	t.Labels = append(t.Labels, 0)
	return Label(len(t.Labels) - 1)
}
