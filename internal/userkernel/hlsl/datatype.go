package hlsl

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Order is how the elements of a matrix follow one another in memory.
type Order string

// The orders, as HLSL spells them.
const (
	RowMajor    Order = "row_major"
	ColumnMajor Order = "column_major"
)

// dataType is what decides where the parts of a value lie in a buffer.
type dataType struct {
	name string
	extent
	tail int // the padding at its end, which Slang leaves out
	// shifted says that some member lies elsewhere if such padding is left out.
	shifted  bool
	hasBool  bool
	matrices []matrix
}

// matrix is one of more than one row and column.
type matrix struct {
	name    string
	order   Order // "" for the shader's default
	isFloat bool
}

// member is a variable, a field or the result of a function.
type member struct {
	name    string
	typ     dataType
	lengths []int // of its array's axes
}

// typeTable holds the types of a source. It knows no scopes, so one name may stand for several members.
type typeTable struct {
	*Source
	sixteenBits bool
	structs     map[string]dataType
	members     map[string][]member
	constantsIn []member // the members of constant buffers, and the variables outside any
}

func (s *Source) types(sixteenBits bool) *typeTable {
	t := &typeTable{Source: s, sixteenBits: sixteenBits, structs: map[string]dataType{}, members: map[string][]member{}}
	walk(s.tokens, t.note)
	for _, r := range s.resources {
		if typ, _ := t.cutType(r.element); typ.name != "" {
			t.members[r.name] = append(t.members[r.name], member{r.name, typ, []int{1}})
		}
	}
	t.constantsIn = append(t.constantsIn, t.fields(s.tokens)...)
	return t
}

// walk visits each token as a place in its list, after those in its brackets.
func walk(tokens []token, visit func(list []token, i int)) {
	for i, t := range tokens {
		walk(t.inner, visit)
		visit(tokens, i)
	}
}

// note records the struct that ends at tokens[i], or the declaration that starts there.
func (t *typeTable) note(tokens []token, i int) {
	if tokens[i].text != "{" {
		if isOrder(at(tokens, i-1)) {
			return
		}
		typ, rest := t.cutType(tokens[i:])
		if typ.name != "" && len(rest) > 0 {
			t.members[rest[0].text] = append(t.members[rest[0].text], t.declarator(typ, rest))
		}
		return
	}
	head := tokens[statementStart(tokens, i):i]
	if index(head, "cbuffer") >= 0 || index(head, "tbuffer") >= 0 {
		t.constantsIn = append(t.constantsIn, t.fields(tokens[i].inner)...)
	}
	keyword := index(head, "struct")
	if keyword < 0 {
		return
	}
	fields := t.fields(tokens[i].inner)
	if base, inherits := t.structs[at(head, keyword+3)]; inherits {
		fields = slices.Insert(fields, 0, member{typ: base})
	}
	if name := at(head, keyword+1); name != "" {
		t.structs[name] = structOf(name, fields)
	}
	if name := at(tokens, i+1); at(head, 0) == "typedef" {
		t.structs[name] = structOf(name, fields)
	}
}

func statementStart(tokens []token, i int) int {
	for i > 0 && tokens[i-1].text != ";" && tokens[i-1].text != "{" {
		i--
	}
	return i
}

// fields returns the data that a list of declarations holds: no functions, and nothing static.
func (t *typeTable) fields(tokens []token) (fields []member) {
	for i, last := range tokens {
		if last.text != ";" {
			continue
		}
		typ, rest := t.cutType(tokens[statementStart(tokens, i):i])
		if typ.name == "" || at(rest, 1) == "(" {
			continue
		}
		for _, declarator := range commaSeparated(rest) {
			fields = append(fields, t.declarator(typ, declarator))
		}
	}
	return fields
}

func (t *typeTable) declarator(typ dataType, tokens []token) member {
	m := member{name: at(tokens, 0), typ: typ}
	for i := 1; at(tokens, i) == "["; i++ {
		length, _ := evaluate(tokens[i].inner, t.constants)
		m.lengths = append(m.lengths, max(length, 1))
	}
	return m
}

func structOf(name string, fields []member) dataType {
	s := dataType{name: name, extent: extent{align: 1}}
	for _, field := range fields {
		start := roundUp(s.size, field.typ.align)
		unpaddedStart := roundUp(s.size-s.tail, field.typ.align)
		size := field.typ.size
		for _, length := range field.lengths {
			size *= length
		}
		s.extent = extent{size: start + size, align: max(s.align, field.typ.align)}
		s.tail = field.typ.tail
		s.hasBool = s.hasBool || field.typ.hasBool
		s.shifted = s.shifted || field.typ.shifted || start != unpaddedStart
		for _, m := range field.typ.matrices {
			if !slices.Contains(s.matrices, m) {
				s.matrices = append(s.matrices, m)
			}
		}
	}
	padded := roundUp(s.size, s.align)
	s.tail += padded - s.size
	s.size = padded
	return s
}

