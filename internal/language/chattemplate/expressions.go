package chattemplate

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

// This file follows Jinja's grammar by recursive descent, from the loosest operator to the tightest.

var namePattern = regexp.MustCompile(`^[\pL_]`)

// peek returns the next token, which is empty at the end of a tag.
func (t *translator) peek() string {
	if len(t.tokens) == 0 {
		return ""
	}
	return t.tokens[0]
}

func (t *translator) next() string {
	token := t.peek()
	t.tokens = t.tokens[min(1, len(t.tokens)):]
	return token
}

func (t *translator) isAt(tokens ...string) bool { return slices.Contains(tokens, t.peek()) }

func (t *translator) isAtString() bool {
	return len(t.peek()) > 1 && strings.ContainsAny(t.peek()[:1], `'"`)
}

func (t *translator) accept(token string) bool {
	isThere := t.isAt(token)
	if isThere {
		t.next()
	}
	return isThere
}

func (t *translator) unexpected() failure {
	if t.isAt("") {
		return fail("the tag ends too early")
	}
	return fail("%s is not expected", t.peek())
}

func (t *translator) expect(token string) {
	if !t.accept(token) {
		panic(t.unexpected())
	}
}

func (t *translator) name() string {
	if !namePattern.MatchString(t.peek()) {
		panic(t.unexpected())
	}
	return t.next()
}

// list reads items with commas between them, and the closing bracket.
func (t *translator) list(closing string, item func()) {
	for !t.accept(closing) {
		item()
		if !t.isAt(closing) {
			t.expect(",")
		}
	}
}

// constant returns the name of a new variable that holds v.
func (t *translator) constant(v value) string {
	name := fmt.Sprintf("c%d", len(t.variables))
	t.variables[name] = v
	return name
}

func (t *translator) temporary() string { return t.constant(jinja.Undefined()) }

// apply returns an expression that calls f, and charges for that.
func (t *translator) apply(f func([]value) value, operands ...string) string {
	line := t.line
	function := jinja.NewCallable("operation", func(args []value, _ map[string]value) (value, error) {
		t.line = line
		t.spend(1, operationBytes+len(args)*itemBytes)
		for _, arg := range args {
			if arg.IsString() {
				t.spend(len(arg.AsString()), 1)
			}
		}
		return f(args), nil
	})
	return t.constant(function) + "(" + strings.Join(operands, ",") + ")"
}

func (t *translator) apply1(f func(value) value, operand string) string {
	return t.apply(func(a []value) value { return f(a[0]) }, operand)
}

// refusal returns an expression that ends the run if it is reached.
func (t *translator) refusal(what string) string {
	return t.apply(func([]value) value { panic(refuse("%s", what)) })
}

// condition returns an expression whose truth the library sees as Python does.
func (t *translator) condition(expression string) string { return t.apply1(testable, expression) }

// tuple reads one item, or several with commas between them.
func (t *translator) tuple(item func() string) string {
	items := []string{item()}
	if !t.isAt(",") {
		return items[0]
	}
	for t.accept(",") && !t.isAt("", ")") {
		items = append(items, item())
	}
	return t.apply(t.newTuple, items...)
}

func (t *translator) expression() string {
	result := t.or()
	for t.accept("if") {
		result += " if " + t.condition(t.or())
		if t.accept("else") {
			result += " else " + t.expression()
		}
		result = "(" + result + ")"
	}
	return result
}

func (t *translator) or() string  { return t.logical("or", t.and) }
func (t *translator) and() string { return t.logical("and", t.not) }

func (t *translator) logical(operator string, operand func() string) string {
	result := operand()
	for t.accept(operator) {
		result = fmt.Sprintf("(%s %s %s)", t.condition(result), operator, operand())
	}
	return result
}

func (t *translator) not() string {
	if t.accept("not") {
		return "(not " + t.condition(t.not()) + ")"
	}
	return t.comparison()
}

func (t *translator) comparison() string {
	result := t.binary(0)
	for count := 0; t.isAt("==", "!=", "<", "<=", ">", ">=", "in", "not"); count++ {
		isNegated := t.accept("not")
		if isNegated && !t.isAt("in") {
			panic(t.unexpected())
		}
		operator := t.next()
		compare := func(a []value) value { return jinja.NewBool(t.compare(operator, a[0], a[1]) != isNegated) }
		result = t.apply(compare, result, t.binary(0))
		if count > 0 {
			result = t.refusal("a chain of comparisons")
		}
	}
	return result
}

