package chattemplate

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
)

type value = jinja.Value

// kind is a value's type in Python.
type kind string

const (
	undefinedKind kind = "an undefined value"
	noneKind      kind = "none"
	boolKind      kind = "a boolean"
	intKind       kind = "an integer"
	floatKind     kind = "a float"
	stringKind    kind = "a string"
	dictKind      kind = "a dictionary"
	listKind      kind = "a list"
	// The library holds these as lists.
	tupleKind kind = "a tuple"
	rangeKind kind = "a range"
	viewKind  kind = "a view of a dictionary"
	// It holds these as functions, which are named by their kinds. See [box].
	generatorKind kind = "a generator"
	namespaceKind kind = "a namespace"
	markupKind    kind = "a string marked as safe"
	globalKind    kind = "a function"
	macroKind     kind = "a macro"
	missingKind   kind = "a missing argument"
)

func (r *renderer) kindOf(v value) kind {
	switch {
	case v.IsString():
		return stringKind
	case v.IsDict():
		return dictKind
	case v.IsList():
		if k, ok := r.listKinds[v.AsList()]; ok {
			return k
		}
		return listKind
	case v.IsCallable():
		return kind(v.AsCallable().Name)
	case v.IsInt():
		return intKind
	case v.IsFloat():
		return floatKind
	case v.IsBool():
		return boolKind
	case v.IsNone():
		return noneKind
	}
	return undefinedKind
}

func (r *renderer) is(v value, kinds ...kind) bool { return slices.Contains(kinds, r.kindOf(v)) }

// box hides a value of a kind that the library lacks in a function that returns it.
func box(k kind, contents value) value {
	return jinja.NewCallable(string(k), func([]value, map[string]value) (value, error) { return contents, nil })
}

func unbox(v value) value {
	contents, _ := v.AsCallable().Fn(nil, nil) // A box gives no error.
	return contents
}

// testable returns v, unless it is a box that should be false.
func testable(v value) value {
	if v.IsCallable() && v.AsCallable().Name == string(markupKind) && !unbox(v).IsTruthy() {
		return unbox(v)
	}
	return v
}

func isTrue(v value) bool { return !isMissing(v) && testable(v).IsTruthy() }

// isSpace is Python's, which also takes ASCII's four separators.
func isSpace(c rune) bool { return unicode.IsSpace(c) || '\x1c' <= c && c <= '\x1f' }

// newNumber refuses an integer that a float64, in which all arithmetic is done, may have rounded.
func newNumber(x float64, isWhole bool) value {
	if !(math.Abs(x) < 1<<53) {
		panic(refuse("the number %g", x))
	} else if isWhole {
		return jinja.NewInt(int64(x))
	}
	return jinja.NewFloat(x)
}

func isNumber(v value) bool { return v.IsNumber() || v.IsBool() }

func (r *renderer) number(v value) float64 {
	if v.IsFloat() {
		return v.AsFloat()
	}
	return float64(r.integer(v))
}

func (r *renderer) integer(v value) int {
	switch {
	case v.IsInt():
		return int(v.AsInt())
	case !v.IsBool():
		panic(refuse("%s in place of an integer", r.kindOf(v)))
	case v.AsBool():
		return 1
	}
	return 0
}

func (r *renderer) integerOr(v value, usual int) int {
	if !isGiven(v) {
		return usual
	}
	return r.integer(v)
}

func (r *renderer) text(v value) string {
	if !v.IsString() {
		panic(refuse("%s in place of a string", r.kindOf(v)))
	}
	return v.AsString()
}

func (r *renderer) newSequence(k kind, items []value) value {
	r.spend(len(items), itemBytes)
	list := jinja.NewList(items)
	if k != listKind {
		r.listKinds[list.AsList()] = k
	}
	return list
}

func (r *renderer) newTuple(items []value) value { return r.newSequence(tupleKind, items) }

// newGenerator returns what filters such as select do: it is always true, has no length, and can be read once.
func newGenerator(items []value) value {
	isRead := false
	return jinja.NewCallable(string(generatorKind), func([]value, map[string]value) (value, error) {
		if isRead {
			panic(refuse("reading a generator twice"))
		}
		isRead = true
		return jinja.NewList(items), nil
	})
}

// integerKey starts a key that stands for an integer, since the library's are strings. No UTF-8 has this byte.
const integerKey = "\xff"

func (r *renderer) key(v value) string {
	if v.IsInt() {
		return integerKey + r.str(v)
	} else if !v.IsString() {
		panic(refuse("%s as a key", r.kindOf(v)))
	}
	r.spend(len(v.AsString()), 1)
	return v.AsString()
}

func keyValue(key string) value {
	if digits, ok := strings.CutPrefix(key, integerKey); ok {
		number, _ := strconv.ParseInt(digits, 10, 64) // key wrote them.
		return jinja.NewInt(number)
	}
	return jinja.NewString(key)
}

// newDict takes keys and values in turn.
func (r *renderer) newDict(entries []value) value {
	dict := jinja.NewDict()
	for entry := range slices.Chunk(entries, 2) {
		dict.AsDict().Set(r.key(entry[0]), entry[1])
	}
	return dict
}

func (r *renderer) lookUp(dict, key value) (value, bool) {
	if r.is(key, undefinedKind, noneKind) {
		return jinja.Undefined(), false
	}
	return dict.AsDict().Get(r.key(key))
}

// pairs returns each key of a dictionary with its value.
func (r *renderer) pairs(dict value) (pairs []value) {
	if !dict.IsDict() {
		panic(refuse("%s in place of a dictionary", r.kindOf(dict)))
	}
	for _, key := range dict.AsDict().Keys {
		r.spend(len(key), 1)
		pairs = append(pairs, r.newTuple([]value{keyValue(key), dict.AsDict().Data[key]}))
	}
	return pairs
}

// items returns what a loop over v would visit, in a new slice.
func (r *renderer) items(v value) (items []value) {
	if r.is(v, generatorKind) {
		v = unbox(v)
	}
	r.spend(r.length(v), itemBytes)
	switch {
	case v.IsList():
		return slices.Clone(v.AsList().Items)
	case v.IsDict():
		for _, key := range v.AsDict().Keys {
			items = append(items, keyValue(key))
		}
	case v.IsString():
		for _, c := range v.AsString() {
			items = append(items, jinja.NewString(string(c)))
		}
	}
	return items
}

func (r *renderer) length(v value) int {
	switch {
	case v.IsList():
		return v.AsList().Len()
	case v.IsDict():
		return v.AsDict().Len()
	case v.IsString():
		return utf8.RuneCountInString(v.AsString())
	case v.IsUndefined():
		return 0
	}
	panic(refuse("%s in place of a sequence", r.kindOf(v)))
}
