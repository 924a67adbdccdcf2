package hlsl

// slangNot promotes a bool to an int before ~, where Slang would negate it.
const slangNot = "int operator~(bool x) { return ~int(x); } " +
	"vector<int, N> operator~<let N : int>(vector<bool, N> x) { return ~vector<int, N>(x); } " +
	"matrix<int, R, C> operator~<let R : int, let C : int>(matrix<bool, R, C> x) { return ~matrix<int, R, C>(x); } "

// These stand in for intrinsics that a compiler expands wrongly for SPIR-V. DXC's lit has a product
// for the power, and neither compiler's msad4 gives the sums of the example in Microsoft's reference.
const (
	lit = `float4 lit(float l, float h, float m) {
	return float4(1, l < 0 ? 0 : l, l < 0 || h < 0 ? 0 : pow(h, m), 1);
}
`
	msad4 = `uint4 msad4(uint reference, uint2 source, uint4 sums) {
	uint4 windows = uint4(source.x, (source.xxx >> uint3(8, 16, 24)) | (source.yyy << uint3(24, 16, 8)));
	for (uint bit = 0; bit < 32; bit += 8) {
		int wanted = int((reference >> bit) & 255);
		if (wanted != 0) sums += uint4(abs(int4((windows >> bit) & 255) - wanted));
	}
	return sums;
}
`
)

// SlangPrelude returns the declarations that make Slang give Direct3D's results, or "" if the source needs none.
func (s *Source) SlangPrelude(sixteenBits bool) string {
	prelude := s.replaceIntrinsic("msad4", msad4) + s.slangTypedefs(sixteenBits) + s.slangOverloads(sixteenBits)
	if s.Has("~") {
		prelude += slangNot
	}
	return prelude
}

// DXCPrelude is SlangPrelude for DXC.
func (s *Source) DXCPrelude() string {
	return s.replaceIntrinsic("lit", lit) + s.replaceIntrinsic("msad4", msad4)
}

// replaceIntrinsic returns "" unless the source calls it. The
// definition gets another name, since DXC prefers an intrinsic to a declared function.
func (s *Source) replaceIntrinsic(name, definition string) (prelude string) {
	walk(s.tokens, func(tokens []token, i int) {
		if tokens[i].text == name && at(tokens, i+1) == "(" {
			prelude = "#define " + name + " weft_" + name + "\n" + definition
		}
	})
	return prelude
}
