package bytecode

import (
	"fmt"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Class is a family of instructions.
type Class uint8

// The classes. An opcode that the table lacks has none.
const (
	Arithmetic Class = iota + 1
	Control
	Access
	Atomic
	Texture
	Declaration
)

// Form is what the table says of an instruction.
type Form struct {
	Name            string
	Class           Class
	Outputs, Inputs int // counts of operands; the outputs come first
	// Takes and Gives are the types of the inputs and the outputs. A Bool is a word of ones or of zeros.
	Takes, Gives tensor.DType
	// Op is the instruction of kernel IR that means the same, or for an atomic the way that it combines.
	Op ir.Op
}

const (
	f32  = tensor.Float32
	f64  = tensor.Float64
	i32  = tensor.Int32
	u32  = tensor.Uint32
	mask = tensor.Bool
)

// table serves both ways: the target looks up an opcode by its meaning, and the reader a meaning by its opcode.
var table = [...]Form{
	Add:     {"add", Arithmetic, 1, 2, f32, f32, ir.Add},
	Mul:     {"mul", Arithmetic, 1, 2, f32, f32, ir.Mul},
	Mad:     {"mad", Arithmetic, 1, 3, f32, f32, ir.FMA},
	Div:     {"div", Arithmetic, 1, 2, f32, f32, ir.Div},
	Rcp:     {"rcp", Arithmetic, 1, 1, f32, f32, ir.RecipEstimate},
	Sqrt:    {"sqrt", Arithmetic, 1, 1, f32, f32, ir.Sqrt},
	Rsq:     {"rsq", Arithmetic, 1, 1, f32, f32, ir.RsqrtEstimate},
	Exp:     {"exp", Arithmetic, 1, 1, f32, f32, ir.Exp2Estimate},
	Log:     {"log", Arithmetic, 1, 1, f32, f32, ""},
	SinCos:  {"sincos", Arithmetic, 2, 1, f32, f32, ""},
	Min:     {"min", Arithmetic, 1, 2, f32, f32, ""},
	Max:     {"max", Arithmetic, 1, 2, f32, f32, ""},
	Frc:     {"frc", Arithmetic, 1, 1, f32, f32, ""},
	RoundNE: {"round_ne", Arithmetic, 1, 1, f32, f32, ir.RoundEven},
	RoundNI: {"round_ni", Arithmetic, 1, 1, f32, f32, ir.Floor},
	RoundPI: {"round_pi", Arithmetic, 1, 1, f32, f32, ir.Ceil},
	RoundZ:  {"round_z", Arithmetic, 1, 1, f32, f32, ir.Trunc},
	Dp2:     {"dp2", Arithmetic, 1, 2, f32, f32, ""},
	Dp3:     {"dp3", Arithmetic, 1, 2, f32, f32, ""},
	Dp4:     {"dp4", Arithmetic, 1, 2, f32, f32, ""},
	Eq:      {"eq", Arithmetic, 1, 2, f32, mask, ir.Eq},
	Ne:      {"ne", Arithmetic, 1, 2, f32, mask, ir.Ne},
	Lt:      {"lt", Arithmetic, 1, 2, f32, mask, ir.Lt},
	Ge:      {"ge", Arithmetic, 1, 2, f32, mask, ""},

	IAdd:        {"iadd", Arithmetic, 1, 2, i32, i32, ir.Add},
	INeg:        {"ineg", Arithmetic, 1, 1, i32, i32, ir.Neg},
	IMul:        {"imul", Arithmetic, 2, 2, i32, i32, ""},
	UMul:        {"umul", Arithmetic, 2, 2, u32, u32, ""},
	IMad:        {"imad", Arithmetic, 1, 3, i32, i32, ""},
	UMad:        {"umad", Arithmetic, 1, 3, u32, u32, ""},
	UDiv:        {"udiv", Arithmetic, 2, 2, u32, u32, ""},
	UAddC:       {"uaddc", Arithmetic, 2, 2, u32, u32, ""},
	USubB:       {"usubb", Arithmetic, 2, 2, u32, u32, ""},
	IMin:        {"imin", Arithmetic, 1, 2, i32, i32, ir.Min},
	IMax:        {"imax", Arithmetic, 1, 2, i32, i32, ir.Max},
	UMin:        {"umin", Arithmetic, 1, 2, u32, u32, ir.Min},
	UMax:        {"umax", Arithmetic, 1, 2, u32, u32, ir.Max},
	MSAD:        {"msad", Arithmetic, 1, 3, u32, u32, ""},
	And:         {"and", Arithmetic, 1, 2, u32, u32, ir.And},
	Or:          {"or", Arithmetic, 1, 2, u32, u32, ir.Or},
	Xor:         {"xor", Arithmetic, 1, 2, u32, u32, ir.Xor},
	Not:         {"not", Arithmetic, 1, 1, u32, u32, ir.Not},
	IShl:        {"ishl", Arithmetic, 1, 2, i32, i32, ir.Shl},
	IShr:        {"ishr", Arithmetic, 1, 2, i32, i32, ir.Shr},
	UShr:        {"ushr", Arithmetic, 1, 2, u32, u32, ir.Shr},
	CountBits:   {"countbits", Arithmetic, 1, 1, u32, u32, ir.PopCount},
	FirstBitHi:  {"firstbit_hi", Arithmetic, 1, 1, u32, u32, ""},
	FirstBitLo:  {"firstbit_lo", Arithmetic, 1, 1, u32, u32, ""},
	FirstBitSHi: {"firstbit_shi", Arithmetic, 1, 1, i32, u32, ""},
	UBFE:        {"ubfe", Arithmetic, 1, 3, u32, u32, ""},
	IBFE:        {"ibfe", Arithmetic, 1, 3, i32, i32, ""},
	BFI:         {"bfi", Arithmetic, 1, 4, u32, u32, ""},
	BFRev:       {"bfrev", Arithmetic, 1, 1, u32, u32, ""},
	IEq:         {"ieq", Arithmetic, 1, 2, i32, mask, ir.Eq},
	INe:         {"ine", Arithmetic, 1, 2, i32, mask, ir.Ne},
	ILt:         {"ilt", Arithmetic, 1, 2, i32, mask, ir.Lt},
	IGe:         {"ige", Arithmetic, 1, 2, i32, mask, ""},
	ULt:         {"ult", Arithmetic, 1, 2, u32, mask, ir.Lt},
	UGe:         {"uge", Arithmetic, 1, 2, u32, mask, ""},

	DAdd: {"dadd", Arithmetic, 1, 2, f64, f64, ir.Add},
	DMul: {"dmul", Arithmetic, 1, 2, f64, f64, ir.Mul},
	DDiv: {"ddiv", Arithmetic, 1, 2, f64, f64, ir.Div},
	DFMA: {"dfma", Arithmetic, 1, 3, f64, f64, ir.FMA},
	DRcp: {"drcp", Arithmetic, 1, 1, f64, f64, ""},
	DMin: {"dmin", Arithmetic, 1, 2, f64, f64, ""},
	DMax: {"dmax", Arithmetic, 1, 2, f64, f64, ""},
	DEq:  {"deq", Arithmetic, 1, 2, f64, mask, ir.Eq},
	DNe:  {"dne", Arithmetic, 1, 2, f64, mask, ir.Ne},
	DLt:  {"dlt", Arithmetic, 1, 2, f64, mask, ir.Lt},
	DGe:  {"dge", Arithmetic, 1, 2, f64, mask, ""},

	FToI:     {"ftoi", Arithmetic, 1, 1, f32, i32, ir.Convert},
	FToU:     {"ftou", Arithmetic, 1, 1, f32, u32, ir.Convert},
	FToD:     {"ftod", Arithmetic, 1, 1, f32, f64, ir.Convert},
	IToF:     {"itof", Arithmetic, 1, 1, i32, f32, ir.Convert},
	IToD:     {"itod", Arithmetic, 1, 1, i32, f64, ir.Convert},
	UToF:     {"utof", Arithmetic, 1, 1, u32, f32, ir.Convert},
	UToD:     {"utod", Arithmetic, 1, 1, u32, f64, ir.Convert},
	DToF:     {"dtof", Arithmetic, 1, 1, f64, f32, ir.Convert},
	DToI:     {"dtoi", Arithmetic, 1, 1, f64, i32, ir.Convert},
	DToU:     {"dtou", Arithmetic, 1, 1, f64, u32, ir.Convert},
	F32ToF16: {"f32tof16", Arithmetic, 1, 1, f32, u32, ""},
	F16ToF32: {"f16tof32", Arithmetic, 1, 1, u32, f32, ir.FromHalf},
	Mov:      {"mov", Arithmetic, 1, 1, f32, f32, ""},
	MovC:     {"movc", Arithmetic, 1, 3, f32, f32, ""},
	SwapC:    {"swapc", Arithmetic, 2, 3, f32, f32, ""},
	DMov:     {"dmov", Arithmetic, 1, 1, f64, f64, ""},
	DMovC:    {"dmovc", Arithmetic, 1, 3, f64, f64, ""},

	If:        {"if", Control, 0, 1, 0, 0, ""},
	Else:      {"else", Control, 0, 0, 0, 0, ""},
	EndIf:     {"endif", Control, 0, 0, 0, 0, ""},
	Loop:      {"loop", Control, 0, 0, 0, 0, ""},
	EndLoop:   {"endloop", Control, 0, 0, 0, 0, ""},
	Break:     {"break", Control, 0, 0, 0, 0, ""},
	BreakC:    {"breakc", Control, 0, 1, 0, 0, ""},
	Continue:  {"continue", Control, 0, 0, 0, 0, ""},
	ContinueC: {"continuec", Control, 0, 1, 0, 0, ""},
	Switch:    {"switch", Control, 0, 1, 0, 0, ""},
	Case:      {"case", Control, 0, 1, 0, 0, ""},
	Default:   {"default", Control, 0, 0, 0, 0, ""},
	EndSwitch: {"endswitch", Control, 0, 0, 0, 0, ""},
	Label:     {"label", Control, 0, 1, 0, 0, ""},
	Call:      {"call", Control, 0, 1, 0, 0, ""},
	CallC:     {"callc", Control, 0, 2, 0, 0, ""},
	Ret:       {"ret", Control, 0, 0, 0, 0, ""},
	RetC:      {"retc", Control, 0, 1, 0, 0, ""},
	Sync:      {"sync", Control, 0, 0, 0, 0, ""},
	Nop:       {"nop", Control, 0, 0, 0, 0, ""},

	LdRaw:            {"ld_raw", Access, 1, 2, 0, 0, ""},
	LdStructured:     {"ld_structured", Access, 1, 3, 0, 0, ""},
	StoreRaw:         {"store_raw", Access, 1, 2, 0, 0, ""},
	StoreStructured:  {"store_structured", Access, 1, 3, 0, 0, ""},
	BufInfo:          {"bufinfo", Access, 1, 1, 0, 0, ""},
	AtomicIAdd:       {"atomic_iadd", Atomic, 1, 2, u32, 0, ir.Add},
	AtomicAnd:        {"atomic_and", Atomic, 1, 2, u32, 0, ir.And},
	AtomicOr:         {"atomic_or", Atomic, 1, 2, u32, 0, ir.Or},
	AtomicXor:        {"atomic_xor", Atomic, 1, 2, u32, 0, ir.Xor},
	AtomicIMin:       {"atomic_imin", Atomic, 1, 2, i32, 0, ir.Min},
	AtomicIMax:       {"atomic_imax", Atomic, 1, 2, i32, 0, ir.Max},
	AtomicUMin:       {"atomic_umin", Atomic, 1, 2, u32, 0, ir.Min},
	AtomicUMax:       {"atomic_umax", Atomic, 1, 2, u32, 0, ir.Max},
	AtomicCmpStore:   {"atomic_cmp_store", Atomic, 1, 3, u32, 0, ir.CompareExchange},
	ImmAtomicIAdd:    {"imm_atomic_iadd", Atomic, 2, 2, u32, u32, ir.Add},
	ImmAtomicAnd:     {"imm_atomic_and", Atomic, 2, 2, u32, u32, ir.And},
	ImmAtomicOr:      {"imm_atomic_or", Atomic, 2, 2, u32, u32, ir.Or},
	ImmAtomicXor:     {"imm_atomic_xor", Atomic, 2, 2, u32, u32, ir.Xor},
	ImmAtomicIMin:    {"imm_atomic_imin", Atomic, 2, 2, i32, i32, ir.Min},
	ImmAtomicIMax:    {"imm_atomic_imax", Atomic, 2, 2, i32, i32, ir.Max},
	ImmAtomicUMin:    {"imm_atomic_umin", Atomic, 2, 2, u32, u32, ir.Min},
	ImmAtomicUMax:    {"imm_atomic_umax", Atomic, 2, 2, u32, u32, ir.Max},
	ImmAtomicExch:    {"imm_atomic_exch", Atomic, 2, 2, u32, u32, ir.Exchange},
	ImmAtomicCmpExch: {"imm_atomic_cmp_exch", Atomic, 2, 3, u32, u32, ir.CompareExchange},
	ImmAtomicAlloc:   {"imm_atomic_alloc", Access, 2, 0, 0, 0, ""},
	ImmAtomicConsume: {"imm_atomic_consume", Access, 2, 0, 0, 0, ""},

	Ld:            {"ld", Texture, 1, 2, 0, 0, ""},
	LdMS:          {"ld_ms", Texture, 1, 3, 0, 0, ""},
	LdUAVTyped:    {"ld_uav_typed", Texture, 1, 2, 0, 0, ""},
	StoreUAVTyped: {"store_uav_typed", Texture, 1, 2, 0, 0, ""},
	ResInfo:       {"resinfo", Texture, 1, 2, 0, 0, ""},
	SampleL:       {"sample_l", Texture, 1, 4, 0, 0, ""},
	SampleD:       {"sample_d", Texture, 1, 5, 0, 0, ""},
	SampleCLZ:     {"sample_c_lz", Texture, 1, 4, 0, 0, ""},
	Gather4:       {"gather4", Texture, 1, 3, 0, 0, ""},
	Gather4C:      {"gather4_c", Texture, 1, 4, 0, 0, ""},
	Gather4PO:     {"gather4_po", Texture, 1, 4, 0, 0, ""},
	Gather4POC:    {"gather4_po_c", Texture, 1, 5, 0, 0, ""},

	DclGlobalFlags:        {"dcl_globalFlags", Declaration, 0, 0, 0, 0, ""},
	DclThreadGroup:        {"dcl_thread_group", Declaration, 0, 0, 0, 0, ""},
	DclInput:              {"dcl_input", Declaration, 1, 0, 0, 0, ""},
	DclTemps:              {"dcl_temps", Declaration, 0, 0, 0, 0, ""},
	DclIndexableTemp:      {"dcl_indexableTemp", Declaration, 0, 0, 0, 0, ""},
	DclConstantBuffer:     {"dcl_constantBuffer", Declaration, 0, 1, 0, 0, ""},
	DclSampler:            {"dcl_sampler", Declaration, 0, 1, 0, 0, ""},
	DclResource:           {"dcl_resource", Declaration, 0, 1, 0, 0, ""},
	DclResourceRaw:        {"dcl_resource_raw", Declaration, 0, 1, 0, 0, ""},
	DclResourceStructured: {"dcl_resource_structured", Declaration, 0, 1, 0, 0, ""},
	DclUAVTyped:           {"dcl_uav_typed", Declaration, 0, 1, 0, 0, ""},
	DclUAVRaw:             {"dcl_uav_raw", Declaration, 0, 1, 0, 0, ""},
	DclUAVStructured:      {"dcl_uav_structured", Declaration, 0, 1, 0, 0, ""},
	DclTGSMRaw:            {"dcl_tgsm_raw", Declaration, 0, 1, 0, 0, ""},
	DclTGSMStructured:     {"dcl_tgsm_structured", Declaration, 0, 1, 0, 0, ""},
	CustomData:            {"customdata", Declaration, 0, 0, 0, 0, ""},
}

// Form returns the table's entry for op, which is zero if there is none.
func (op Opcode) Form() Form {
	if int(op) >= len(table) {
		return Form{}
	}
	return table[op]
}

func (op Opcode) String() string {
	if name := op.Form().Name; name != "" {
		return name
	}
	return fmt.Sprintf("opcode %d", uint16(op))
}

type meaning struct {
	class        Class
	op           ir.Op
	takes, gives tensor.DType
}

var byMeaning = func() map[meaning]Opcode {
	opcodes := map[meaning]Opcode{}
	for opcode, form := range table {
		opcodes[meaning{form.Class, form.Op, form.Takes, form.Gives}] = Opcode(opcode)
	}
	return opcodes
}()

// Find returns the instruction of a class that does op. Where the sign of an integer
// does not matter there is one instruction for both, and the table has it under either.
func Find(class Class, op ir.Op, takes, gives tensor.DType) (Opcode, bool) {
	if opcode, ok := byMeaning[meaning{class, op, takes, gives}]; ok {
		return opcode, true
	}
	opcode, ok := byMeaning[meaning{class, op, otherSign(takes), otherSign(gives)}]
	return opcode, ok
}

func otherSign(t tensor.DType) tensor.DType {
	switch t {
	case i32:
		return u32
	case u32:
		return i32
	}
	return t
}
