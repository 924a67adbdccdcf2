package chattemplate

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

func (r *renderer) operate(operator string, a, b value) value {
	switch {
	case operator == "~", operator == "+" && a.IsString() && b.IsString():
		return jinja.NewString(r.join([]value{a, b}, ""))
	case operator == "+" && r.is(a, listKind, tupleKind) && r.is(b, r.kindOf(a)):
		return r.newSequence(r.kindOf(a), append(r.items(a), r.items(b)...))
	case operator == "*" && a.IsInt() && b.IsString():
		return r.operate(operator, b, a)
	case operator == "*" && a.IsString() && b.IsInt():
		return jinja.NewString(r.repeat(a.AsString(), r.integer(b)))
	}
	return r.arithmetic(operator, a, b)
}

func (r *renderer) repeat(text string, count int) string {
	count = max(count, 0)
	r.spend(count, len(text))
	return strings.Repeat(text, count)
}

func (r *renderer) arithmetic(operator string, a, b value) value {
	isWhole := !a.IsFloat() && !b.IsFloat()
	if isNumber(a) && isNumber(b) {
		x, y := r.number(a), r.number(b)
		switch {
		case operator == "+":
			return newNumber(x+y, isWhole)
		case operator == "-":
			return newNumber(x-y, isWhole)
		case operator == "*":
			return newNumber(x*y, isWhole)
		case operator == "**":
		case y == 0:
			panic(fail("it divides by zero"))
		case operator == "/":
			return newNumber(x/y, false)
		case isWhole && operator == "//":
			return newNumber(math.Floor(x/y), true)
		case isWhole && operator == "%":
			return jinja.NewInt((int64(x)%int64(y) + int64(y)) % int64(y))
		}
	}
	panic(refuse("%s %s %s", r.kindOf(a), operator, r.kindOf(b)))
}

func (r *renderer) compare(operator string, a, b value) bool {
	switch operator {
	case "==":
		return r.equal(a, b, 0)
	case "!=":
		return !r.equal(a, b, 0)
	case "<":
		return r.order(a, b) < 0
	case "<=":
		return r.order(a, b) <= 0
	case ">":
		return r.order(a, b) > 0
	case ">=":
		return r.order(a, b) >= 0
	}
	return r.contains(b, a)
}

func (r *renderer) contains(whole, part value) bool {
	switch {
	case whole.IsString():
		r.visit(whole, 0)
		return strings.Contains(whole.AsString(), r.text(part))
	case whole.IsDict():
		_, isThere := r.lookUp(whole, part)
		return isThere
	case r.is(whole, viewKind) && (part.IsList() || part.IsDict()):
		panic(refuse("%s in %s", r.kindOf(part), viewKind))
	}
	return slices.ContainsFunc(r.items(whole), func(item value) bool { return r.equal(item, part, 0) })
}

// maxNesting of lists and dictionaries bounds the recursion of comparing and printing them.
const maxNesting = 32

// visit charges for a part of a value. A list may hold another many times, so its parts can far outnumber its bytes.
func (r *renderer) visit(v value, depth int) {
	if depth > maxNesting {
		panic(fail("it nests values more than %d deep", maxNesting))
	}
	r.spend(1, itemBytes)
	if v.IsString() {
		r.spend(len(v.AsString()), 1)
	}
}

func (r *renderer) equal(a, b value, depth int) bool {
	r.visit(a, depth)
	equal := func(a, b value) bool { return r.equal(a, b, depth+1) }
	switch {
	case isNumber(a) && isNumber(b):
		return r.number(a) == r.number(b)
	case a.IsCallable() || b.IsCallable() || r.is(a, viewKind):
		panic(refuse("comparing %s with %s", r.kindOf(a), r.kindOf(b)))
	case r.kindOf(a) != r.kindOf(b):
		return false
	case a.IsList():
		return slices.EqualFunc(a.AsList().Items, b.AsList().Items, equal)
	case a.IsDict():
		for _, key := range a.AsDict().Keys {
			r.spend(1, itemBytes+len(key))
		}
		return maps.EqualFunc(a.AsDict().Data, b.AsDict().Data, equal)
	}
	return a.Equals(b)
}

