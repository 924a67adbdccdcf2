package x86

import "github.com/weft/weft/internal/target/machine"

// opcode is an instruction's last opcode byte, and the fields of its prefixes.
type opcode uint32

const (
	p66 opcode = 1 << 8
	pF3 opcode = 2 << 8
	pF2 opcode = 3 << 8

	prefixBits = pF2

	t0F   opcode = 1 << 10
	t0F38 opcode = 2 << 10
	t0F3A opcode = 3 << 10

	wide         opcode = 1 << 12 // the W bit of any prefix
	evexWide     opcode = 1 << 13 // a W bit that EVEX needs and VEX ignores
	byteRegister opcode = 1 << 14 // without a REX prefix, registers 4 to 7 would be ah to bh

	// The length of the vectors.
	xmm opcode = 0
	ymm opcode = 1 << 15
	zmm opcode = 2 << 15

	// The size of a memory operand that is no whole vector. EVEX counts short offsets in it.
	memoryHalf    opcode = 1 << 17
	memoryQuarter opcode = 2 << 17
	memory4       opcode = 3 << 17
	memory8       opcode = 4 << 17
	memoryBits    opcode = 7 << 17

	broadcast opcode = 1 << 20 // the memory operand is one element, for every lane
	zeroing   opcode = 1 << 21 // lanes that the mask turns off become zero
	maskShift        = 22
)

// under returns the bits that put an instruction under a mask register.
func under(mask machine.Place) opcode { return opcode(mask.At) << maskShift }

func (op opcode) memoryBytes() int32 {
	whole := int32(xmmBytes) << (op & (ymm | zmm) / ymm)
	switch op & memoryBits {
	case memoryHalf:
		return whole / 2
	case memoryQuarter:
		return whole / 4
	case memory4:
		return 4
	case memory8:
		return 8
	}
	return whole
}

func (op opcode) mask() byte   { return byte(op >> maskShift & 7) }
func (op opcode) prefix() byte { return byte(op >> 8 & 3) }
func (op opcode) table() byte  { return byte(op >> 10 & 3) }
func (op opcode) w() byte      { return byte(op >> 12 & 1) }

// Instructions on general registers.
const (
	add          opcode = 0x03
	or           opcode = 0x0b
	and          opcode = 0x23
	sub          opcode = 0x2b
	xor          opcode = 0x33
	cmp          opcode = 0x3b
	mov          opcode = 0x8b
	movStore     opcode = 0x89
	movStoreByte        = byteRegister | 0x88
	movImmediate opcode = 0xc7
	movsxd              = wide | 0x63
	movzxByte           = byteRegister | t0F | 0xb6
	movzxWord           = t0F | 0xb7
	movsxByte           = byteRegister | t0F | 0xbe
	movsxWord           = t0F | 0xbf
	lea          opcode = 0x8d
	imul                = t0F | 0xaf
	imulBy       opcode = 0x69
	cmov                = t0F | 0x40                // plus a condition
	set                 = byteRegister | t0F | 0x90 // plus a condition
	popcnt              = pF3 | t0F | 0xb8
	lzcnt               = pF3 | t0F | 0xbd
	xadd                = t0F | 0xc1
	cmpxchg             = t0F | 0xb1
	prefetch            = t0F | 0x18 // digit 1
	pop          opcode = 0x8f       // digit 0
	jumpThrough  opcode = 0xff       // digit 4
	shiftBy      opcode = 0xc1       // digits below
	unaryGroup   opcode = 0xf7       // digits below

	shlx = p66 | t0F38 | 0xf7 // these three take VEX
	sarx = pF3 | t0F38 | 0xf7
	shrx = pF2 | t0F38 | 0xf7

	lockPrefix = 0xf0
	cdq        = 0x99
)

// Digits that choose among the instructions of one opcode.
const (
	digitShl, digitShr, digitSar                       = 4, 5, 7
	digitNeg, digitMul, digitImul, digitDiv, digitIdiv = 3, 4, 5, 6, 7
	digitPsrl, digitPsra, digitPsll                    = 2, 4, 6
)

