package tokenizer

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// This file bounds the memory of a template's expressions. Each operand is charged by its size before an operator sees it,
// which covers all whose results are a few times their operands. The others are charged by what they would make.

var (
	expressionToken = regexp.MustCompile(`(?s)\s*("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\d+\.\d+(?:[eE][-+]?\d+)?|\d+[eE][-+]\d+|\w+|\*\*|//|[=!<>]=|\S)`)
	operandEnd      = regexp.MustCompile(`[\pL\w"')\]}]$`)
	operatorWords   = []string{"and", "or", "not", "in", "is", "if", "else", "recursive"}
)

// operandMarker rewrites the tokens of an expression to go through a meter.
type operandMarker struct {
	tokens []string
	// levels has an entry for each open bracket, after one for the whole.
	levels []bracketLevel
	// closed is the level that the last closing bracket ended.
	closed bracketLevel
}

type bracketLevel struct {
	isInFactor bool // the right operand of a * is being read, as the argument of weft_times
	isNumeric  bool // what a * would multiply is a quotient or a power, and so no text
	isOfTest   bool // the brackets hold the arguments of a test, which takes no filter
}

// meteredExpression takes the body of an output, or that of a statement after its keyword.
func meteredExpression(keyword, body string) string {
	m := operandMarker{levels: make([]bracketLevel, 1)}
	var parts []string
	// What comes before these names variables.
	start, isInTargets := map[string]string{"for": "in", "set": "="}[keyword]
	for _, match := range expressionToken.FindAllStringSubmatchIndex(body, -1) {
		token := body[match[2]:match[3]]
		if !isInTargets {
			m.tokens = append(m.tokens, token)
		} else if token == start {
			parts = append(parts, body[:match[3]])
			isInTargets = false
		}
	}
	if isInTargets {
		return body
	}
	if keyword == "filter" && costs[m.token(0)] != nil { // The library would not call the meter's.
		return fmt.Sprintf(" trim %%}{{ raise_exception('a filter block of %s is not supported') }}{%% set _ = 0 ", m.token(0))
	}
	for i := range m.tokens {
		parts = append(parts, m.rewrite(i))
		// These statements have values only within brackets, and there a lone name may be that of a parameter.
		hasSignature := keyword == "macro" || keyword == "call" || keyword == "filter"
		isLoneName := len(m.levels) == 2 && m.isAnyOf(i-1, "(", ",") && m.isAnyOf(i+1, ")", ",")
		if !hasSignature || len(m.levels) > 1 && !isLoneName {
			parts = append(parts, m.after(i))
		}
	}
	return " " + strings.Join(parts, " ") + " "
}

func (m *operandMarker) token(i int) string {
	if i < 0 || i >= len(m.tokens) {
		return ""
	}
	return m.tokens[i]
}

func (m *operandMarker) isAnyOf(i int, tokens ...string) bool {
	return slices.Contains(tokens, m.token(i))
}

// endsOperand reports whether a token is the last of a value, which more may then select from or filter.
func (m *operandMarker) endsOperand(i int) bool {
	isOperator := m.isAnyOf(i, operatorWords...) && !m.isAnyOf(i-1, ".")
	return operandEnd.MatchString(m.token(i)) && !m.isTest(i) && !isOperator
}

func (m *operandMarker) isTest(i int) bool {
	return m.isAnyOf(i-1, "is") && !m.isAnyOf(i, "not") || m.isAnyOf(i-1, "not") && m.isAnyOf(i-2, "is")
}

// isCostlyCall reports whether a token names a filter or a method in costs.
func (m *operandMarker) isCostlyCall(i int) bool {
	return costs[m.token(i)] != nil && (m.isAnyOf(i-1, "|") || m.isAnyOf(i-1, ".") && m.isAnyOf(i+1, "("))
}

