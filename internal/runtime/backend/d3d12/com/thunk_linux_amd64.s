//go:build !nogpu

#include "textflag.h"

GLOBL ·thunk(SB), NOPTR|RODATA, $8
DATA ·thunk(SB)/8, $callMicrosoft<>(SB)

// It is called by System V's convention, with a function in DI and the address of eight arguments in SI.
// Microsoft's convention saves every register that System V's does.
TEXT callMicrosoft<>(SB), NOSPLIT|NOFRAME, $0
	// Room for all eight, as the callee may spill the first four, and a word that aligns the stack.
	ADJSP $72
	MOVQ  32(SI), AX
	MOVQ  AX, 32(SP)
	MOVQ  40(SI), AX
	MOVQ  AX, 40(SP)
	MOVQ  48(SI), AX
	MOVQ  AX, 48(SP)
	MOVQ  56(SI), AX
	MOVQ  AX, 56(SP)
	MOVQ  0(SI), CX
	MOVQ  8(SI), DX
	MOVQ  16(SI), R8
	MOVQ  24(SI), R9
	CALL  DI
	ADJSP $-72
	RET
