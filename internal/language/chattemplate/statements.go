package chattemplate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// translator parses a template. Its methods return source for the library.
type translator struct {
	*renderer
	tags []tag
	// tokens is the rest of the current tag.
	tokens []string
	// depth counts the open blocks.
	depth int
	names *scopeNames
	// assigned lists the variables that the open scopes have set.
	assigned []string
	// changed lists the namespaces that have been assigned to so far.
	changed []string
	// loopReads counts the uses of "loop" so far.
	loopReads int
}

// scopeNames has the variables that a scope has read or set so far, and those that scopes within it have.
type scopeNames struct {
	own, inner map[string]bool
	outer      *scopeNames
}

// enterScope returns the function that leaves it.
func (t *translator) enterScope() (leave func()) {
	names := &scopeNames{own: map[string]bool{}, inner: map[string]bool{}, outer: t.names}
	t.names = names
	return func() {
		t.names = names.outer
		maps.Copy(t.names.inner, names.own)
		maps.Copy(t.names.inner, names.inner)
	}
}

func (r *renderer) translate(source string) string {
	t := &translator{renderer: r, tags: r.scan(source)}
	t.enterScope()
	body, _ := t.block()
	return body
}

// variable keeps a template's names apart from those of the library and of the translation.
func variable(name string) string { return fmt.Sprintf("v%x", name) }

// statement ends with a newline, which the library trims. Without text between tags it takes quadratic time.
func statement(format string, args ...any) string {
	return "{% " + fmt.Sprintf(format, args...) + " %}\n"
}

func (t *translator) output(expression string) string {
	return "{{ " + t.apply1(t.write, expression) + " }}"
}

// charge returns a statement that pays for so many assignments. The library runs those without calling anything here.
func (t *translator) charge(assignments int) string {
	if assignments == 0 {
		return ""
	}
	return statement("set unused = %s", t.apply(func([]value) value {
		t.spend(assignments-1, operationBytes) // The call has paid for one.
		return jinja.None()
	}))
}

// block translates tags up to a statement with one of some keywords, and returns that too.
func (t *translator) block(ends ...string) (source, end string) {
	t.expect("")
	t.depth++
	defer func() { t.depth-- }()
	if t.depth > maxBlockDepth {
		panic(refuse("a nest of more than %d blocks", maxBlockDepth))
	}
	var body strings.Builder
	for len(t.tags) > 0 {
		tag := t.tags[0]
		t.tags = t.tags[1:]
		t.tokens = tag.tokens
		t.line = tag.line
		if tag.text != "" {
			body.WriteString(t.output(t.constant(jinja.NewString(tag.text))))
		}
		switch {
		case tag.tokens == nil:
		case tag.isOutput:
			body.WriteString(t.output(t.tuple(t.expression)))
		case slices.Contains(ends, t.peek()):
			return body.String(), t.next()
		default:
			body.WriteString(t.statement())
		}
		t.expect("")
	}
	if ends != nil {
		panic(fail("%s is missing", ends[len(ends)-1]))
	}
	return body.String(), ""
}

// scope is a block whose assignments do not outlast it. The library has no such scopes, and keeps one through all
// turns of a loop, so save puts those variables aside, and restore brings them back.
type scope struct{ save, body, restore, end string }

// variablesPerCharge is how many a scope may put aside or bring back in about the time of one operation.
const variablesPerCharge = 4

func (t *translator) scope(ends ...string) (s scope) {
	outer := len(t.assigned)
	defer t.enterScope()()
	s.body, s.end = t.block(ends...)
	var save, restore strings.Builder
	names := slices.Compact(slices.Sorted(slices.Values(t.assigned[outer:])))
	for _, name := range names {
		aside := t.temporary()
		save.WriteString(statement("set %s = %s", aside, name))
		restore.WriteString(statement("set %s = %s", name, aside))
	}
	t.assigned = t.assigned[:outer]
	charge := t.charge(len(names) / variablesPerCharge)
	s.save = charge + save.String()
	s.restore = charge + restore.String()
	return s
}

// captured returns statements that put the output of a block in a variable.
func (t *translator) captured(name, end string) string {
	s := t.scope(end)
	return s.save + statement("set %s", name) + s.body + statement("endset") + s.restore
}

func (t *translator) statement() string {
	switch keyword := t.next(); keyword {
	case "if":
		return t.branches()
	case "for":
		return t.loop()
	case "set":
		return t.set()
	case "macro":
		return t.macro()
	case "break", "continue":
		return statement("%s", keyword)
	case "generation":
		s := t.scope("endgeneration")
		return s.save + s.body + s.restore
	case "filter":
		text := t.temporary()
		filtered := t.filtered(t.filter(text))
		return t.captured(text, "endfilter") + t.output(filtered)
	case "call", "with":
		refusal := t.output(t.refusal("the statement " + keyword))
		t.tokens = nil
		t.scope("end" + keyword)
		return refusal
	default:
		panic(refuse("the statement %q here", keyword))
	}
}

func (t *translator) branches() string {
	var source strings.Builder
	for keyword := "if"; keyword != "endif"; {
		var body string
		if keyword == "else" {
			source.WriteString(statement("else"))
			body, keyword = t.block("endif")
		} else {
			source.WriteString(statement("%s %s", keyword, t.condition(t.tuple(t.or))))
			body, keyword = t.block("elif", "else", "endif")
		}
		source.WriteString(body)
	}
	return source.String() + statement("endif")
}