// rewrite returns what stands for a token.
func (m *operandMarker) rewrite(i int) string {
	level := &m.levels[len(m.levels)-1]
	switch token := m.token(i); {
	case m.isAnyOf(i, "(", "[", "{"):
		m.levels = append(m.levels, bracketLevel{isOfTest: m.isTest(i - 1)})
	case m.isAnyOf(i, ")", "]", "}") && len(m.levels) > 1:
		m.closed = *level
		m.levels = m.levels[:len(m.levels)-1]
	case token == "*" && !level.isNumeric && m.endsOperand(i-1):
		level.isInFactor = true
		return "| weft_times ("
	case token == "%":
		level.isNumeric = true
		return "| weft_dividend ( ) %"
	case m.isAnyOf(i, "/", "//", "**") && !level.isInFactor:
		level.isNumeric = true
	case token == "." && m.isCostlyCall(i+1):
		return "|"
	case m.isCostlyCall(i) && m.isAnyOf(i-1, "."):
		return "weft_method_" + token
	case m.isCostlyCall(i):
		return "weft_filter_" + token
	}
	return m.token(i)
}

// after returns what follows a token: the charge for an operand that ends there, and the end of a factor.
func (m *operandMarker) after(i int) string {
	const charge = "| weft_use ( )"
	switch {
	case m.isAnyOf(i, ")") && m.closed.isOfTest:
		return ""
	case !m.endsOperand(i) || m.isAnyOf(i+1, "[", "=") || m.isAnyOf(i+1, ".") && !m.isCostlyCall(i+2):
		return ""
	case m.isAnyOf(i+1, "(") && !m.isAnyOf(i, "]", ")"), m.isAnyOf(i+1, "|") && m.isAnyOf(i+2, "length", "count"):
		return ""
	case m.isAnyOf(i+1, "|", ".", "(", "**"):
		return charge
	}
	level := &m.levels[len(m.levels)-1]
	level.isNumeric = level.isNumeric && m.isAnyOf(i+1, "*")
	if level.isInFactor {
		level.isInFactor = false
		return charge + " )"
	}
	return charge
}

// itemBytes is about what an item of a list takes, beside its own text.
const itemBytes = 32

// cost bounds the bytes that a call makes. The first argument is the value that it filters or is a method of.
// growth is the largest of the others, taken as a text or as a count.
type cost func(args []jinja.Value, size, growth float64) float64

var costs = map[string]cost{
	"replace": func(args []jinja.Value, size, growth float64) float64 {
		if len(args) > 2 && args[0].IsString() && args[1].IsString() {
			return size + float64(strings.Count(args[0].AsString(), args[1].AsString()))*growth
		}
		return size * growth
	},
	"join": func(args []jinja.Value, size, growth float64) float64 {
		if args[0].IsString() && len(args) > 1 && args[1].IsList() {
			return growth + size*float64(args[1].AsList().Len())
		}
		return size + size/itemBytes*growth
	},
	"format": func(args []jinja.Value, size, growth float64) float64 {
		// The library fills in one argument after another, also within those before.
		holes := 1.0
		for _, arg := range args {
			size += holes * growth
			holes *= 1 + float64(len(placeholder.FindAllStringIndex(arg.String(), -1)))
		}
		return size
	},
	"indent": func(_ []jinja.Value, size, growth float64) float64 { return size * growth },
	"tojson": func(_ []jinja.Value, size, growth float64) float64 { return size + size/itemBytes*growth*maxNesting },
	"list":   asItems,
	"split":  asItems,
}

var placeholder = regexp.MustCompile(`\{\d*\}`)

func asItems(args []jinja.Value, size, _ float64) float64 {
	switch {
	case !args[0].IsString():
		return size
	case len(args) > 1 && args[1].IsString():
		return size + float64(strings.Count(args[0].AsString(), args[1].AsString()))*itemBytes
	}
	return size * itemBytes
}

// maxNesting of lists and dictionaries also ends the walk of one that holds itself.
const maxNesting = 32

