package casefile

import (
	"slices"
	"testing"

	"github.com/weft/weft/internal/catalogue"
)

func load(t *testing.T, path string) []*Case {
	t.Helper()
	cases, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return cases
}

func TestCasesCoverTheCatalogue(t *testing.T) {
	cases := load(t, "testdata/cases.json")
	for _, c := range cases {
		if c.malformed != nil {
			t.Errorf("%s: %v", c.Name, c.malformed)
		} else if err := catalogue.Check(c.Op, descs(c.Inputs), descs(c.Outputs), catalogue.Newest); err != nil {
			t.Errorf("%s: %v", c.Name, err)
		}
	}
	for _, listed := range catalogue.Types() {
		if !slices.ContainsFunc(cases, func(c *Case) bool { return c.Type == listed }) {
			t.Errorf("%s has no case", listed.Name)
		}
	}
}
