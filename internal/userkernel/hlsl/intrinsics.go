package hlsl

import (
	"regexp"
	"strings"
)

// These overloads give Direct3D's results where Slang would convert an argument, and so compute something else.
const (
	// Slang would extend the sign to 32 bits, and count those too.
	slangCountBits = `
uint countbits(int16_t x) { return countbits(uint16_t(x)); }
vector<uint, N> countbits<let N : int>(vector<int16_t, N> x) { return countbits(vector<uint16_t, N>(x)); }
`
	// Slang would give one answer for all the components.
	slangAllEqual = `
vector<bool, N> WaveActiveAllEqual<T : __BuiltinType, let N : int>(vector<T, N> x) {
	vector<bool, N> equal;
	[ForceUnroll] for (int i = 0; i < N; i++) equal[i] = WaveActiveAllEqual(x[i]);
	return equal;
}
matrix<bool, R, C> WaveActiveAllEqual<T : __BuiltinType, let R : int, let C : int>(matrix<T, R, C> x) {
	matrix<bool, R, C> equal;
	[ForceUnroll] for (int i = 0; i < R; i++) equal[i] = WaveActiveAllEqual(x[i]);
	return equal;
}
`
	// The value's type says how to compare. Slang would take 32 bits as unsigned, and 64 with no result as signed.
	// METHOD stands for InterlockedMin or InterlockedMax.
	slangExtreme = `
extension RWByteAddressBuffer {
	[ForceInline] void METHOD(uint at, int x, out int old) {
		::METHOD(__getEquivalentStructuredBuffer<int>(this)[at / 4], x, old);
	}
	[ForceInline] void METHOD(uint at, int x, out uint old) { int was; METHOD(at, x, was); old = uint(was); }
	[ForceInline] void METHOD(uint at, uint x, out int old) { uint was; METHOD(at, x, was); old = int(was); }
	[ForceInline] void METHOD(uint at, int x) { int old; METHOD(at, x, old); }
	[ForceInline] void METHOD64(uint at, uint64_t x) { uint64_t old; METHOD64(at, x, old); }
}
`
)

// slangOverloads returns those that the source may need.
func (s *Source) slangOverloads(sixteenBits bool) (overloads string) {
	if sixteenBits && s.Has("countbits") {
		overloads += slangCountBits
	}
	if s.Has("WaveActiveAllEqual") {
		overloads += slangAllEqual
	}
	for _, method := range []string{"InterlockedMin", "InterlockedMax"} {
		if s.Has("RWByteAddressBuffer") && (s.Has(method) || s.Has(method+"64")) {
			overloads += strings.ReplaceAll(slangExtreme, "METHOD", method)
		}
	}
	return overloads
}

var (
	// unsignedSuffixes holds, for each method whose comparison depends on its value's type, what makes a literal unsigned.
	unsignedSuffixes = map[string]string{
		"InterlockedMin": "u", "InterlockedMax": "u", "InterlockedMin64": "ull", "InterlockedMax64": "ull",
	}
	plainInteger = regexp.MustCompile(`^(\d+|0[xX][[:xdigit:]]+)$`)
)

// compareLiteralsUnsigned makes a literal unsigned where it is the value of such a method, as DXC does.
func (s *Source) compareLiteralsUnsigned() (edits []edit) {
	walk(s.tokens, func(tokens []token, i int) {
		suffix := unsignedSuffixes[at(tokens, i-1)]
		if suffix == "" || at(tokens, i-2) != "." {
			return
		}
		arguments := commaSeparated(tokens[i].inner)
		if len(arguments) > 1 && len(arguments[1]) == 1 && plainInteger.MatchString(arguments[1][0].text) {
			end := arguments[1][0].end
			edits = append(edits, edit{end, end, suffix})
		}
	})
	return edits
}
