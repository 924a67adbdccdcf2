// Generate writes the operator reference from the documentation of package op and the catalogue.
//
//	generate OP_FOLDER OUTPUT.md
package main

import (
	_ "embed"
	"fmt"
	"go/ast"
	"go/doc"
	"go/doc/comment"
	"go/parser"
	"go/token"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/internal/directml"
)

//go:embed introduction.md
var introduction string

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: generate OP_FOLDER OUTPUT.md")
	}
	documentation, err := read(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(os.Args[2], []byte(reference(documentation)), 0o666); err != nil {
		log.Fatal(err)
	}
}

func read(folder string) (*doc.Package, error) {
	paths, err := filepath.Glob(filepath.Join(folder, "*.go"))
	if err != nil {
		return nil, err
	}
	positions := token.NewFileSet()
	var files []*ast.File
	for _, path := range paths {
		file, err := parser.ParseFile(positions, path, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return doc.NewFromFiles(positions, files, "op")
}

func reference(documentation *doc.Package) string {
	printer := documentation.Printer()
	printer.DocLinkURL = func(link *comment.DocLink) string {
		if link.ImportPath != "" {
			return link.DefaultURL("https://pkg.go.dev")
		}
		return "https://pkg.go.dev/github.com/weft/weft/op#" + link.Name
	}
	var index, entries []string
	for _, t := range documentation.Types {
		variants := slices.DeleteFunc(directml.Types(), func(v *directml.Type) bool { return v.Go != "op."+t.Name })
		if len(variants) == 0 {
			continue
		}
		index = append(index, fmt.Sprintf("[%s](#%s)", t.Name, strings.ToLower(t.Name)))
		entries = append(entries, fmt.Sprintf("### %s\n\n%s\n%s%s\n%s", t.Name,
			printer.Markdown(documentation.Parser().Parse(t.Doc)), fields(t), typeList(variants), tensorTable(variants)))
	}
	return introduction + "\n## Reference\n\n" + strings.Join(index, " ·\n") + "\n\n" + strings.Join(entries, "\n")
}

func fields(t *doc.Type) (text string) {
	structure, ok := t.Decl.Specs[0].(*ast.TypeSpec).Type.(*ast.StructType)
	if !ok || len(structure.Fields.List) == 0 {
		return ""
	}
	for _, field := range structure.Fields.List {
		var names []string
		for _, name := range field.Names {
			names = append(names, "`"+name.Name+"`")
		}
		text += "- " + strings.Join(names, ", ")
		if words := strings.Fields(field.Doc.Text() + field.Comment.Text()); len(words) > 0 {
			text += ": " + strings.ReplaceAll(strings.Join(words, " "), "*", `\*`)
		}
		text += "\n"
	}
	return text + "\n"
}

func typeList(variants []*directml.Type) string {
	var items []string
	for _, t := range variants {
		facts := "level " + t.Level.String()
		if t.InPlace {
			facts += ", in place"
		}
		if t.FusableInto != nil {
			facts += fmt.Sprintf(", fuses into %s from %v", strings.Join(t.FusableInto, " and "), t.FusableFrom)
		} else if t.Fusable {
			facts += ", fusable"
		}
		if len(t.Lacks) > 0 {
			facts += ", without " + strings.Join(t.Lacks, " or ")
		}
		items = append(items, fmt.Sprintf("`%s` (%s)", t.Name, facts))
	}
	return "In DirectML: " + strings.ReplaceAll(strings.Join(items, "; "), "DML_OPERATOR_", "") + ".\n"
}

// tensorTable lists the newest rows of the variant that takes the most.
func tensorTable(variants []*directml.Type) string {
	t := variants[len(variants)-1]
	if t.Go == "op.Add" {
		t = variants[0] // The later one is for floats alone.
	}
	text := "| Tensors | Ranks | Types |\n|---|---|---|\n"
	for _, row := range t.Support {
		if slices.ContainsFunc(t.Support, func(r directml.Support) bool { return r.Level > row.Level && slices.Equal(r.Functions, row.Functions) }) {
			continue
		}
		tensors, ranks := strings.Join(row.Slots, ", "), fmt.Sprint(row.Ranks[0])
		if len(row.Functions) > 0 {
			tensors += " of " + strings.Join(row.Functions, ", ")
		}
		if row.Ranks[1] > row.Ranks[0] {
			ranks += fmt.Sprint(" to ", row.Ranks[1])
		}
		text += fmt.Sprintf("| %s | %s | %v |\n", tensors, ranks, row.Types)
	}
	return text
}
