package directml

import (
	"fmt"
	"strings"

	"github.com/weft/weft/tensor"
)

// Level is a feature level, with DirectML's number for it: 0x6400 is 6_4.
type Level int

// Uncapped stands where a level is asked for, and allows all of Newest and what weft adds to it.
const Uncapped Level = 0

// Newest is DirectML's last level.
const Newest Level = 0x6400

// Levels returns every level, oldest first.
func Levels() []Level {
	return []Level{0x1000, 0x2000, 0x2100, 0x3000, 0x3100, 0x4000, 0x4100, 0x5000, 0x5100, 0x5200, 0x6000, 0x6100, 0x6200, 0x6300, Newest}
}

// ParseLevel reads a level written as "6_4", "6.4" or "DML_FEATURE_LEVEL_6_4".
func ParseLevel(text string) (Level, error) {
	for _, level := range Levels() {
		if level.String() == strings.ReplaceAll(strings.TrimPrefix(text, "DML_FEATURE_LEVEL_"), ".", "_") {
			return level, nil
		}
	}
	return 0, fmt.Errorf("%q is no feature level; the levels are %v", text, Levels())
}

func (l Level) String() string {
	switch {
	case l == Uncapped:
		return "uncapped"
	case l&0xFF != 0 || l < 0:
		return fmt.Sprintf("Level(%#x)", int(l))
	}
	return fmt.Sprintf("%d_%d", l>>12, l>>8&0xF)
}

// MarshalText writes the level as String does.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// Reaches reports whether a device at level l has what came with the other.
func (l Level) Reaches(other Level) bool { return l == Uncapped || other != Uncapped && other <= l }

// TypeLevel returns the level that brought an element type, or Uncapped for one that DirectML lacks.
func TypeLevel(t tensor.DType) Level {
	switch t.Bits() {
	case 64:
		return 0x3000
	case 4:
		return 0x6300
	case 0:
		return Uncapped
	}
	if t == tensor.BFloat16 || t == tensor.Bool {
		return Uncapped
	}
	return 0x1000
}

// LevelError refuses a use that is valid, but not at the device's level.
type LevelError struct {
	Level, Needed Level
	reason        error
}

func (e *LevelError) Error() string {
	if e.Needed == Uncapped {
		return fmt.Sprintf("%v (the device is capped at level %v; this goes beyond DirectML and needs an uncapped device)", e.reason, e.Level)
	}
	return fmt.Sprintf("%v (the device is capped at level %v; this needs level %v)", e.reason, e.Level, e.Needed)
}

// Unwrap returns the rule that is broken at the device's level.
func (e *LevelError) Unwrap() error { return e.reason }
