package hlsl

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// numericType matches the names of scalars, vectors and matrices: the scalar, then the rest.
var numericType = regexp.MustCompile(`^(half|float|int|uint|dword|min1[026](?:float|int|uint)|(?:float|int|uint)16_t)([1-4](?:x[1-4])?)?$`)

// looseTypes holds, for each scalar whose width is the compiler's choice, what it is without 16-bit types and with them.
var looseTypes = map[string][2]string{
	"half":       {"float", "half"},
	"min16float": {"float", "half"}, "min10float": {"float", "half"},
	"min16int": {"int", "int16_t"}, "min12int": {"int", "int16_t"},
	"min16uint": {"uint", "uint16_t"},
	"dword":     {"uint", "uint"},
}

func resolveScalar(scalar string, sixteenBits bool) string {
	meanings, ok := looseTypes[scalar]
	switch {
	case !ok:
		return scalar
	case sixteenBits:
		return meanings[1]
	}
	return meanings[0]
}

// builtInTypes returns the numeric types that the source uses and does not declare, as numericType matches them.
func (s *Source) builtInTypes() (matches [][]string) {
	for _, word := range slices.Sorted(maps.Keys(s.words)) {
		if match := numericType.FindStringSubmatch(word); match != nil && s.aliases[word] == nil && !s.globals[word] {
			matches = append(matches, match)
		}
	}
	return matches
}

// SixteenBitType returns a type in the source that exists only with 16-bit types, or "".
func (s *Source) SixteenBitType() string {
	for _, match := range s.builtInTypes() {
		if strings.HasSuffix(match[1], "16_t") {
			return match[0]
		}
	}
	return ""
}

// slangTypedefs returns one line that gives half, min16float and their kin the widths that they have in Direct3D.
// In Slang half always has 16 bits, and the others do not exist.
func (s *Source) slangTypedefs(sixteenBits bool) string {
	var line strings.Builder
	for _, match := range s.builtInTypes() {
		if scalar := resolveScalar(match[1], sixteenBits); scalar != match[1] {
			fmt.Fprintf(&line, "typedef %s%s %s; ", scalar, match[2], match[0])
		}
	}
	return line.String()
}

func joined(tokens []token) (text string) {
	for _, t := range tokens {
		text += t.text + " "
	}
	return text
}

func (r *resource) isTyped() bool {
	return r.typeName == "Buffer" || r.typeName == "RWBuffer" || r.typeName == "RasterizerOrderedBuffer"
}

// format returns the format that stores a typed buffer's elements as they are declared,
// with 8 bits for unorm and snorm. It returns "" to leave the choice to the compiler.
func (s *Source) format(r *resource, sixteenBits bool) string {
	if !r.isTyped() || r.attributes.has("vk_image_format") || r.attributes.has("format") {
		return ""
	}
	element := s.expand(r.element)
	normalised := map[string]string{"unorm": "8", "snorm": "8_snorm"}[at(element, 0)]
	if normalised != "" {
		element = s.expand(element[1:])
	}
	name := cmp.Or(at(element, 0), "float4")
	if name == "vector" {
		name = at(element, 2) + at(element, 4)
	}
	match := numericType.FindStringSubmatch(name)
	if match == nil || len(match[2]) > 1 {
		return ""
	}
	channels, _ := strconv.Atoi(cmp.Or(match[2], "1"))
	stored := map[string]string{
		"float": "32f", "int": "32i", "uint": "32ui", "half": "16f", "float16_t": "16f", "int16_t": "16i", "uint16_t": "16ui",
	}[resolveScalar(match[1], sixteenBits)]
	return "rgba"[:channels] + cmp.Or(normalised, stored)
}
