package operatorcase

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/cpu"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func load(t *testing.T, path string) []*Case {
	t.Helper()
	cases, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return cases
}

func open(t *testing.T, driver backend.Driver) *exec.Device {
	t.Helper()
	device, err := driver.Open(0, backend.Options{})
	if err != nil {
		t.Fatal(err)
	}
	d := exec.NewDevice(device)
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func TestCasesCoverTheCatalogue(t *testing.T) {
	cases := load(t, "testdata/cases.json")
	for _, c := range cases {
		if c.malformed != nil {
			t.Errorf("%s: %v", c.Name, c.malformed)
		} else if err := directml.Check(c.Op, descs(c.Inputs), descs(c.Outputs), directml.Newest); err != nil {
			t.Errorf("%s: %v", c.Name, err)
		}
	}
	for _, listed := range directml.Types() {
		if !slices.ContainsFunc(cases, func(c *Case) bool { return c.Type == listed }) {
			t.Errorf("%s has no case", listed.Name)
		}
	}
}

// TestFaultyCasesFail also shows that the suite can fail: each row spoils a case that passes.
func TestFaultyCasesFail(t *testing.T) {
	const good = "\uFEFF" + `{"name": "twice", "type": "DML_OPERATOR_SCATTER", "attributes": {"Axis": 0},
		"inputs": {"InputTensor": {"dtype": "INT64", "sizes": [2], "values": [1, 9007199254740993]},
			"IndicesTensor": {"dtype": "INT32", "sizes": [1], "values": [0]}, "UpdatesTensor": {"dtype": "INT64", "sizes": [1], "values": [5]}},
		"outputs": {"OutputTensor": {"dtype": "INT64", "sizes": [2], "values": [5, 9007199254740993]}}}` + "\r\n"
	d := open(t, cpu.Driver{})
	for _, c := range []struct{ old, spoiled, want string }{
		{"", "", "<nil>"},
		{"[5, 9007199254740993]", "[5, 9007199254740992]", "Output: value 1 is 9007199254740993, not 9007199254740992 (1 of 2 differ)"},
		{"[5, 9007199254740993]", "[5]", "OutputTensor: there are 1 values"},
		{`"values": [5]`, `"values": null`, "Updates: there are 0 values"},
		{`"values": [0]`, `"values": [0.5]`, "Indices: "},
		{`"values": [0]`, `"values": ["x"]`, "value 0 is x; it must be a number"},
		{"SCATTER", "SCATTERED", `the type is "DML_OPERATOR_SCATTERED"`},
		{`"Axis": 0`, `"Axes": 0`, `attribute "Axes" is unknown`},
		{`"Axis": 0`, `"Axis": [0]`, "attribute Axis is [0]; it must be a number"},
		{`"Axis": 0`, `"Axis": 1`, "Axis is 1; it must lie in [-1, 1)"},
		{"UpdatesTensor", "Updates", `tensor "Updates" is unknown`},
		{`"values": [5, 9`, `"value": [6, 9`, `unknown field "value"`},
		{`"attributes"`, `"attribute"`, `unknown field "attribute"`},
		{"INT32", "INT3", `dtype is "INT3"`},
		{"]}}}", "]}}", "is no operator case file"},
	} {
		path := filepath.Join(t.TempDir(), "case.json")
		if err := os.WriteFile(path, []byte(strings.Replace(good, c.old, c.spoiled, 1)), 0o666); err != nil {
			t.Fatal(err)
		}
		cases, err := Load(path)
		if err == nil {
			err = cases[0].Run(t.Context(), d)
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("with %s: got %v, want %s", c.spoiled, err, c.want)
		}
	}
}

func TestFloatTolerance(t *testing.T) {
	for _, c := range []struct {
		got, want float64
		agree     bool
	}{{100.01, 100, true}, {100.02, 100, false}, {math.NaN(), math.NaN(), true}, {math.NaN(), 1, false}, {1, math.Inf(1), false}} {
		if new(Case).agree(tensor.Float32, op.Float(c.got), op.Float(c.want)) != c.agree {
			t.Errorf("%+v", c)
		}
	}
}
