//go:build directml

package directml

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// TestTableMatchesSource compares operators.txt with the operators.json in the folder that WEFT_DIRECTML names.
func TestTableMatchesSource(t *testing.T) {
	data, err := os.ReadFile(filepath.Join(os.Getenv("WEFT_DIRECTML"), "operators.json"))
	if err != nil {
		t.Fatal(err)
	}
	var source struct {
		Operators []struct {
			Type, Level string
			Fusable     bool
			InPlace     bool `json:"in_place"`
			Fields      []struct {
				Name, Kind, Type string
				Optional         bool
			}
			Same    map[string][]string
			Support []struct {
				Level, Tensors, Types, Functions string
				Rank                             [2]int
			}
		}
	}
	if err := json.Unmarshal(data, &source); err != nil || len(source.Operators) != len(Types()) {
		t.Fatalf("%d operators, %v", len(source.Operators), err)
	}
	names := func(text string) []string { return strings.Fields(strings.ReplaceAll(text, "Tensor", "")) }
	for _, o := range source.Operators {
		got := Lookup(o.Type)
		want := Type{Name: o.Type, Level: tableLevel(o.Level), InPlace: o.InPlace, Fusable: o.Fusable}
		want.Go, want.Lacks, want.FusableFrom, want.FusableInto = got.Go, got.Lacks, got.FusableFrom, got.FusableInto
		for _, f := range o.Fields {
			if slot := (Slot{names(f.Name)[0], f.Optional, f.Type == "tensor[]"}); f.Kind == "input" {
				want.Inputs = append(want.Inputs, slot)
			} else if f.Kind == "output" {
				want.Outputs = append(want.Outputs, slot)
			}
		}
		for property, groups := range o.Same {
			for _, group := range groups {
				want.Same = append(want.Same, Same{property, want.slotsOrAll(names(group))})
			}
		}
		for _, r := range o.Support {
			row := Support{Level: tableLevel(r.Level), Slots: want.slotsOrAll(names(r.Tensors)), Ranks: r.Rank, Functions: strings.Fields(r.Functions)}
			for _, word := range strings.Fields(r.Types) {
				row.Types = append(row.Types, abbreviations[word])
			}
			want.Support = append(want.Support, row)
		}
		if describe(*got) != describe(want) {
			t.Errorf("got  %s\nwant %s", describe(*got), describe(want))
		}
	}
}

func describe(t Type) string {
	var same []string
	for _, s := range t.Same {
		same = append(same, fmt.Sprint(s))
	}
	slices.Sort(same)
	t.Same = nil
	return fmt.Sprint(t, slices.Compact(same))
}
