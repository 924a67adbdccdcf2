// Package apirecord holds weft's public faces to their records in the folder api.
// A record has a line for each thing that a user's program may rely on.
package apirecord

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var record = flag.Bool("record", false, "add what is new to the records in api/")

// Check fails the test if a line of the record at path is gone from features,
// which would break programs, or if a feature is not recorded yet.
func Check(t *testing.T, path string, features []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(text), func(c rune) bool { return c == '\n' || c == '\r' })
	for _, line := range without(recorded, features) {
		t.Errorf("this is gone or different; if users gain by that, give the upgrade step in CHANGELOG.md and remove it from %s: %s",
			path, line)
	}
	added := without(features, recorded)
	if !*record {
		for _, line := range added {
			t.Errorf("not in %s; if users may rely on it, run this test with -record: %s", path, line)
		}
		return
	}
	all := slices.Compact(slices.Sorted(slices.Values(append(recorded, added...))))
	if err := os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o666); err != nil {
		t.Fatal(err)
	}
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}
