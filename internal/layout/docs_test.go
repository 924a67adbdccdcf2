package layout_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"testing"
)

func eachPage(t *testing.T, visit func(name, text string)) {
	root := os.DirFS("../..")
	pages, err := fs.Glob(root, "docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range append(pages, "README.md") {
		text, err := fs.ReadFile(root, name)
		if err != nil {
			t.Fatal(err)
		}
		visit(name, string(text))
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	links := regexp.MustCompile(`\]\(([\w./-]+\.md|[\w./-]*/[\w./-]+)[#)]`)
	eachPage(t, func(name, text string) {
		for _, match := range links.FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(path.Join("../..", path.Dir(name), match[1])); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}
