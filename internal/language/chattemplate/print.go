package chattemplate

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"
)

// str is Python's.
func (r *renderer) str(v value) string {
	switch r.kindOf(v) {
	case stringKind:
		return v.AsString()
	case markupKind:
		return unbox(v).AsString()
	case undefinedKind:
		return ""
	}
	p := printer{renderer: r, comma: ", ", colon: ": "}
	p.print(v, 0)
	return p.out.String()
}

func (r *renderer) join(items []value, separator string) string {
	var texts []string
	bytes := 0
	for _, item := range items {
		text := r.str(item)
		texts = append(texts, text)
		bytes += len(text) + len(separator)
	}
	r.spend(bytes, 1)
	return strings.Join(texts, separator)
}

// toJSON is transformers' filter, which is json.dumps.
func (r *renderer) toJSON(v value, a []value) value {
	ensureASCII, indent, separators, sortKeys := a[0], a[1], a[2], a[3]
	p := printer{renderer: r, comma: ", ", colon: ": ", isJSON: true, isASCII: isTrue(ensureASCII), sortsKeys: isTrue(sortKeys)}
	if isGiven(indent) {
		p.comma = ","
		p.newline = "\n"
		p.indent = r.indentation(indent)
	}
	if isGiven(separators) {
		both := r.items(separators)
		if len(both) != 2 {
			panic(fail("tojson takes two separators"))
		}
		p.comma = r.text(both[0])
		p.colon = r.text(both[1])
	}
	p.print(v, 0)
	return jinja.NewString(p.out.String())
}

// indentation takes a text or a count of spaces.
func (r *renderer) indentation(width value) string {
	if width.IsString() {
		return width.AsString()
	}
	return r.repeat(" ", r.integer(width))
}

// printer writes a value as Python's repr does, or as JSON.
type printer struct {
	*renderer
	out                           strings.Builder
	isJSON, isASCII, sortsKeys    bool
	comma, colon, newline, indent string
}

var jsonWords = strings.NewReplacer("None", "null", "True", "true", "False", "false")

func (p *printer) print(v value, depth int) {
	p.visit(v, depth)
	switch k := p.kindOf(v); {
	case k == stringKind:
		p.quote(v.AsString())
	case k == floatKind:
		p.add(formatFloat(v.AsFloat()))
	case p.is(v, noneKind, boolKind) && p.isJSON:
		p.add(jsonWords.Replace(v.String()))
	case p.is(v, noneKind, boolKind, intKind):
		p.add(v.String())
	case k == listKind, k == tupleKind && p.isJSON:
		p.enclose("[", "]", v.AsList().Items, depth, func(item value) { p.print(item, depth+1) })
	case k == dictKind:
		keys := p.items(v)
		if p.sortsKeys {
			slices.SortFunc(keys, p.order)
		}
		p.enclose("{", "}", keys, depth, func(key value) {
			item := p.item(v, key)
			if p.isJSON {
				key = jinja.NewString(p.str(key))
			}
			p.print(key, depth)
			p.add(p.colon)
			p.print(item, depth+1)
		})
	default:
		panic(refuse("writing %s", k))
	}
}

func (p *printer) add(text string) {
	p.spend(len(text), 1)
	p.out.WriteString(text)
}

func (p *printer) enclose(opening, closing string, items []value, depth int, print func(value)) {
	p.add(opening)
	for i, item := range items {
		if i > 0 {
			p.add(p.comma)
		}
		p.add(p.newline + p.repeat(p.indent, depth+1))
		print(item)
	}
	if len(items) > 0 {
		p.add(p.newline + p.repeat(p.indent, depth))
	}
	p.add(closing)
}

func formatFloat(x float64) string {
	const leastPlain = 1e-4
	if x != 0 && math.Abs(x) < leastPlain {
		return strconv.FormatFloat(x, 'e', -1, 64)
	} else if x == math.Trunc(x) {
		return strconv.FormatFloat(x, 'f', 1, 64)
	}
	return strconv.FormatFloat(x, 'f', -1, 64)
}

func (p *printer) quote(text string) {
	quote := '\''
	if p.isJSON || strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = '"'
	}
	p.out.WriteRune(quote)
	for _, c := range text {
		if escape := p.escape(c, quote); escape != "" {
			p.add(escape)
		} else {
			p.out.WriteRune(c)
		}
	}
	p.out.WriteRune(quote)
}

// escape returns nothing for a character that stands for itself.
func (p *printer) escape(c, quote rune) string {
	const lastLatin1, lastOfPlane = 0xFF, 0xFFFF
	switch {
	case c == quote, c == '\\':
		return `\` + string(c)
	case c == '\n', c == '\r', c == '\t', p.isJSON && (c == '\b' || c == '\f'):
		return strings.Trim(strconv.QuoteRune(c), "'")
	case c < ' ' && p.isJSON:
		return fmt.Sprintf(`\u%04x`, c)
	case c == p.mark && c != 0, p.isJSON && (c <= '~' || !p.isASCII), !p.isJSON && unicode.IsPrint(c):
		return ""
	case c > lastOfPlane && p.isJSON:
		high, low := utf16.EncodeRune(c)
		return fmt.Sprintf(`\u%04x\u%04x`, high, low)
	case c > lastOfPlane:
		return fmt.Sprintf(`\U%08x`, c)
	case c > lastLatin1 || p.isJSON:
		return fmt.Sprintf(`\u%04x`, c)
	}
	return fmt.Sprintf(`\x%02x`, c)
}
