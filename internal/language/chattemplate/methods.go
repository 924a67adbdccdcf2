package chattemplate

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/ardanlabs/jinja"
)

// callMethod has none that changes a list or a dictionary, since transformers forbids those.
func (r *renderer) callMethod(name string, v value, args arguments) value {
	switch {
	case v.IsString() && name == "format" && args.keywords == nil:
		return r.format(v.AsString(), args.positional)
	case v.IsString():
		return r.run(stringMethods, "method", name, v, args)
	case v.IsDict():
		return r.run(dictMethods, "method", name, v, args)
	}
	panic(refuse("the method %s of %s", name, r.kindOf(v)))
}

var dictMethods = map[string]function{
	"items": {"", func(r *renderer, v value, _ []value) value { return r.newSequence(viewKind, r.pairs(v)) }},
	"keys":  {"", func(r *renderer, v value, _ []value) value { return r.newSequence(viewKind, r.items(v)) }},
	"values": {"", func(r *renderer, v value, _ []value) value {
		return r.newSequence(viewKind, mapped(r.items(v), func(key value) value { return r.item(v, key) }))
	}},
	"get": {"key default", func(r *renderer, v value, a []value) value {
		if found, ok := r.lookUp(v, a[0]); ok {
			return found
		}
		return orElse(a[1], jinja.None())
	}},
}

// stringMethods take any value as its text, so that some serve as filters too.
var stringMethods = map[string]function{
	"strip":      stripping(strings.TrimFunc),
	"lstrip":     stripping(strings.TrimLeftFunc),
	"rstrip":     stripping(strings.TrimRightFunc),
	"startswith": affixTest(strings.HasPrefix),
	"endswith":   affixTest(strings.HasSuffix),
	"upper":      converting(upper),
	"lower":      converting(lower),
	"capitalize": capitalising(`(?s).+`),
	"title":      capitalising(`[a-zA-Z]+`),
	"split":      {"sep maxsplit", (*renderer).split},
	"replace":    {"old new count", (*renderer).replace},
	"join": {"iterable", func(r *renderer, v value, a []value) value {
		texts := mapped(r.items(a[0]), func(item value) value { return jinja.NewString(r.text(item)) })
		return jinja.NewString(r.join(texts, r.str(v)))
	}},
}

func converting(convert func(string) string) function {
	return function{"", func(r *renderer, v value, _ []value) value {
		text := r.str(v)
		return r.recased(text, convert(text))
	}}
}

// recased returns converted, which is text in another letter case, with a mark in each special token that this spells.
// The template may make special tokens of its own strings.
func (r *renderer) recased(text, converted string) value {
	if converted == text || r.markAgain == nil || r.literals[text] {
		return jinja.NewString(converted)
	}
	r.spent += float64(len(converted)) * markingUses // It is time alone, so maxValueBytes does not bound it.
	return jinja.NewString(r.markAgain(converted))
}

// capitalising makes a capital of the first character of each match, and small letters of the others.
func capitalising(word string) function {
	pattern := regexp.MustCompile(word)
	capitalise := func(text string) string {
		if strings.ContainsFunc(text, func(c rune) bool { return c > unicode.MaxASCII }) {
			panic(refuse("title or capitalize of a text that is not ASCII"))
		}
		return pattern.ReplaceAllStringFunc(text, func(word string) string {
			return strings.ToUpper(word[:1]) + strings.ToLower(word[1:])
		})
	}
	return function{"", func(r *renderer, v value, _ []value) value {
		text := r.str(v)
		return r.recased(text, r.ignoringMarks(text, capitalise))
	}}
}

// ignoringMarks converts text without its marks, and puts them back in their places. convert must keep the length.
func (r *renderer) ignoringMarks(text string, convert func(string) string) string {
	if r.mark == 0 {
		return convert(text)
	}
	parts := strings.Split(text, string(r.mark))
	rest := convert(strings.Join(parts, ""))
	for i, part := range parts {
		parts[i] = rest[:len(part)]
		rest = rest[len(part):]
	}
	return strings.Join(parts, string(r.mark))
}

func stripping(trim func(string, func(rune) bool) string) function {
	return function{"chars", func(r *renderer, v value, a []value) value {
		if !isGiven(a[0]) {
			return jinja.NewString(trim(r.str(v), isSpace))
		}
		isCut := map[rune]bool{}
		for _, c := range r.text(a[0]) {
			isCut[c] = true
		}
		return jinja.NewString(trim(r.str(v), func(c rune) bool { return isCut[c] }))
	}}
}

func affixTest(has func(text, affix string) bool) function {
	return function{"affix", func(r *renderer, v value, a []value) value {
		if r.is(a[0], tupleKind) {
			a = r.items(a[0])
		}
		return jinja.NewBool(slices.ContainsFunc(a, func(affix value) bool {
			r.spend(len(r.text(affix)), 1)
			return has(r.str(v), r.text(affix))
		}))
	}}
}

// unlimited is the count of cuts or replacements that stands for all.
var unlimited = jinja.NewInt(-1)

// sealerFor returns what to apply to the pieces of a text. The template may make special tokens of its own strings.
func (r *renderer) sealerFor(text string) func(piece string) string {
	if r.seal == nil || r.literals[text] {
		return func(piece string) string { return piece }
	}
	return r.seal
}

func (r *renderer) split(v value, a []value) value {
	rest := r.str(v)
	seal := r.sealerFor(rest)
	cut := func(text string) (before, after string, found bool) { return strings.Cut(text, r.text(a[0])) }
	isAtSpace := !isGiven(a[0])
	if isAtSpace {
		rest = strings.TrimLeftFunc(rest, isSpace)
		cut = cutAtSpace
	} else if r.text(a[0]) == "" {
		panic(fail("split has an empty separator"))
	}
	var parts []value
	for cuts := r.integer(orElse(a[1], unlimited)); cuts != 0; cuts-- {
		before, after, found := cut(rest)
		if !found {
			break
		}
		r.spend(1, itemBytes)
		parts = append(parts, jinja.NewString(seal(before)))
		rest = after
	}
	if rest != "" || !isAtSpace {
		parts = append(parts, jinja.NewString(rest))
	}
	return jinja.NewList(parts)
}

func cutAtSpace(text string) (before, after string, found bool) {
	at := strings.IndexFunc(text, isSpace)
	if at < 0 {
		return text, "", false
	}
	return text[:at], strings.TrimLeftFunc(text[at:], isSpace), true
}

func (r *renderer) replace(v value, a []value) value {
	text := r.str(v)
	old := r.text(a[0])
	replacement := r.text(a[1])
	count := r.integer(orElse(a[2], unlimited))
	r.spend(strings.Count(text, old), itemBytes+len(replacement))
	if old == "" { // That takes nothing out.
		return jinja.NewString(strings.Replace(text, old, replacement, count))
	}
	if count >= 0 {
		count++
	}
	pieces := strings.SplitN(text, old, count)
	seal := r.sealerFor(text)
	for i, piece := range pieces[:len(pieces)-1] {
		pieces[i] = seal(piece)
	}
	return jinja.NewString(strings.Join(pieces, replacement))
}

var formatField = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}|[{}]`)

// format fills in only fields that are empty.
func (r *renderer) format(text string, args []value) value {
	return jinja.NewString(formatField.ReplaceAllStringFunc(text, func(field string) string {
		if field == "{{" || field == "}}" {
			return field[:1]
		} else if field != "{}" || len(args) == 0 {
			panic(refuse("the field %s in format", field))
		}
		filling := r.str(args[0])
		r.spend(len(filling), 1)
		args = args[1:]
		return filling
	}))
}
