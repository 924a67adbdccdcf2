package directml

import (
	"slices"
	"strings"

	"github.com/weft/weft/tensor"
)

var abbreviations = map[string]tensor.DType{
	"f64": tensor.Float64, "f32": tensor.Float32, "f16": tensor.Float16,
	"i64": tensor.Int64, "i32": tensor.Int32, "i16": tensor.Int16, "i8": tensor.Int8, "i4": tensor.Int4,
	"u64": tensor.Uint64, "u32": tensor.Uint32, "u16": tensor.Uint16, "u8": tensor.Uint8, "u4": tensor.Uint4,
}

// parseParagraph reads part of operators.txt, whose heading gives the format.
func parseParagraph(paragraph string) []*Type {
	var group []*Type
	shared := Type{Inputs: []Slot{}}
	for line := range strings.Lines(paragraph) {
		var parts [3][]string
		for i, part := range strings.Split(line, " : ") {
			parts[i] = strings.Fields(part)
		}
		switch keyword, words := parts[0][0], parts[0][1:]; keyword {
		case "type":
			group = append(group, &Type{
				Name: prefix + words[0], Level: tableLevel(words[1]), Go: "op." + words[2], Lacks: parts[1],
				InPlace: slices.Contains(words, "in-place"), Fusable: slices.Contains(words, "fusable"),
			})
		case "fuses":
			t := group[len(group)-1]
			t.FusableFrom = tableLevel(words[0])
			for _, host := range words[1:] {
				t.FusableInto = append(t.FusableInto, prefix+host)
			}
		case "inputs":
			shared.Inputs = parseSlots(words)
		case "outputs":
			shared.Outputs = parseSlots(words)
		case "same":
			for _, property := range words {
				shared.Same = append(shared.Same, Same{property, shared.slotsOrAll(parts[1])})
			}
		default:
			row := Support{Level: tableLevel(keyword), Slots: shared.slotsOrAll(parts[1]), Functions: parts[2]}
			row.Ranks = [2]int{int(words[0][0] - '0'), int(words[0][2] - '0')}
			for _, word := range words[1:] {
				row.Types = append(row.Types, abbreviations[word])
			}
			shared.Support = append(shared.Support, row)
		}
	}
	for _, t := range group {
		t.Inputs, t.Outputs, t.Same, t.Support = shared.Inputs, shared.Outputs, shared.Same, shared.Support
	}
	return group
}

func tableLevel(word string) Level {
	level, err := ParseLevel(word)
	if err != nil {
		panic("catalogue: operators.txt: " + err.Error())
	}
	return level
}

func parseSlots(words []string) []Slot {
	slots := make([]Slot, len(words))
	for i, word := range words {
		slots[i] = Slot{Name: strings.TrimRight(word, "?."), Optional: strings.HasSuffix(word, "?"), List: strings.HasSuffix(word, "...")}
	}
	return slots
}

func (t *Type) slotsOrAll(names []string) []string {
	if len(names) > 0 && names[0] != "*" {
		return names
	}
	names = nil
	for _, slot := range slices.Concat(t.Inputs, t.Outputs) {
		names = append(names, slot.Name)
	}
	return names
}
