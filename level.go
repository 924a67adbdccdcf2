package weft

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/tensor"
)

// FeatureLevel is one of DirectML's feature levels, with DirectML's number. Each
// holds all operators, types and ranks of the levels below it.
type FeatureLevel uint16

// The feature levels.
const (
	Level1_0 FeatureLevel = 0x1000
	Level2_0 FeatureLevel = 0x2000
	Level2_1 FeatureLevel = 0x2100
	Level3_0 FeatureLevel = 0x3000
	Level3_1 FeatureLevel = 0x3100
	Level4_0 FeatureLevel = 0x4000
	Level4_1 FeatureLevel = 0x4100
	Level5_0 FeatureLevel = 0x5000
	Level5_1 FeatureLevel = 0x5100
	Level5_2 FeatureLevel = 0x5200
	Level6_0 FeatureLevel = 0x6000
	Level6_1 FeatureLevel = 0x6100
	Level6_2 FeatureLevel = 0x6200
	Level6_3 FeatureLevel = 0x6300
	Level6_4 FeatureLevel = 0x6400

	latestLevel = FeatureLevel(directml.Newest)
)

// String returns the level as DirectML spells it, such as "6_4".
func (l FeatureLevel) String() string {
	if !l.exists() {
		return fmt.Sprintf("FeatureLevel(%#x)", uint16(l))
	}
	return directml.Level(l).String()
}

func (l FeatureLevel) exists() bool {
	return slices.Contains(directml.Levels(), directml.Level(l))
}

// FeatureLevel returns the device's level: the adapter's, or the one that it is capped at.
func (d *Device) FeatureLevel() FeatureLevel {
	return cmp.Or(FeatureLevel(d.core().MaxLevel()), latestLevel)
}

// HighestLevel returns the highest of candidates that the device supports, or 0 if it supports none.
func (d *Device) HighestLevel(candidates ...FeatureLevel) FeatureLevel {
	var highest FeatureLevel
	for _, level := range candidates {
		if level.exists() && level <= d.FeatureLevel() {
			highest = max(highest, level)
		}
	}
	return highest
}

// Supports reports whether the device, at its feature level, has elements of type t.
func (d *Device) Supports(t tensor.DType) bool {
	return slices.Contains(d.Adapter().Types, t) && d.core().MaxLevel().Reaches(directml.TypeLevel(t))
}

func (d *Device) needLevel(what string, level FeatureLevel) error {
	if d.FeatureLevel() < level {
		return fmt.Errorf("%w: %s needs feature level %v, and the device is capped at %v", ErrUnsupported, what, level, d.FeatureLevel())
	}
	return nil
}