// Instructions on vector registers. Those named ps take formOf to work on other floats.
const (
	vmovups      = t0F | 0x10
	vmovupsStore = t0F | 0x11
	vsqrtps      = t0F | 0x51
	vandps       = t0F | 0x54
	vandnps      = t0F | 0x55
	vorps        = t0F | 0x56
	vxorps       = t0F | 0x57
	vaddps       = t0F | 0x58
	vmulps       = t0F | 0x59
	vshufps      = t0F | 0xc6
	vmovmskps    = t0F | 0x50
	vcvtps2pd    = t0F | 0x5a
	vsubps       = t0F | 0x5c
	vminps       = t0F | 0x5d
	vdivps       = t0F | 0x5e
	vmaxps       = t0F | 0x5f
	vcmpps       = t0F | 0xc2

	vcvtsi2s   = t0F | 0x2a // these two need pF3 or pF2
	vcvtts2si  = t0F | 0x2c
	vcvtdq2ps  = t0F | 0x5b
	vcvttps2dq = pF3 | t0F | 0x5b
	vcvtpd2ps  = evexWide | p66 | t0F | 0x5a
	vcvtdq2pd  = memoryHalf | pF3 | t0F | 0xe6
	vcvttpd2dq = evexWide | p66 | t0F | 0xe6
	vcvtph2ps  = memoryHalf | p66 | t0F38 | 0x13
	vcvtps2ph  = memoryHalf | p66 | t0F3A | 0x1d
	vroundps   = p66 | t0F3A | 0x08 // plus 1 for pd, 2 for ss, 3 for sd

	vfmadd132ps = p66 | t0F38 | 0x98 // plus 1 for ss; wide for pd and sd
	vfmadd213ps = p66 | t0F38 | 0xa8
	vfmadd231ps = p66 | t0F38 | 0xb8

	vpaddd     = p66 | t0F | 0xfe
	vpsubd     = p66 | t0F | 0xfa
	vpaddq     = evexWide | p66 | t0F | 0xd4
	vpsubq     = evexWide | p66 | t0F | 0xfb
	vpmaddubsw = p66 | t0F38 | 0x04
	vpdpbusd   = p66 | t0F38 | 0x50
	vpdpwssd   = p66 | t0F38 | 0x52
	vpmulld    = p66 | t0F38 | 0x40
	vpmaddwd   = p66 | t0F | 0xf5
	vpmuldq    = evexWide | p66 | t0F38 | 0x28
	vpmuludq   = evexWide | p66 | t0F | 0xf4
	vpminsd    = p66 | t0F38 | 0x39
	vpminud    = p66 | t0F38 | 0x3b
	vpmaxsd    = p66 | t0F38 | 0x3d
	vpmaxud    = p66 | t0F38 | 0x3f
	vpabsd     = p66 | t0F38 | 0x1e
	vpcmpeqd   = p66 | t0F | 0x76
	vpcmpgtd   = p66 | t0F | 0x66
	vpcmpeqq   = p66 | t0F38 | 0x29
	vpcmpgtq   = p66 | t0F38 | 0x37
	vpshiftwBy = p66 | t0F | 0x71
	vpshiftqBy = evexWide | p66 | t0F | 0x73
	vpshiftdBy = p66 | t0F | 0x72
	vpsrlvd    = p66 | t0F38 | 0x45
	vpsravd    = p66 | t0F38 | 0x46
	vpsllvd    = p66 | t0F38 | 0x47

	vmovd        = p66 | t0F | 0x6e
	vmovdStore   = p66 | t0F | 0x7e
	vpextrd      = p66 | t0F3A | 0x16
	vpinsrd      = p66 | t0F3A | 0x22
	vunpcklpd    = evexWide | p66 | t0F | 0x14
	vinsertps    = memory4 | p66 | t0F3A | 0x21
	vinsertf128  = memoryHalf | ymm | p66 | t0F3A | 0x18
	vextractf128 = p66 | t0F3A | 0x19 // only into a register
	vperm2f128   = ymm | p66 | t0F3A | 0x06
	vpermq       = ymm | wide | p66 | t0F3A // its last byte is 0
	vpshufd      = p66 | t0F | 0x70
	vpshufb      = p66 | t0F38 // its last byte is 0
	vpunpckldq   = p66 | t0F | 0x62
	vpblendd     = p66 | t0F3A | 0x02
	vblendvps    = p66 | t0F3A | 0x4a
	vbroadcastsd = memory8 | evexWide | p66 | t0F38 | 0x19
	vbroadcastss = memory4 | p66 | t0F38 | 0x18

	vpmovsxbd       = memoryQuarter | p66 | t0F38 | 0x21
	vpmovsxwd       = memoryHalf | p66 | t0F38 | 0x23
	vpmovzxbd       = memoryQuarter | p66 | t0F38 | 0x31
	vpmovsxdq       = memoryHalf | p66 | t0F38 | 0x25
	vpmovzxdq       = memoryHalf | p66 | t0F38 | 0x35
	vpmovzxwd       = memoryHalf | p66 | t0F38 | 0x33
	vmaskmovps      = p66 | t0F38 | 0x2c
	vmaskmovpsStore = p66 | t0F38 | 0x2e
	vgatherdps      = p66 | t0F38 | 0x92 // plus 1 for 64-bit indices; wide for pd
)

