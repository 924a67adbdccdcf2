package tokenizer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/ardanlabs/jinja"
)

// chatTemplate is the Jinja program that writes a conversation as a model was trained to read it.
type chatTemplate struct {
	source string
	tokens map[string]string // such as bos_token
}

const (
	// A template may run leastSteps statements, and stepsPerPair more for each pair of messages,
	// since some look through the whole conversation for each message.
	leastSteps   = 1 << 20
	stepsPerPair = 16
	// Its expressions may take bytesPerStep for each step that it may run, and beside that the whole conversation
	// leastUses times, and usesPerMessage more for each message.
	bytesPerStep   = 128
	leastUses      = 256
	usesPerMessage = 8
	// maxItems is the longest range of Jinja's own sandbox. One may be longer by the count of messages.
	maxItems = 100_000
	// maxDepth of macros is about where Python stops. Go cannot recover once its stack overflows.
	maxDepth = 200
	// maxWrittenBytes leaves room for the longest text to pass through a few macros.
	maxWrittenBytes = 4 * maxTextBytes
)

func (c chatTemplate) render(ctx context.Context, messages []any) (text string, err error) {
	defer func() {
		// The library panics on an operand of the wrong type.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	// Python's Jinja reads any line end as a newline, and drops one from the end of a template.
	source := strings.TrimSuffix(strings.ReplaceAll(c.source, "\r\n", "\n"), "\n")
	// A syntax error should give its place in the author's text.
	if _, err := jinja.Compile(source); err != nil {
		return "", err
	}
	template, err := jinja.Compile(instrument(source))
	if err != nil {
		return "", err
	}
	conversation := jinja.FromGoValue(messages)
	m := newMeter(ctx, conversation)
	variables := map[string]jinja.Value{
		"messages":              conversation,
		"add_generation_prompt": jinja.NewBool(true),
		"tools":                 jinja.None(),
		"documents":             jinja.None(),
		"range":                 jinja.NewCallable("range", m.numbers),
		"weft_step":             jinja.NewCallable("weft_step", m.step),
		"weft_write":            jinja.NewCallable("weft_write", m.write),
		"weft_use":              jinja.NewCallable("weft_use", m.use),
		"weft_times":            jinja.NewCallable("weft_times", m.times),
		"weft_dividend":         jinja.NewCallable("weft_dividend", dividend),
	}
	for name := range costs {
		variables["weft_filter_"+name] = m.costly("|", name)
		variables["weft_method_"+name] = m.costly(".", name)
	}
	for name, token := range c.tokens {
		if token != "" {
			variables[name] = jinja.NewString(token)
		}
	}
	return template.RenderValues(variables)
}

const (
	// tagBody may hold the end of a tag within quotes.
	tagBody = `((?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^"'])*?)`
	// inert matches a comment or a raw block.
	inert = `\{#.*?#\}|\{%-?\s*raw\s*-?%\}.*?\{%-?\s*endraw\s*-?%\}`
)

var (
	// templateTag gives the start, body and end of a statement or else of an output, and nothing for what is inert.
	templateTag = regexp.MustCompile(`(?s)` + inert + `|(\{%-?)` + tagBody + `(-?%\})|(\{\{-?)` + tagBody + `(-?\}\})`)
	keyword     = regexp.MustCompile(`^\s*(\w*)`)
)

// instrument makes a template report to a [meter] at each statement and each output, as the library has no limits or hooks.
// What it adds stays within the signs that trim white space around a tag, so the template writes the same text.
func instrument(source string) string {
	var result strings.Builder
	tags := templateTag.FindAllStringSubmatchIndex(source, -1)
	done := 0
	for i, tag := range tags {
		group := func(n int) string { return source[tag[2*n]:tag[2*n+1]] }
		has := func(n int) bool { return tag[2*n] >= 0 }
		next := len(source)
		if i+1 < len(tags) {
			next = tags[i+1][0]
		}
		result.WriteString(source[done:tag[0]])
		done = tag[1]
		switch {
		case has(1):
			result.WriteString(group(1) + meteredStatement(group(2), next-done) + group(3))
		case has(4):
			fmt.Fprintf(&result, "%s weft_write(%d, (%s)) %s", group(4), next-done, meteredExpression("", group(5)), group(6))
		default:
			result.WriteString(group(0))
		}
	}
	return result.String() + source[done:]
}

// meteredStatement takes the count of bytes of plain text that follow the statement.
func meteredStatement(body string, textBytes int) string {
	const between = " %}{% "
	step := func(descent int) string {
		return fmt.Sprintf(" set weft_result = weft_step(%d, %d) ", textBytes, descent)
	}
	start := keyword.FindStringSubmatch(body)
	body = start[0] + meteredExpression(start[1], body[len(start[0]):])
	switch start[1] {
	case "macro", "call":
		return body + between + step(1)
	case "endmacro", "endcall":
		return step(-1) + between + body
	}
	return body + between + step(0)
}

// meter ends a template that runs away, or whose caller has gone. Its methods are functions of the template.
type meter struct {
	ctx                   context.Context
	messages              int
	steps, depth, written int
	used, allowance       float64 // bytes of operands and results
}

func newMeter(ctx context.Context, conversation jinja.Value) *meter {
	m := &meter{ctx: ctx, messages: conversation.AsList().Len(), allowance: math.Inf(1)}
	uses := leastUses + usesPerMessage*float64(m.messages)
	m.allowance = bytesPerStep*float64(m.maxSteps()) + uses*m.sizeOf(conversation)
	return m
}

func (m *meter) maxSteps() int { return leastSteps + stepsPerPair*m.messages*m.messages }

func (m *meter) check() error {
	maxSteps := m.maxSteps()
	switch {
	case m.steps > maxSteps:
		return fmt.Errorf("it has not ended after %d steps", maxSteps)
	case m.depth > maxDepth:
		return fmt.Errorf("its macros are more than %d deep", maxDepth)
	case m.written > maxWrittenBytes:
		return fmt.Errorf("it writes more than %d bytes", maxWrittenBytes)
	}
	return m.ctx.Err()
}

// step takes the bytes of text that follow a statement, and the change in the depth of macros.
func (m *meter) step(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	m.steps++
	m.written += int(args[0].AsInt())
	m.depth += int(args[1].AsInt())
	return jinja.None(), m.check()
}

// write takes the bytes of text that follow an output, and the output, which it returns.
func (m *meter) write(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	m.written += int(args[0].AsInt())
	if args[1].IsString() {
		m.written += len(args[1].AsString())
	}
	return args[1], m.check()
}

// numbers is Python's range.
func (m *meter) numbers(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	var bounds []int64
	for _, arg := range args {
		if !arg.IsInt() {
			return jinja.None(), fmt.Errorf("range takes whole numbers, and got %v", arg)
		}
		bounds = append(bounds, arg.AsInt())
	}
	if len(bounds) == 1 {
		bounds = []int64{0, bounds[0]}
	}
	if len(bounds) == 2 {
		bounds = append(bounds, 1)
	}
	if len(bounds) != 3 || bounds[2] == 0 {
		return jinja.None(), errors.New("range takes one to three numbers, and no step of 0")
	}
	start, stop, stride := bounds[0], bounds[1], bounds[2]
	var items []jinja.Value
	for n := start; stride > 0 && n < stop || stride < 0 && n > stop; n += stride {
		if len(items) == maxItems+m.messages {
			return jinja.None(), fmt.Errorf("it makes a range of more than %d items", maxItems)
		}
		items = append(items, jinja.NewInt(n))
	}
	m.steps += len(items)
	return jinja.NewList(items), m.check()
}
