package spv

import (
	"slices"
	"testing"
)

func TestAssembleAndPrint(t *testing.T) {
	var a Assembler
	float := a.Type(OpTypeFloat, 32)
	one := a.Constant(OpConstant, a.Type(OpTypeFloat, 32), 0x3f800000)
	a.EmitGLSL(GLSLSqrt, float, a.Constant(OpConstant, float, 0x3f800000))
	a.Debug.Add(OpName, append([]uint32{one}, EncodeString("unit")...)...)
	a.Require(CapabilityShader)
	a.Require(CapabilityShader)
	want := `OpCapability 1
%3 = OpExtInstImport "GLSL.std.450"
OpName %2 "unit"
%1 = OpTypeFloat 32
%2 = OpConstant %1 1065353216
%4 = OpExtInst %1 %3 31 %2
`
	if got := Disassemble(a.Module(5)); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestSplitRefusesBrokenModules(t *testing.T) {
	header := []uint32{Magic, 0x10000, 0, 1, 0}
	for name, module := range map[string][]uint32{
		"empty":       nil,
		"wrong magic": {1, 2, 3, 4, 5},
		"zero length": slices.Concat(header, []uint32{uint32(OpNop)}),
		"cut short":   slices.Concat(header, []uint32{3<<16 | uint32(OpTypeFloat), 1}),
	} {
		if _, err := Split(module); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}
