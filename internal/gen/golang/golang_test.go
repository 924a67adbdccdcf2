package golang

import (
	"fmt"
	"go/ast"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

func TestRefusalsNameTheFileAndLine(t *testing.T) {
	config := packages.Config{Dir: "testdata/refused", Mode: LoadMode}
	loaded, err := packages.Load(&config, ".")
	if err != nil {
		t.Fatal(err)
	}
	p := loaded[0]
	var marks, wants []*ast.Comment
	for _, group := range p.Syntax[0].Comments[1:] {
		if comment := group.List[0]; strings.HasPrefix(comment.Text, directive) {
			marks = append(marks, comment)
		} else {
			wants = append(wants, comment)
		}
	}
	refused := func(at *ast.Comment, want string) {
		t.Helper()
		place := fmt.Sprintf("refused.go:%d:", p.Fset.Position(at.Pos()).Line)
		if _, err := Compile(p, config); err == nil || !strings.Contains(err.Error(), place) || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v\nwant %s and %q", err, place, want)
		}
	}
	for _, sizes := range []string{"", " 0", " 64 32", " 1 1 1 1", " wide"} {
		marks[0].Text = directive + sizes
		refused(marks[0], "one to three sizes")
	}
	marks[0].Text = directive + " 8"
	for i, want := range wants {
		refused(want, strings.TrimPrefix(want.Text, "// "))
		marks[i].Text = "//" // Only the first error is reported, so this kernel makes way for the next.
	}
}