// charge counts a value's bytes against the template's allowance, as often as it holds each part.
func (m *meter) charge(v jinja.Value, depth int) error {
	var parts []jinja.Value
	switch {
	case depth > maxNesting:
		return fmt.Errorf("it nests values more than %d deep", maxNesting)
	case v.IsString():
		m.used += float64(len(v.AsString()))
	case v.IsCallable() && costs[strings.TrimPrefix(v.AsCallable().Name, "str.")] != nil:
		return fmt.Errorf("it takes the method %s without calling it by that name", v.AsCallable().Name)
	case v.IsList():
		parts = v.AsList().Items
	case v.IsDict():
		for key, part := range v.AsDict().Data {
			m.used += float64(len(key))
			parts = append(parts, part)
		}
	}
	for _, part := range parts {
		m.used += itemBytes
		if err := m.charge(part, depth+1); err != nil {
			return err
		}
	}
	return m.checkUse()
}

func (m *meter) checkUse() error {
	if m.used > m.allowance {
		return fmt.Errorf("its expressions take more than %.0f bytes", m.allowance)
	}
	return nil
}

func (m *meter) use(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	return args[0], m.charge(args[0], 0)
}

// times is the operator *. The library repeats only a text on its left, and gives 0 for other repetitions.
func (m *meter) times(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	left, right := args[0], args[1]
	if right.IsString() || right.IsList() {
		left, right = right, left
	}
	if left.IsList() {
		return jinja.None(), errors.New("repeating a list with * is not supported")
	}
	if left.IsString() && right.IsInt() {
		m.used += float64(len(left.AsString())) * float64(max(right.AsInt(), 0))
	}
	return m.evaluate("a[0] * a[1]", []jinja.Value{left, right}, nil)
}

// dividend passes on the left operand of %. The library would give 0 for a text.
func dividend(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	if args[0].IsString() {
		return jinja.None(), errors.New("formatting a text with % is not supported")
	}
	return args[0], nil
}

// costly returns the filter (for "|") or the method (for ".") of a name in costs.
func (m *meter) costly(separator, name string) jinja.Value {
	return jinja.NewCallable("weft_"+name, func(args []jinja.Value, named map[string]jinja.Value) (jinja.Value, error) {
		var list []string
		growth := 1.0
		note := func(arg jinja.Value, source string) {
			list = append(list, source)
			growth = max(growth, m.sizeOf(arg))
			if name == "indent" || name == "tojson" {
				growth = max(growth, asCount(arg))
			}
		}
		for i, arg := range args[1:] {
			note(arg, fmt.Sprintf("a[%d]", i+1))
		}
		for key, arg := range named {
			note(arg, fmt.Sprintf("%s=%[1]s", key))
		}
		m.used += costs[name](args, m.sizeOf(args[0]), growth)
		return m.evaluate(fmt.Sprintf("a[0]%s%s(%s)", separator, name, strings.Join(list, ",")), args, named)
	})
}

// sizeOf returns what a value would be charged. It has been charged once already, so it is of a size to walk.
func (m *meter) sizeOf(v jinja.Value) float64 {
	trial := meter{allowance: m.allowance}
	_ = trial.charge(v, 0) // The caller's own charge then passes the allowance too.
	return trial.used + 1
}

// asCount returns the number that the library takes a value for.
func asCount(v jinja.Value) (count float64) {
	_, _ = fmt.Sscan(strings.Trim(v.String(), `'"`), &count) // Any other value counts as 0.
	return count
}

// evaluate has the library compute an expression of the list a and of some names, if the allowance is not spent.
func (m *meter) evaluate(expression string, args []jinja.Value, named map[string]jinja.Value) (result jinja.Value, err error) {
	if err := m.checkUse(); err != nil {
		return result, err
	}
	template, err := jinja.Compile("{% set _ = weft_keep(" + expression + ") %}")
	if err != nil {
		return result, err
	}
	variables := map[string]jinja.Value{}
	maps.Copy(variables, named)
	variables["a"] = jinja.NewList(args)
	keep := func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		result = args[0]
		return result, nil
	}
	variables["weft_keep"] = jinja.NewCallable("weft_keep", keep)
	_, err = template.RenderValues(variables)
	return result, err
}
