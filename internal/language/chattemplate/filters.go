package chattemplate

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

func (r *renderer) applyFilter(name string, v value, args arguments) value {
	if r.is(v, markupKind) {
		// Some filters keep the mark, by which + escapes HTML.
		panic(refuse("a filter after safe"))
	}
	switch name {
	case "map":
		return r.mapItems(v, args)
	case "select", "reject", "selectattr", "rejectattr":
		return r.selectItems(name, v, args)
	}
	return r.run(filters, "filter", name, v, args)
}

var filters = map[string]function{
	"trim":       stringMethods["strip"],
	"upper":      stringMethods["upper"],
	"lower":      stringMethods["lower"],
	"capitalize": stringMethods["capitalize"],
	"replace":    stringMethods["replace"],
	"title":      capitalising(`[^-\s\v\x1c-\x1f({\[<]+`),
	"string":     converting(func(text string) string { return text }),
	"tojson":     {"ensure_ascii indent separators sort_keys", (*renderer).toJSON},
	"indent":     {"width first blank", (*renderer).indent},
	"default":    {"default_value boolean", (*renderer).orDefault},
	"d":          {"default_value boolean", (*renderer).orDefault},
	"int":        {"default", (*renderer).toInteger},
	"float":      {"", func(r *renderer, v value, _ []value) value { return newNumber(r.number(v), false) }},
	"length":     {"", (*renderer).count},
	"count":      {"", (*renderer).count},
	"first":      {"", func(r *renderer, v value, _ []value) value { return firstOf(r.items(v)) }},
	"last":       {"", func(r *renderer, v value, _ []value) value { return firstOf(r.reversed(v)) }},
	"list":       {"", func(r *renderer, v value, _ []value) value { return jinja.NewList(r.items(v)) }},
	"safe":       {"", func(r *renderer, v value, _ []value) value { return box(markupKind, jinja.NewString(r.str(v))) }},
	"items": {"", func(r *renderer, v value, _ []value) value {
		if v.IsUndefined() {
			return newGenerator(nil)
		}
		return newGenerator(r.pairs(v))
	}},
	"join": {"d attribute", func(r *renderer, v value, a []value) value {
		parts := mapped(r.items(v), func(item value) value { return r.path(item, a[1]) })
		return jinja.NewString(r.join(parts, r.str(orElse(a[0], jinja.NewString("")))))
	}},
	"reverse": {"", func(r *renderer, v value, _ []value) value {
		if v.IsString() {
			return r.slice(v, missing, missing, jinja.NewInt(-1))
		}
		return newGenerator(r.reversed(v))
	}},
	"sort": {"reverse case_sensitive attribute", func(r *renderer, v value, a []value) value {
		return jinja.NewList(r.sorted(r.items(v), isTrue(a[0]), a[1], a[2]))
	}},
	"dictsort": {"case_sensitive", func(r *renderer, v value, a []value) value {
		return jinja.NewList(r.sorted(r.pairs(v), false, a[0], jinja.NewInt(0)))
	}},
	"min": {"case_sensitive attribute", func(r *renderer, v value, a []value) value {
		return firstOf(r.sorted(r.items(v), false, a[0], a[1]))
	}},
	"max": {"case_sensitive attribute", func(r *renderer, v value, a []value) value {
		return firstOf(r.sorted(r.items(v), true, a[0], a[1]))
	}},
}

func mapped(items []value, f func(value) value) []value {
	for i, item := range items {
		items[i] = f(item)
	}
	return items
}

func firstOf(items []value) value {
	if len(items) == 0 {
		return jinja.Undefined()
	}
	return items[0]
}

func (r *renderer) count(v value, _ []value) value { return jinja.NewInt(int64(r.length(v))) }

func (r *renderer) reversed(v value) []value {
	if r.is(v, generatorKind) {
		panic(refuse("reversing a generator"))
	}
	items := r.items(v)
	slices.Reverse(items)
	return items
}

func (r *renderer) orDefault(v value, a []value) value {
	if v.IsUndefined() || isTrue(a[1]) && !isTrue(v) {
		return orElse(a[0], jinja.NewString(""))
	}
	return v
}

