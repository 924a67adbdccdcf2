package x86

import "github.com/weft/weft/internal/target/machine"

// A kernel pauses by saving every register in its frame and returning. It may go on in another thread.

// savedRegisterBytes is the room that a pause gives each register but the tiles.
const savedRegisterBytes = 64

func (s *selector) savedBytes() int {
	return len(s.tiles)*tileBytes + (len(s.registers().Places())+1)*savedRegisterBytes
}

func (s *selector) tick() *value {
	return s.Add(&instr{Effect: true, Emit: func(place, []place) {
		on := s.asm.NewLabel()
		s.asm.arithmetic(sub|wide, inFrame(machine.BudgetOffset), 1)
		s.asm.JumpIf(notEqual, true, on)
		s.asm.call(s.pause)
		s.asm.Bind(on, false)
	}})
}

// writePause writes the routine that Tick calls, and then the entry that undoes it, whose position it returns.
func (s *selector) writePause(saved int) (entry int) {
	a := &s.asm
	resume := inFrame(saved)
	savedTiles := saved + savedRegisterBytes
	savedRegisters := savedTiles + len(s.tiles)*tileBytes
	eachRegister := func(move func(register, slot place)) {
		for i, register := range s.registers().Places() {
			at := savedRegisters + i*savedRegisterBytes
			move(register, place{Storage: machine.InFrame, Class: register.Class, At: int64(at)})
		}
	}
	a.Bind(s.pause, false)
	a.legacy(pop, 0, inFrame(machine.ResumeOffset))
	eachRegister(func(register, slot place) { a.Move(slot, register) })
	s.transferTiles(tilestored, savedTiles)
	a.Return()

	entry = len(a.Code)
	a.configureTiles()
	s.transferTiles(tileloadd, savedTiles)
	a.legacy(mov|wide, rax, inFrame(machine.ResumeOffset))
	a.legacy(movStore|wide, rax, resume)
	a.legacy(movImmediate|wide, 0, inFrame(machine.ResumeOffset), dword(0)...)
	eachRegister(a.Move)
	a.legacy(jumpThrough, 4, resume)
	return entry
}
