package bytecode

// Opcode names an instruction. Those that no compute shader can hold are left out.
type Opcode uint16

// Arithmetic on float32.
const (
	Add     Opcode = 0
	Mul     Opcode = 56
	Mad     Opcode = 50
	Div     Opcode = 14
	Rcp     Opcode = 129
	Sqrt    Opcode = 75
	Rsq     Opcode = 68
	Exp     Opcode = 25
	Log     Opcode = 47
	SinCos  Opcode = 77
	Min     Opcode = 51
	Max     Opcode = 52
	Frc     Opcode = 26
	RoundNE Opcode = 64
	RoundNI Opcode = 65
	RoundPI Opcode = 66
	RoundZ  Opcode = 67
	Dp2     Opcode = 15
	Dp3     Opcode = 16
	Dp4     Opcode = 17
	Eq      Opcode = 24
	Ne      Opcode = 57
	Lt      Opcode = 49
	Ge      Opcode = 29
)

// Arithmetic on integers and bits.
const (
	IAdd        Opcode = 30
	INeg        Opcode = 40
	IMul        Opcode = 38
	UMul        Opcode = 81
	IMad        Opcode = 35
	UMad        Opcode = 82
	UDiv        Opcode = 78
	UAddC       Opcode = 132
	USubB       Opcode = 133
	IMin        Opcode = 37
	IMax        Opcode = 36
	UMin        Opcode = 84
	UMax        Opcode = 83
	MSAD        Opcode = 213
	And         Opcode = 1
	Or          Opcode = 60
	Xor         Opcode = 87
	Not         Opcode = 59
	IShl        Opcode = 41
	IShr        Opcode = 42
	UShr        Opcode = 85
	CountBits   Opcode = 134
	FirstBitHi  Opcode = 135
	FirstBitLo  Opcode = 136
	FirstBitSHi Opcode = 137
	UBFE        Opcode = 138
	IBFE        Opcode = 139
	BFI         Opcode = 140
	BFRev       Opcode = 141
	IEq         Opcode = 32
	INe         Opcode = 39
	ILt         Opcode = 34
	IGe         Opcode = 33
	ULt         Opcode = 79
	UGe         Opcode = 80
)

// Arithmetic on float64.
const (
	DAdd Opcode = 191
	DMul Opcode = 194
	DDiv Opcode = 210
	DFMA Opcode = 211
	DRcp Opcode = 212
	DMin Opcode = 193
	DMax Opcode = 192
	DEq  Opcode = 195
	DNe  Opcode = 198
	DLt  Opcode = 197
	DGe  Opcode = 196
)

// Conversions and moves. A move's modifiers take its bits for a float.
const (
	FToI     Opcode = 27
	FToU     Opcode = 28
	FToD     Opcode = 202
	IToF     Opcode = 43
	IToD     Opcode = 216
	UToF     Opcode = 86
	UToD     Opcode = 217
	DToF     Opcode = 201
	DToI     Opcode = 214
	DToU     Opcode = 215
	F32ToF16 Opcode = 130
	F16ToF32 Opcode = 131
	Mov      Opcode = 54
	MovC     Opcode = 55
	SwapC    Opcode = 142
	DMov     Opcode = 199
	DMovC    Opcode = 200
)

// Control.
const (
	If        Opcode = 31
	Else      Opcode = 18
	EndIf     Opcode = 21
	Loop      Opcode = 48
	EndLoop   Opcode = 22
	Break     Opcode = 2
	BreakC    Opcode = 3
	Continue  Opcode = 7
	ContinueC Opcode = 8
	Switch    Opcode = 76
	Case      Opcode = 6
	Default   Opcode = 10
	EndSwitch Opcode = 23
	Label     Opcode = 44
	Call      Opcode = 4
	CallC     Opcode = 5
	Ret       Opcode = 62
	RetC      Opcode = 63
	Sync      Opcode = 190
	Nop       Opcode = 58
)

// Buffers and shared memory. The memory that is written counts as an output.
const (
	LdRaw            Opcode = 165
	LdStructured     Opcode = 167
	StoreRaw         Opcode = 166
	StoreStructured  Opcode = 168
	BufInfo          Opcode = 121
	AtomicIAdd       Opcode = 173
	AtomicAnd        Opcode = 169
	AtomicOr         Opcode = 170
	AtomicXor        Opcode = 171
	AtomicIMin       Opcode = 175
	AtomicIMax       Opcode = 174
	AtomicUMin       Opcode = 177
	AtomicUMax       Opcode = 176
	AtomicCmpStore   Opcode = 172
	ImmAtomicIAdd    Opcode = 180
	ImmAtomicAnd     Opcode = 181
	ImmAtomicOr      Opcode = 182
	ImmAtomicXor     Opcode = 183
	ImmAtomicIMin    Opcode = 187
	ImmAtomicIMax    Opcode = 186
	ImmAtomicUMin    Opcode = 189
	ImmAtomicUMax    Opcode = 188
	ImmAtomicExch    Opcode = 184
	ImmAtomicCmpExch Opcode = 185
	ImmAtomicAlloc   Opcode = 178
	ImmAtomicConsume Opcode = 179
)

// Textures and typed buffers.
const (
	Ld            Opcode = 45
	LdMS          Opcode = 46
	LdUAVTyped    Opcode = 163
	StoreUAVTyped Opcode = 164
	ResInfo       Opcode = 61
	SampleL       Opcode = 72
	SampleD       Opcode = 73
	SampleCLZ     Opcode = 71
	Gather4       Opcode = 109
	Gather4C      Opcode = 126
	Gather4PO     Opcode = 127
	Gather4POC    Opcode = 128
)

// Declarations. What follows their operand, if they have one, is plain words.
const (
	DclGlobalFlags        Opcode = 106
	DclThreadGroup        Opcode = 155
	DclInput              Opcode = 95
	DclTemps              Opcode = 104
	DclIndexableTemp      Opcode = 105
	DclConstantBuffer     Opcode = 89
	DclSampler            Opcode = 90
	DclResource           Opcode = 88
	DclResourceRaw        Opcode = 161
	DclResourceStructured Opcode = 162
	DclUAVTyped           Opcode = 156
	DclUAVRaw             Opcode = 157
	DclUAVStructured      Opcode = 158
	DclTGSMRaw            Opcode = 159
	DclTGSMStructured     Opcode = 160
	CustomData            Opcode = 53
)
