#include "textflag.h"

// func enter(code uintptr, frame *byte)
TEXT ·enter(SB), 0, $16-16
	MOVD code+0(FP), R0
	MOVD frame+8(FP), R26
	ISB  $15 // Another core may have written the code.
	CALL (R0)
	RET
