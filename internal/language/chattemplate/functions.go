package chattemplate

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
)

// arguments are those of a call, without the value that it filters or is a method of.
type arguments struct {
	positional []value
	named      map[string]value
	// keywords has the order of named.
	keywords []string
}

var missing = box(missingKind, jinja.None())

func isMissing(v value) bool { return v.IsCallable() && v.AsCallable().Name == string(missingKind) }
func isGiven(v value) bool   { return !isMissing(v) && !v.IsNone() }

func orElse(v, usual value) value {
	if isMissing(v) {
		return usual
	}
	return v
}

// bind returns a value for each parameter, which may be [missing]. It refuses any other argument.
func bind(function string, parameters []string, positional []value, named map[string]value) []value {
	if len(positional) > len(parameters) {
		panic(refuse("%s with %d arguments", function, len(positional)))
	}
	bound := slices.Repeat([]value{missing}, len(parameters))
	copy(bound, positional)
	for _, keyword := range slices.Sorted(maps.Keys(named)) {
		at := slices.Index(parameters, keyword)
		if at < len(positional) {
			panic(refuse("%s with the argument %s", function, keyword))
		}
		bound[at] = named[keyword]
	}
	return bound
}

// function is a filter or a method. Its parameters have Python's names and order, with spaces between them.
type function struct {
	parameters string
	run        func(r *renderer, v value, a []value) value
}

func (r *renderer) run(table map[string]function, what, name string, v value, args arguments) value {
	f, ok := table[name]
	if !ok {
		panic(refuse("the %s %s", what, name))
	}
	bound := bind(name, strings.Fields(f.parameters), args.positional, args.named)
	for _, argument := range bound {
		if argument.IsString() {
			r.spend(len(argument.AsString()), 1) // The filter map gives it again for each item.
		}
	}
	return f.run(r, v, bound)
}

func (r *renderer) callFunction(f value, args arguments) value {
	switch r.kindOf(f) {
	case macroKind:
		result, err := f.AsCallable().Fn(args.positional, args.named)
		if err != nil {
			panic(failure{err})
		}
		return result
	case globalKind:
		name := unbox(f).AsString()
		if globals[name] == nil {
			panic(refuse("the function %s", name))
		}
		return globals[name](r, args)
	}
	panic(fail("it calls %s", r.kindOf(f)))
}

// globals are the functions that transformers defines. A template may ask whether one is defined, even if it is refused.
var globals = map[string]func(*renderer, arguments) value{
	"dict":         (*renderer).dict,
	"namespace":    func(r *renderer, args arguments) value { return box(namespaceKind, r.dict(args)) },
	"range":        (*renderer).numbers,
	"strftime_now": (*renderer).now,
	"raise_exception": func(r *renderer, args arguments) value {
		panic(fail("%s", r.str(bind("raise_exception", []string{"message"}, args.positional, args.named)[0])))
	},
	"cycler": nil, "joiner": nil, "lipsum": nil,
}

func (r *renderer) dict(args arguments) value {
	var entries []value
	if source := bind("dict", []string{""}, args.positional, nil)[0]; !isMissing(source) {
		for _, pair := range r.pairs(source) {
			entries = append(entries, pair.AsList().Items...)
		}
	}
	for _, keyword := range args.keywords {
		entries = append(entries, jinja.NewString(keyword), args.named[keyword])
	}
	return r.newDict(entries)
}

// numbers is Python's range.
func (r *renderer) numbers(args arguments) value {
	a := bind("range", []string{"", "", ""}, args.positional, args.named)
	if isMissing(a[1]) {
		a[0], a[1] = jinja.NewInt(0), a[0]
	}
	start, stop, step := r.integer(a[0]), r.integer(a[1]), r.integerOr(a[2], 1)
	if step == 0 {
		panic(fail("a range has a step of 0"))
	}
	r.spend(max((stop-start)/step, 0), itemBytes)
	var items []value
	for n := start; step > 0 && n < stop || step < 0 && n > stop; n += step {
		items = append(items, jinja.NewInt(int64(n)))
	}
	return r.newSequence(rangeKind, items)
}

var (
	timeDirective = regexp.MustCompile(`%-?.?`)
	timeLayouts   = map[string]string{
		"%Y": "2006", "%y": "06", "%m": "01", "%-m": "1", "%B": "January", "%b": "Jan", "%d": "02", "%-d": "2",
		"%A": "Monday", "%a": "Mon", "%H": "15", "%I": "03", "%M": "04", "%S": "05", "%p": "PM", "%%": "%",
	}
)

func (r *renderer) now(args arguments) value {
	format := r.text(bind("strftime_now", []string{"format"}, args.positional, args.named)[0])
	now := time.Now()
	return jinja.NewString(timeDirective.ReplaceAllStringFunc(format, func(directive string) string {
		if timeLayouts[directive] == "" {
			panic(refuse("%s in strftime_now", directive))
		}
		return now.Format(timeLayouts[directive])
	}))
}

// kindTests has the kinds that pass each test of a type.
var kindTests = map[string][]kind{
	"undefined": {undefinedKind},
	"none":      {noneKind},
	"boolean":   {boolKind},
	"integer":   {intKind},
	"float":     {floatKind},
	"number":    {boolKind, intKind, floatKind},
	"string":    {stringKind, markupKind},
	"mapping":   {dictKind},
	"sequence":  {undefinedKind, stringKind, markupKind, dictKind, listKind, tupleKind, rangeKind},
	"iterable":  {undefinedKind, stringKind, markupKind, dictKind, listKind, tupleKind, rangeKind, viewKind, generatorKind},
}

// operatorTests has the operator that each test of two values stands for.
var operatorTests = map[string]string{
	"==": "==", "eq": "==", "equalto": "==", "!=": "!=", "ne": "!=", "in": "in",
	"<": "<", "lt": "<", "lessthan": "<", "<=": "<=", "le": "<=",
	">": ">", "gt": ">", "greaterthan": ">", ">=": ">=", "ge": ">=",
}

// passes applies a test.
func (r *renderer) passes(name string, v value, args arguments) bool {
	other := bind(name, []string{""}, args.positional, args.named)[0]
	if isMissing(other) {
		switch name {
		case "defined":
			return !v.IsUndefined()
		case "true", "false":
			return v.Equals(jinja.NewBool(name == "true"))
		case "even", "odd":
			return r.arithmetic("%", v, jinja.NewInt(2)).IsTruthy() == (name == "odd")
		}
	}
	switch {
	case kindTests[name] != nil && isMissing(other):
		return r.is(v, kindTests[name]...)
	case operatorTests[name] != "":
		return r.compare(operatorTests[name], v, other)
	case name == "sameas" && r.is(other, noneKind, boolKind):
		return v.Equals(other)
	}
	panic(refuse("the test %s", name))
}