// targets reads the variables on the left of an assignment.
func (t *translator) targets() (names []string) {
	isBracketed := t.accept("(")
	for names == nil || t.accept(",") {
		names = append(names, variable(t.name()))
	}
	if isBracketed {
		t.expect(")")
	}
	return names
}

// assign unpacks a value if there are several targets.
func (t *translator) assign(targets []string, expression string) string {
	if len(targets) == 1 {
		return statement("set %s = %s", targets[0], expression)
	}
	unpack := func(v value) value {
		items := t.items(v)
		if len(items) != len(targets) {
			panic(fail("%d values cannot be unpacked into %d variables", len(items), len(targets)))
		}
		return jinja.NewList(items)
	}
	source := statement("set unpacked = %s", t.apply1(unpack, expression))
	for i, name := range targets {
		source += statement("set %s = unpacked[%d]", name, i)
	}
	return source
}

func (t *translator) set() string {
	if len(t.tokens) > 1 && t.tokens[1] == "." {
		namespace := t.name()
		t.expect(".")
		attribute := t.name()
		t.changed = append(t.changed, namespace)
		before, expression := t.assignedValue()
		store := func(a []value) value {
			if t.kindOf(a[0]) != namespaceKind {
				panic(fail("%s is no namespace", namespace))
			}
			unbox(a[0]).AsDict().Set(attribute, a[1])
			return jinja.None()
		}
		return before + statement("set unused = %s", t.apply(store, variable(namespace), expression))
	}
	targets := t.targets()
	before, expression := t.assignedValue()
	for _, name := range targets {
		before += t.shadow(name)
	}
	t.assigned = append(t.assigned, targets...)
	return t.charge(1) + before + t.assign(targets, expression)
}

// shadow notes an assignment, and returns any statements to go before it. Jinja never looks up a given variable, such as
// bos_token, that a scope sets before it reads it. Inner scopes that come earlier then find it undefined.
func (t *translator) shadow(name string) string {
	_, isGiven := t.variables[name]
	isFirst := isGiven && !t.names.own[name]
	t.names.own[name] = true
	switch {
	case isFirst && t.depth == 1:
		t.variables[name] = jinja.Undefined()
	case isFirst && t.names.inner[name] && t.names.outer != nil:
		return t.output(t.refusal("setting a given variable in a scope whose inner scopes have read it"))
	}
	return ""
}

// assignedValue reads an expression after "=", or else a block, whose statements it returns too.
func (t *translator) assignedValue() (before, expression string) {
	if t.accept("=") {
		return "", t.tuple(t.expression)
	}
	text := t.temporary()
	expression = t.filtered(text)
	return t.captured(text, "endset"), expression
}

func (t *translator) loop() string {
	targets := t.targets()
	t.expect("in")
	items := t.apply1(func(v value) value { return jinja.NewList(t.items(v)) }, t.tuple(t.or))
	var condition string
	conditionTokens := t.tokens
	if t.accept("if") {
		leave := t.enterScope()
		condition = t.condition(t.expression())
		leave()
	}
	if t.accept("recursive") {
		items = t.refusal("a recursive loop")
	}
	earlierReads := t.loopReads
	earlierChanges := len(t.changed)
	s := t.scope("else", "endfor")
	if s.end == "else" {
		t.scope("endfor")
		return t.output(t.refusal("a loop with an else"))
	}

	// Jinja tests each item when its turn comes, and the library all of them first. Only a body that reads "loop"
	// needs the library's way.
	isChanged := func(token string) bool { return slices.Contains(t.changed[earlierChanges:], token) }
	switch {
	case condition == "":
	case t.loopReads == earlierReads:
		s.body = statement("if %s", condition) + s.body + statement("endif")
	case len(targets) > 1 || slices.ContainsFunc(conditionTokens, isChanged):
		items = t.refusal("this loop's condition, together with the variable loop,")
	default:
		items += " if " + condition
	}
	source := s.save + statement("for %s in %s", targets[0], items)
	source += statement("set item = %s", targets[0]) + s.restore + t.assign(targets, "item") + s.body
	return source + statement("endfor")
}

func (t *translator) macro() string {
	name := t.name()
	t.expect("(")
	var names, parameters []string
	var defaults strings.Builder
	t.list(")", func() {
		names = append(names, t.name())
		parameter := variable(names[len(names)-1])
		parameters = append(parameters, parameter)
		usual := t.constant(jinja.Undefined())
		if t.accept("=") {
			usual = t.expression()
		}
		isAbsent := t.apply1(func(v value) value { return jinja.NewBool(isMissing(v)) }, parameter)
		defaults.WriteString(statement("set %s = %s if %s else %[1]s", parameter, usual, isAbsent))
	})
	s := t.scope("endmacro")
	guard := func(macro value) value {
		return jinja.NewCallable(string(macroKind), func(args []value, named map[string]value) (value, error) {
			t.macroDepth++
			defer func() { t.macroDepth-- }()
			if t.macroDepth > maxMacroDepth {
				panic(fail("its macros are more than %d deep", maxMacroDepth))
			}
			return macro.AsCallable().Fn(bind("the macro "+name, names, args, named), nil)
		})
	}
	t.assigned = append(t.assigned, variable(name))
	return statement("macro %s(%s)", variable(name), strings.Join(parameters, ",")) +
		defaults.String() + s.body + statement("endmacro") +
		statement("set %s = %s", variable(name), t.apply1(guard, variable(name)))
}