func (r *renderer) order(a, b value) int {
	r.visit(a, 0)
	switch {
	case isNumber(a) && isNumber(b):
		return cmp.Compare(r.number(a), r.number(b))
	case a.IsString() && b.IsString():
		return strings.Compare(a.AsString(), b.AsString())
	}
	panic(refuse("ordering %s and %s", r.kindOf(a), r.kindOf(b)))
}

// pythonAttributes has the names that Python's own types answer to, so that Jinja does not find them undefined.
var pythonAttributes = map[kind][]string{
	dictKind:  strings.Fields("copy fromkeys get items keys values"),
	listKind:  strings.Fields("copy count index"),
	tupleKind: strings.Fields("count index"),
	intKind:   strings.Fields("as_integer_ratio bit_count bit_length conjugate denominator imag numerator real to_bytes"),
	stringKind: strings.Fields(`capitalize casefold center count encode endswith expandtabs find format format_map index
		isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle isupper join
		ljust lower lstrip maketrans partition removeprefix removesuffix replace rfind rindex rjust rpartition rsplit
		rstrip split splitlines startswith strip swapcase title translate upper zfill`),
	noneKind: nil, boolKind: nil, namespaceKind: nil,
}

// attribute is v.name: an attribute of Python's if there is one, or else an item.
func (r *renderer) attribute(v value, name string) value {
	names, isKnown := pythonAttributes[r.kindOf(v)]
	if !isKnown || slices.Contains(names, name) {
		panic(refuse("the attribute %s of %s", name, r.kindOf(v)))
	}
	if r.is(v, namespaceKind) {
		v = unbox(v)
	}
	if v.IsDict() {
		return v.AsDict().Data[name]
	}
	return jinja.Undefined()
}

// item is v[key]: an item if there is one, or else an attribute.
func (r *renderer) item(v, key value) value {
	if v.IsDict() {
		if found, ok := r.lookUp(v, key); ok || !key.IsString() {
			return found
		}
	}
	switch {
	case key.IsString():
		return r.attribute(v, key.AsString())
	case v.IsNone():
		return jinja.Undefined()
	case !r.is(v, stringKind, listKind, tupleKind, rangeKind):
		panic(refuse("an item of %s", r.kindOf(v)))
	}
	at := r.integer(key)
	length := r.length(v)
	if at < 0 {
		at += length
	}
	switch {
	case at < 0 || at >= length:
		return jinja.Undefined()
	case v.IsString():
		return jinja.NewString(string([]rune(v.AsString())[at]))
	}
	return v.AsList().Get(at)
}

func (r *renderer) slice(v, start, stop, step value) value {
	switch {
	case v.IsString():
		return jinja.NewString(string(sliced(r, []rune(v.AsString()), start, stop, step)))
	case r.is(v, listKind, tupleKind, rangeKind):
		return r.newSequence(r.kindOf(v), sliced(r, v.AsList().Items, start, stop, step))
	}
	panic(refuse("a slice of %s", r.kindOf(v)))
}

func sliced[T any](r *renderer, items []T, start, stop, step value) (result []T) {
	stride := r.integerOr(step, 1)
	first, end := 0, len(items)
	if stride == 0 {
		panic(fail("a slice has a step of 0"))
	} else if stride < 0 {
		first, end = len(items)-1, -1
	}
	place := func(bound value, usual int) int {
		at := r.integerOr(bound, usual)
		if at < 0 && isGiven(bound) {
			at += len(items)
		}
		return min(max(at, min(first, end)), max(first, end))
	}
	limit := place(stop, end)
	for i := place(start, first); stride > 0 && i < limit || stride < 0 && i > limit; i += stride {
		result = append(result, items[i])
	}
	return result
}