// Instructions that only AVX-512 has.
const (
	vblendmps   = p66 | t0F38 | 0x65
	vpcmpd      = p66 | t0F3A | 0x1f
	vpcmpud     = p66 | t0F3A | 0x1e
	vpabsq      = wide | p66 | t0F38 | 0x1f
	vscatterdps = p66 | t0F38 | 0xa2 // in the forms of vgatherdps

	vcvtudq2ps = pF2 | t0F | 0x7a
	vcvtudq2pd = memoryHalf | pF3 | t0F | 0x7a
	vcvtqq2ps  = wide | t0F | 0x5b
	vcvtqq2pd  = wide | pF3 | t0F | 0xe6
	vcvtuqq2ps = wide | pF2 | t0F | 0x7a
	vcvtuqq2pd = wide | pF3 | t0F | 0x7a
	vcvttps2qq = memoryHalf | p66 | t0F | 0x7a
	vcvttpd2qq = wide | p66 | t0F | 0x7a
	vpmovdb    = memoryQuarter | pF3 | t0F38 | 0x31
	vpmovdw    = memoryHalf | pF3 | t0F38 | 0x33
	vpmovqd    = memoryHalf | pF3 | t0F38 | 0x35

	vinsertf32x8  = memoryHalf | zmm | p66 | t0F3A | 0x1a
	vextractf32x8 = memoryHalf | zmm | p66 | t0F3A | 0x1b
	vshuff32x4    = p66 | t0F3A | 0x23

	vpbroadcastdFromGeneral = p66 | t0F38 | 0x7c
)

// Instructions on mask registers, which take VEX.
const (
	kandw            = ymm | t0F | 0x41
	kandnw           = ymm | t0F | 0x42
	knotw            = t0F | 0x44
	korw             = ymm | t0F | 0x45
	kxnorw           = ymm | t0F | 0x46
	kxorw            = ymm | t0F | 0x47
	kunpckbw         = ymm | p66 | t0F | 0x4b
	kshiftrw         = wide | p66 | t0F3A | 0x30
	kmovw            = t0F | 0x90
	kmovwStore       = t0F | 0x91
	kmovwFromGeneral = t0F | 0x92
	kmovwToGeneral   = t0F | 0x93
)

// Instructions on tiles, which take VEX.
const (
	ldtilecfg   = t0F38 | 0x49
	tilerelease = t0F38 | 0x49 // with a register where ldtilecfg has memory
	tilezero    = pF2 | t0F38 | 0x49
	tileloadd   = pF2 | t0F38 | 0x4b
	tilestored  = pF3 | t0F38 | 0x4b
	tdpbf16ps   = pF3 | t0F38 | 0x5c
	tdpbuud     = t0F38 | 0x5e
	tdpbusd     = p66 | t0F38 | 0x5e
	tdpbsud     = pF3 | t0F38 | 0x5e
	tdpbssd     = pF2 | t0F38 | 0x5e
)

// The conditions. Flipping the lowest bit gives the opposite one.
const (
	below        machine.Condition = 0x2
	equal        machine.Condition = 0x4
	notEqual     machine.Condition = 0x5
	belowOrEqual machine.Condition = 0x6
	less         machine.Condition = 0xc
	lessOrEqual  machine.Condition = 0xe
)