func isOrder(word string) bool { return Order(word) == RowMajor || Order(word) == ColumnMajor }

// mostQualifiers ends the circle that "typedef space::T T" is without scopes.
const mostQualifiers = 16

// cutType splits tokens into the type that they start with, which has no name if there is none, and the rest.
func (t *typeTable) cutType(tokens []token) (dataType, []token) {
	var order Order
	for range mostQualifiers {
		if _, isStruct := t.structs[at(tokens, 0)]; !isStruct {
			tokens = t.expand(tokens)
		}
		if first := at(tokens, 0); isOrder(first) {
			order = Order(first)
		} else if at(tokens, 1) == "::" {
			tokens = tokens[1:]
		} else if !slices.Contains(modifiers, first) {
			break
		}
		tokens = tokens[1:]
	}
	if len(tokens) == 0 {
		return dataType{}, nil
	}
	name := tokens[0].text
	if s, ok := t.structs[name]; ok {
		_, rest := cutArguments(tokens[1:])
		return s, rest
	}
	if name != "vector" && name != "matrix" {
		return t.numeric(name, order), tokens[1:]
	}
	arguments, rest := cutArguments(tokens[1:])
	return t.numeric(t.shortName(name, commaSeparated(arguments)), order), rest
}

// shortName turns matrix<int, 2, 3> into int2x3, and vector<int, 2> into int2.
func (t *typeTable) shortName(template string, arguments [][]token) string {
	scalar := "float"
	counts := []string{"4", "4"}
	for i, argument := range arguments[:min(len(arguments), 3)] {
		if i == 0 {
			scalar = at(t.expand(argument), 0)
		} else if n, ok := evaluate(argument, t.constants); ok {
			counts[i-1] = strconv.Itoa(n)
		}
	}
	if template == "vector" {
		return scalar + counts[0]
	}
	return scalar + strings.Join(counts, "x")
}

// storableType matches a built-in type: its scalar, its rows and its columns.
var storableType = regexp.MustCompile(`^(bool|half|double|dword|(?:min1[026])?(?:float|u?int)(?:\d\d_t)?)(?:([1-4])(?:x([1-4]))?)?$`)

func (t *typeTable) numeric(name string, order Order) dataType {
	match := storableType.FindStringSubmatch(name)
	if match == nil {
		return dataType{}
	}
	scalar := resolveScalar(match[1], t.sixteenBits)
	width := 4
	if scalar == "half" || strings.HasSuffix(scalar, "16_t") {
		width = 2
	} else if scalar == "double" || strings.HasSuffix(scalar, "64_t") {
		width = 8
	}
	rows, _ := strconv.Atoi(cmp.Or(match[2], "1"))
	columns, _ := strconv.Atoi(cmp.Or(match[3], "1"))
	typ := dataType{name: name, extent: extent{size: rows * columns * width, align: width}, hasBool: scalar == "bool"}
	if rows > 1 && columns > 1 {
		isFloat := scalar != "bool" && !strings.Contains(scalar, "int")
		typ.matrices = []matrix{{name, order, isFloat}}
	}
	return typ
}

// typesOf returns the types that an expression or the name of a type may have, as far as its last operand tells.
func (t *typeTable) typesOf(tokens []token) (types []dataType) {
	if typ, rest := t.cutType(tokens); typ.name != "" && len(rest) == 0 {
		return []dataType{typ}
	}
	if at(tokens, 0) == "(" {
		if cast, rest := t.cutType(tokens[0].inner); cast.name != "" && len(rest) == 0 {
			return []dataType{cast}
		}
	}
	last := len(tokens) - 1
	subscripts := 0
	for ; at(tokens, last) == "["; last-- {
		subscripts++
	}
	if at(tokens, last) == "(" {
		if subscripts > 0 {
			return nil
		}
		return t.typesOfCall(at(tokens, last-1), commaSeparated(tokens[last].inner))
	}
	for _, m := range t.members[at(tokens, last)] {
		if len(m.lengths) == subscripts {
			types = append(types, m.typ)
		}
	}
	return types
}

// typesOfCall also takes a constructor, and brackets with no function before them.
func (t *typeTable) typesOfCall(function string, arguments [][]token) []dataType {
	hasMatrix := func(typ dataType) bool { return len(typ.matrices) > 0 }
	switch {
	case function == "mul" && len(arguments) == 2:
		if slices.ContainsFunc(t.typesOf(arguments[0]), hasMatrix) {
			return t.typesOf(arguments[1])
		}
		return nil
	case (function == "" || function == "transpose") && len(arguments) == 1:
		return t.typesOf(arguments[0])
	}
	return t.typesOf([]token{{text: function}})
}
