package gen

import (
	"go/format"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// source is a generated Go file.
type source struct {
	Package  string
	Imports  []string
	Wrappers []wrapper
}

type wrapper struct {
	Name, Source string
	Entry        string // may be empty
	Parameters   []parameter
	code         []byte
}

type parameter struct {
	Name, Type, Key string
	IsBuffer        bool // or else it is a field of the struct of values
}

// separateNames renames the parameters that would hide each other, a type, or what the wrapper itself names.
func (w wrapper) separateNames() {
	taken := []string{"ctx", "groups", "kernel", "weft", "context"}
	for _, p := range w.Values() {
		taken = append(taken, strings.FieldsFunc(p.Type, func(r rune) bool { return r != '_' && isSeparator(r) })...)
	}
	for i := range w.Parameters {
		name := &w.Parameters[i].Name
		for slices.Contains(taken, *name) {
			*name += "_"
		}
		taken = append(taken, *name)
	}
}

func isSeparator(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// Values returns the parameters that are passed together.
func (w wrapper) Values() []parameter {
	return slices.DeleteFunc(slices.Clone(w.Parameters), func(p parameter) bool { return p.IsBuffer })
}

func (w wrapper) Module() string { return w.Name + ".weft.spv" }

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
	words := strings.FieldsFunc(text, isSeparator)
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
	for _, w := range s.Wrappers {
		w.separateNames()
		files = append(files, File{filepath.Join(dir, w.Module()), w.code})
	}
	formatted, err := format.Source([]byte(s.text()))
	return append(files, File{filepath.Join(dir, name+".weft.go"), formatted}), err
}