var digit = regexp.MustCompile(`\p{Nd}`)

func (r *renderer) toInteger(v value, a []value) value {
	if v.IsNone() || v.IsString() && !digit.MatchString(v.AsString()) {
		return orElse(a[0], jinja.NewInt(0))
	} else if !v.IsString() {
		return newNumber(math.Trunc(r.number(v)), true)
	}
	number, err := strconv.Atoi(strings.TrimSpace(v.AsString()))
	if err != nil {
		panic(refuse("int of %.20q", v.AsString()))
	}
	return newNumber(float64(number), true)
}

// lineEnd is what Python's splitlines cuts at.
var lineEnd = regexp.MustCompile(`\r\n|[\n\v\f\r\x1c-\x1e\x{85}\x{2028}\x{2029}]`)

func (r *renderer) indent(v value, a []value) value {
	const usualWidth = 4
	prefix := r.indentation(orElse(a[0], jinja.NewInt(usualWidth)))
	// Jinja adds a newline before it cuts, so a last "\r" is no line end of its own.
	text := lineEnd.ReplaceAllLiteralString(strings.TrimSuffix(r.text(v), "\r"), "\n")
	r.spend(strings.Count(text, "\n")+1, len(prefix)+itemBytes)
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if i == 0 && isTrue(a[1]) || i > 0 && (line != "" || isTrue(a[2])) {
			lines[i] = prefix + line
		}
	}
	return jinja.NewString(strings.Join(lines, "\n"))
}

// path returns the part of an item that a filter's attribute names, such as "function.name".
func (r *renderer) path(item, attribute value) value {
	if !isGiven(attribute) {
		return item
	}
	for name := range strings.SplitSeq(r.str(attribute), ".") {
		r.spend(len(name), 1)
		r.visit(item, 0)
		key := jinja.NewString(name)
		if index, err := strconv.ParseUint(name, 10, 31); err == nil {
			key = jinja.NewInt(int64(index))
		}
		item = r.item(item, key)
	}
	return item
}

func (r *renderer) sorted(items []value, isReversed bool, caseSensitive, attribute value) []value {
	key := func(item value) value {
		item = r.path(item, attribute)
		r.visit(item, 0)
		if item.IsString() && !isTrue(caseSensitive) {
			return jinja.NewString(lower(item.AsString()))
		}
		return item
	}
	slices.SortStableFunc(items, func(a, b value) int {
		if isReversed {
			a, b = b, a
		}
		return r.order(key(a), key(b))
	})
	return items
}

// itemsOrNone is for the filters that take any false value as empty.
func (r *renderer) itemsOrNone(v value) []value {
	if !isTrue(v) {
		return nil
	}
	return r.items(v)
}

// shift removes the first positional argument and returns it.
func (args *arguments) shift() value {
	if len(args.positional) == 0 {
		return missing
	}
	first := args.positional[0]
	args.positional = args.positional[1:]
	return first
}

func (r *renderer) mapItems(v value, args arguments) value {
	filter := args.shift()
	return newGenerator(mapped(r.itemsOrNone(v), func(item value) value {
		r.visit(item, 0)
		if !isMissing(filter) {
			return r.applyFilter(r.text(filter), item, args)
		}
		a := bind("map", []string{"attribute", "default"}, nil, args.named)
		part := r.path(item, a[0])
		if part.IsUndefined() && isGiven(a[1]) {
			return a[1]
		}
		return part
	}))
}

func (r *renderer) selectItems(filter string, v value, args arguments) value {
	attribute := missing
	if strings.HasSuffix(filter, "attr") {
		attribute = args.shift()
	}
	test := args.shift()
	return newGenerator(slices.DeleteFunc(r.itemsOrNone(v), func(item value) bool {
		part := r.path(item, attribute)
		passes := isTrue(part)
		if !isMissing(test) {
			passes = r.passes(r.text(test), part, args)
		}
		return passes == strings.HasPrefix(filter, "reject")
	}))
}
