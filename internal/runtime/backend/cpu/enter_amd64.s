#include "textflag.h"

// func enter(code uintptr, frame *byte)
//
// The frame size makes the assembler save BP, and leaves room for the two
// return addresses that are all the code puts on the stack. Go restores its
// other registers after any assembly function.
TEXT ·enter(SB), 0, $16-16
	MOVQ code+0(FP), AX
	MOVQ frame+8(FP), BP
	CALL AX
	RET