// binaryLevels has the arithmetic operators from the loosest to the tightest.
var binaryLevels = [][]string{{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}

func (t *translator) binary(level int) string {
	if level == len(binaryLevels) {
		return t.filtered(t.unary())
	}
	result := t.binary(level + 1)
	for t.isAt(binaryLevels[level]...) {
		operator := t.next()
		result = t.apply(func(a []value) value { return t.operate(operator, a[0], a[1]) }, result, t.binary(level+1))
	}
	return result
}

func (t *translator) unary() string {
	if !t.isAt("-", "+") {
		return t.postfix(t.primary())
	}
	sign := jinja.NewInt(1)
	if t.next() == "-" {
		sign = jinja.NewInt(-1)
	}
	return t.apply1(func(v value) value { return t.arithmetic("*", sign, v) }, t.unary())
}

// filtered reads the filters and tests after an operand.
func (t *translator) filtered(operand string) string {
	for {
		switch {
		case t.accept("|"):
			operand = t.filter(operand)
		case t.accept("is"):
			operand = t.test(operand)
		default:
			return operand
		}
	}
}

func (t *translator) filter(operand string) string {
	name := t.name()
	return t.call(operand, func(v value, args arguments) value { return t.applyFilter(name, v, args) })
}

func (t *translator) test(operand string) string {
	isNegated := t.accept("not")
	name := t.name()
	test := func(v value, args arguments) value { return jinja.NewBool(t.passes(name, v, args) != isNegated) }
	// One argument needs no brackets.
	startsOperand := namePattern.MatchString(t.peek()) || indexPattern.MatchString(t.peek()) || t.isAtString() || t.isAt("[", "{")
	if startsOperand && !t.isAt("else", "or", "and") {
		withOne := func(a []value) value { return test(a[0], arguments{positional: a[1:]}) }
		return t.apply(withOne, operand, t.postfix(t.primary()))
	}
	return t.call(operand, test)
}

// call reads arguments in brackets, if there are any, and returns an expression that gives them to f after an operand.
func (t *translator) call(operand string, f func(value, arguments) value) string {
	operands := []string{operand}
	var keywords []string
	if t.accept("(") {
		t.list(")", func() {
			switch {
			case t.accept("*") || t.accept("**"):
				operands[0] = t.refusal("unpacking arguments with *")
			case len(t.tokens) > 1 && t.tokens[1] == "=":
				keywords = append(keywords, t.name())
				t.next()
			case keywords != nil:
				panic(t.unexpected())
			}
			operands = append(operands, t.expression())
		})
	}
	return t.apply(func(a []value) value {
		firstNamed := len(a) - len(keywords)
		args := arguments{positional: a[1:firstNamed], keywords: keywords, named: map[string]value{}}
		for i, keyword := range keywords {
			args.named[keyword] = a[firstNamed+i]
		}
		return f(a[0], args)
	}, operands...)
}

func (t *translator) postfix(operand string) string {
	for {
		switch {
		case t.isAt("("):
			operand = t.call(operand, t.callFunction)
		case t.accept("["):
			operand = t.subscript(operand)
		case t.accept("."):
			operand = t.dotted(operand)
		default:
			return operand
		}
	}
}

func (t *translator) dotted(operand string) string {
	if indexPattern.MatchString(t.peek()) {
		return t.apply(func(a []value) value { return t.item(a[0], a[1]) }, operand, t.primary())
	}
	name := t.name()
	if t.isAt("(") {
		return t.call(operand, func(v value, args arguments) value { return t.callMethod(name, v, args) })
	}
	return t.apply1(func(v value) value { return t.attribute(v, name) }, operand)
}

func (t *translator) subscript(operand string) string {
	bound := func() string {
		if t.isAt(":", "]") {
			return "none"
		}
		return t.expression()
	}
	start := bound()
	if t.accept("]") {
		return t.apply(func(a []value) value { return t.item(a[0], a[1]) }, operand, start)
	}
	t.expect(":")
	stop := bound()
	t.accept(":")
	step := bound()
	t.expect("]")
	return t.apply(func(a []value) value { return t.slice(a[0], a[1], a[2], a[3]) }, operand, start, stop, step)
}

var loopAttributes = strings.Fields("index index0 revindex revindex0 first last length previtem nextitem")

func (t *translator) primary() string {
	var items []string
	switch {
	case t.isAtString():
		for t.isAtString() {
			items = append(items, unquote(t.next()))
		}
		literal := strings.Join(items, "")
		t.literals[literal] = true
		return t.constant(jinja.NewString(literal))
	case indexPattern.MatchString(t.peek()):
		isWhole := !strings.ContainsAny(t.peek(), ".eE")
		number, _ := strconv.ParseFloat(t.next(), 64) // One that is out of range is infinite, and refused.
		return t.apply(func([]value) value { return newNumber(number, isWhole) })
	case t.accept("("):
		if t.accept(")") {
			return t.apply(t.newTuple)
		}
		inner := t.tuple(t.expression)
		t.expect(")")
		return inner
	case t.accept("["):
		t.list("]", func() { items = append(items, t.expression()) })
		return t.apply(jinja.NewList, items...)
	case t.accept("{"):
		t.list("}", func() {
			items = append(items, t.expression())
			t.expect(":")
			items = append(items, t.expression())
		})
		return t.apply(t.newDict, items...)
	case t.isAt("true", "True", "false", "False", "none", "None"):
		return t.next()
	case t.isAt("varargs", "kwargs"):
		return t.refusal("the variable " + t.next())
	case t.accept("loop"):
		t.loopReads++
		if len(t.tokens) < 2 || t.tokens[0] != "." || !slices.Contains(loopAttributes, t.tokens[1]) {
			return t.refusal("this use of the variable loop")
		}
		return "loop"
	}
	name := variable(t.name())
	t.names.own[name] = true
	return name
}
