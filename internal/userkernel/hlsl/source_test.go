package hlsl

import (
	"errors"
	"slices"
	"testing"
)

func TestWaveSizes(t *testing.T) {
	const before = "static const uint one = 1, wide = (one << 4) * 2; [WaveSize(4)] void other() {} "
	for attribute, want := range map[string][]int{
		"[numthreads(8, 1, 1)]":                 nil,
		"[numthreads(8, 1, 1), wavesize(wide)]": {32},
		"[WaveSize(8u, 0x20)]":                  {32, 16, 8},
		"[WaveSize(8, 16, 8)]":                  {8, 16, 8},
	} {
		got, err := Scan(before + attribute + " void main(uint i : SV_GroupIndex) {}").waveSizes("main")
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s gives %v, %v; want %v", attribute, got, err, want)
		}
	}
	if _, err := Scan("[WaveSize(sizeof(int))] void main() {}").waveSizes("main"); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("a size that cannot be worked out gives %v", err)
	}
}

func TestTypedefsLeaveTheSourcesOwnNames(t *testing.T) {
	source := Scan(`static const uint half = 4; typedef float min16float; half3 f(min16uint2x2 m) { printf("half2"); }`)
	if got, want := source.slangTypedefs(false), "typedef float3 half3; typedef uint2x2 min16uint2x2; "; got != want {
		t.Errorf("the typedefs are %q, want %q", got, want)
	}
}
