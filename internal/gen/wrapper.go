package gen

import (
	"bytes"
	_ "embed"
	"go/format"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
	"unicode"

	"github.com/weft/weft/internal/gen/golang"
)

//go:embed wrapper.tmpl
var wrapperTemplate string

// source is a generated Go file.
type source struct {
	Package  string
	Imports  []string
	Wrappers []wrapper
}

type wrapper struct {
	Name, Source string
	Parameters   []parameter
	code         []byte
}

type parameter struct {
	Name, Type, Key string
	IsBuffer        bool // or else it is a field of the struct of values
}

func (w *wrapper) add(name, goType, key string, isBuffer bool) {
	for slices.Contains([]string{"ctx", "groups", "kernel", "weft", "context"}, name) ||
		slices.ContainsFunc(w.Parameters, func(p parameter) bool { return p.Name == name }) {
		name += "_"
	}
	w.Parameters = append(w.Parameters, parameter{name, goType, key, isBuffer})
}

// Values returns the parameters that are passed together.
func (w wrapper) Values() []parameter {
	return slices.DeleteFunc(slices.Clone(w.Parameters), func(p parameter) bool { return p.IsBuffer })
}

func (wrapper) ValuesKey() string { return golang.ValuesName }
func (w wrapper) Module() string  { return w.Name + ".weft.spv" }

// Constructor is exported if the kernel is.
func (w wrapper) Constructor() string {
	if token.IsExported(w.Name) {
		return "New" + w.Name + "Kernel"
	}
	return "new" + withInitial(w.Name, unicode.ToUpper) + "Kernel"
}

func (w wrapper) Variable() string { return withInitial(w.Name, unicode.ToLower) + "SPIRV" }

func withInitial(word string, change func(rune) rune) string {
	letters := []rune(word)
	letters[0] = change(letters[0])
	return string(letters)
}

// identifier returns any text as an unexported Go name.
func identifier(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	for i, word := range words {
		words[i] = withInitial(word, unicode.ToUpper)
	}
	name := strings.Join(words, "")
	if name != "" && token.IsIdentifier(withInitial(name, unicode.ToLower)) {
		return withInitial(name, unicode.ToLower)
	}
	return "the" + name
}

func (s source) files(dir, name string) (files []File, err error) {
	slices.Sort(s.Imports)
	s.Imports = slices.Compact(s.Imports)
	var text bytes.Buffer
	if err := template.Must(template.New("").Parse(wrapperTemplate)).Execute(&text, s); err != nil {
		return nil, err
	}
	for _, w := range s.Wrappers {
		files = append(files, File{filepath.Join(dir, w.Module()), w.code})
	}
	formatted, err := format.Source(text.Bytes())
	return append(files, File{filepath.Join(dir, name+".weft.go"), formatted}), err
}
