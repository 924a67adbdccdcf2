package arm64

import "github.com/weft/weft/internal/target/machine"

// Bits that choose a form of an instruction.
const (
	wide     opcode = 1 << 31 // 64-bit general registers
	double   opcode = 1 << 22 // a float64 scalar
	unsigned opcode = 1 << 29 // of a vector instruction that has both forms

	registerFields opcode = 0x001f03ff // d, n and m

	isLoad         opcode = 1 << 22
	scaledOffset   opcode = 1 << 24
	registerOffset opcode = 0x00206800
)

// Instructions on general registers.
const (
	add    opcode = 0x0b000000
	sub    opcode = 0x4b000000
	subs   opcode = 0x6b000000
	addBy  opcode = 0x11000000
	subBy  opcode = 0x51000000
	subsBy opcode = 0x71000000
	and    opcode = 0x0a000000
	orr    opcode = 0x2a000000
	eor    opcode = 0x4a000000
	mul    opcode = 0x1b007c00
	smull  opcode = 0x9b207c00
	umull  opcode = 0x9ba07c00
	smulh  opcode = 0x9b407c00
	umulh  opcode = 0x9bc07c00
	udiv   opcode = 0x1ac00800
	sdiv   opcode = 0x1ac00c00
	lslv   opcode = 0x1ac02000
	lsrv   opcode = 0x1ac02400
	asrv   opcode = 0x1ac02800
	clz    opcode = 0x5ac01000
	csel   opcode = 0x1a800000
	cset   opcode = 0x1a9f07e0 // takes the opposite condition
	sxtw   opcode = 0x93407c00
	lsr32  opcode = 0xd360fc00
	movn   opcode = 0x92800000
	movz   opcode = 0xd2800000
	movk   opcode = 0xf2800000
	adr    opcode = 0x10000000
	adrp   opcode = 0x90000000

	branch   opcode = 0x14000000
	branchIf opcode = 0x54000000
	cbnz     opcode = 0x35000000
	br       opcode = 0xd61f0000
	ret      opcode = 0xd65f03c0
	nop      opcode = 0xd503201f
	dmbInner opcode = 0xd5033bbf // a fence among all cores
)

// Stores. With isLoad they are loads that extend with zeros.
const (
	strB  opcode = 0x38000000
	strH  opcode = 0x78000000
	strW  opcode = 0xb8000000
	strX  opcode = 0xf8000000
	strS  opcode = 0xbc000000
	strD  opcode = 0xfc000000
	strQ  opcode = 0x3c800000
	ldrsb opcode = 0x38c00000
	ldrsh opcode = 0x78c00000
	prfm  opcode = 0xf8800000
	ldaxr opcode = 0x885ffc00 // these two take bit 30 for 64 bits
	stlxr opcode = 0x8800fc00
)

// Instructions on one float.
const (
	fmul      opcode = 0x1e200800
	fdiv      opcode = 0x1e201800
	fadd      opcode = 0x1e202800
	fsub      opcode = 0x1e203800
	fmax      opcode = 0x1e204800
	fmin      opcode = 0x1e205800
	fabs      opcode = 0x1e20c000
	fneg      opcode = 0x1e214000
	fsqrt     opcode = 0x1e21c000
	frintn    opcode = 0x1e244000
	frintp    opcode = 0x1e24c000
	frintm    opcode = 0x1e254000
	frintz    opcode = 0x1e25c000
	fmadd     opcode = 0x1f000000
	fcmp      opcode = 0x1e202000
	fcsel     opcode = 0x1e200c00
	fcvtToD   opcode = 0x1e22c000
	fcvtFromD opcode = 0x1e624000
	fcvtToH   opcode = 0x1e23c000
	fcvtFromH opcode = 0x1ee24000
	scvtf     opcode = 0x1e220000
	ucvtf     opcode = 0x1e230000
	fcvtzs    opcode = 0x1e380000
	fcvtzu    opcode = 0x1e390000
	fmovOut   opcode = 0x1e260000
	fmovIn    opcode = 0x1e270000
)

// Instructions on four lanes.
const (
	faddV      opcode = 0x4e20d400
	fsubV      opcode = 0x4ea0d400
	fmulV      opcode = 0x6e20dc00
	fdivV      opcode = 0x6e20fc00
	fmaxV      opcode = 0x4e20f400
	fminV      opcode = 0x4ea0f400
	fabsV      opcode = 0x4ea0f800
	fnegV      opcode = 0x6ea0f800
	fsqrtV     opcode = 0x6ea1f800
	frintnV    opcode = 0x4e218800
	frintpV    opcode = 0x4ea18800
	frintmV    opcode = 0x4e219800
	frintzV    opcode = 0x4ea19800
	fmlaV      opcode = 0x4e20cc00
	fmlaByLane opcode = 0x4f801000
	fcmeqV     opcode = 0x4e20e400
	fcmgeV     opcode = 0x6e20e400
	fcmgtV     opcode = 0x6ea0e400
	scvtfV     opcode = 0x4e21d800
	fcvtzsV    opcode = 0x4ea1b800
	fcvtn      opcode = 0x0e216800
	fcvtl      opcode = 0x0e217800

	addV     opcode = 0x4ea08400
	subV     opcode = 0x6ea08400
	mulV     opcode = 0x4ea09c00
	smaxV    opcode = 0x4ea06400
	sminV    opcode = 0x4ea06c00
	absV     opcode = 0x4ea0b800
	negV     opcode = 0x6ea0b800
	sshlV    opcode = 0x4ea04400
	shlByV   opcode = 0x4f205400
	sshrByV  opcode = 0x4f000400
	smullV   opcode = 0x0ea0c000
	smull2V  opcode = 0x4ea0c000
	smullH   opcode = 0x0e60c000
	smull2H  opcode = 0x4e60c000
	smullB   opcode = 0x0e20c000
	smull2B  opcode = 0x4e20c000
	saddlpH  opcode = 0x4e602800
	sdot     opcode = 0x4e809400
	addpV    opcode = 0x4ea0bc00
	uzp2V    opcode = 0x4e805800
	cmeqV    opcode = 0x6ea08c00
	cmgtV    opcode = 0x4ea03400
	cmgeV    opcode = 0x4ea03c00
	andV     opcode = 0x4e201c00
	orrV     opcode = 0x4ea01c00
	eorV     opcode = 0x6e201c00
	notV     opcode = 0x6e205800
	bsl      opcode = 0x6e601c00
	moviZero opcode = 0x6f00e400
	cnt      opcode = 0x0e205800
	addv     opcode = 0x0e31b800

	dupLane    opcode = 0x4e040400 // these five take a lane at bit 19
	dupGeneral opcode = 0x4e040c00
	insLane    opcode = 0x6e040400
	insGeneral opcode = 0x4e041c00
	umov       opcode = 0x0e043c00
	umovHalf   opcode = 0x0e023c00
	rev64V     opcode = 0x4ea00800
	swapHalves opcode = 0x6e004000 // ext by eight bytes
	xtnToH     opcode = 0x0e612800
	xtnToB     opcode = 0x0e212800
	sxtlFromB  opcode = 0x0f08a400
	sxtlFromH  opcode = 0x0f10a400
)

// The conditions. Flipping the lowest bit gives the opposite one.
const (
	equal       machine.Condition = 0x0
	notEqual    machine.Condition = 0x1
	lower       machine.Condition = 0x3 // also "less" for floats, as lowerOrSame is "less or equal"
	lowerOrSame machine.Condition = 0x9
	less        machine.Condition = 0xb
	lessOrEqual machine.Condition = 0xd
)
