package texture

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// addressMode says which texel stands for one outside a texture.
type addressMode uint8

const (
	clamp addressMode = iota
	wrap
	mirror
	mirrorOnce
	border
)

var (
	addressModes = []string{"clamp", "wrap", "mirror", "mirror_once", "border"}
	filters      = []string{"point", "linear"}
	comparisons  = []string{"never", "less", "equal", "less_equal", "greater", "not_equal", "greater_equal", "always"}
)

// Sampler is how a texture is filtered and addressed.
type Sampler struct {
	linearMin, linearMag, linearMip bool
	address                         [3]addressMode
	border                          [4]float64
	compare                         string // one of comparisons, or none
	bias, minLevel, maxLevel        float64
}

// ParseSampler reads settings with commas between, such as "linear,wrap". Later ones override earlier ones.
func ParseSampler(text string) (Sampler, error) {
	s := Sampler{minLevel: -maxLevels, maxLevel: maxLevels}
	for setting := range strings.SplitSeq(text, ",") {
		if err := s.set(strings.ToLower(strings.TrimSpace(setting))); err != nil {
			return Sampler{}, fmt.Errorf("the sampler %q: %w", text, err)
		}
	}
	return s, nil
}

func (s *Sampler) set(setting string) (err error) {
	key, value, hasValue := strings.Cut(setting, "=")
	choice := 0
	switch {
	case setting == "":
	case !hasValue && slices.Contains(filters, key):
		s.linearMin = key == "linear"
		s.linearMag = s.linearMin
		s.linearMip = s.linearMin
	case !hasValue && slices.Contains(addressModes, key):
		mode := addressMode(slices.Index(addressModes, key))
		s.address = [3]addressMode{mode, mode, mode}
	case key == "min", key == "mag", key == "mip":
		choice, err = choose(key, value, filters)
		*map[string]*bool{"min": &s.linearMin, "mag": &s.linearMag, "mip": &s.linearMip}[key] = choice == 1
	case key == "u", key == "v", key == "w":
		choice, err = choose(key, value, addressModes)
		s.address[key[0]-'u'] = addressMode(choice)
	case key == "compare":
		_, err = choose(key, value, comparisons)
		s.compare = value
	case key == "color":
		return s.setBorder(value)
	case key == "bias", key == "min_lod", key == "max_lod":
		*map[string]*float64{"bias": &s.bias, "min_lod": &s.minLevel, "max_lod": &s.maxLevel}[key], err = number(key, value)
	default:
		return fmt.Errorf("%q is none of %v, %v, or a value for min, mag, mip, u, v, w, color, compare, bias, min_lod or max_lod",
			setting, filters, addressModes)
	}
	return err
}

func choose(key, value string, choices []string) (int, error) {
	if i := slices.Index(choices, value); i >= 0 {
		return i, nil
	}
	return 0, fmt.Errorf("%s is %q; it must be one of %v", key, value, choices)
}

func number(key, value string) (float64, error) {
	x, err := strconv.ParseFloat(value, 32)
	if err != nil || math.IsNaN(x) {
		return 0, fmt.Errorf("%s has %q, which is no number", key, value)
	}
	return x, nil
}

func (s *Sampler) setBorder(value string) (err error) {
	channels := strings.Split(value, ":")
	if len(channels) != len(s.border) {
		return fmt.Errorf("color is %q; it must be four numbers, such as 0:0:0:1", value)
	}
	for c, channel := range channels {
		if s.border[c], err = number("color", channel); err != nil {
			return err
		}
	}
	return nil
}
