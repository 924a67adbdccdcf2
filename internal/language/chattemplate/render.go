// Package chattemplate runs a model's chat template as Python's Jinja does in transformers.
//
// The Jinja library differs from that silently, in white space, precedence, operators, filters and methods, and it has
// no limits or hooks. So a template is first translated: the library gets its branches, loops, macros and variables,
// and all else becomes a call of a function here. What those cannot do exactly is refused, but only once it is reached,
// since most templates have parts for tools that no conversation of plain messages enters.
package chattemplate

import (
	"context"
	"errors"
	"fmt"

	"github.com/ardanlabs/jinja"

	"github.com/weft/weft/internal/fault"
)

// Message is one turn of a conversation.
type Message struct {
	Role    string
	Content string
}

// Input is what a template reads.
type Input struct {
	Messages []Message
	// Tokens has variables such as bos_token. An empty one is undefined.
	Tokens map[string]string
	// Mark is a character that is never written as an escape, so that the caller finds it again.
	Mark rune
	// Seal, if set, is applied to each piece of a text that split or replace cuts, but for the last.
	// What the template puts after a piece could otherwise finish a special token that starts in it.
	Seal func(piece string) string
	// MarkAgain, if set, is applied to a text whose letter case the template has changed, since that may spell a special token.
	MarkAgain func(text string) string
}

// Time and memory have one budget, which counts bytes that are read or made.
const (
	// leastBudget is for any conversation. Each pair of messages adds bytesPerPair, since some templates look through
	// the whole conversation for each message. Its text may be used leastUses times, and usesPerMessage more for each.
	leastBudget    = 128 << 20
	bytesPerPair   = 128 * operationBytes
	leastUses      = 256
	usesPerMessage = 8
	// operationBytes is charged for each operation, and itemBytes for each item of a list.
	operationBytes = 64
	itemBytes      = 48
	// markingUses is charged for each byte that is searched for special tokens, which is far slower than a copy.
	markingUses = 32
	// maxValueBytes bounds one value and the output, however long the conversation. It is four of the longest texts.
	maxValueBytes = 256 << 20
	// maxMacroDepth is about where Python stops. Go cannot recover once its stack overflows.
	maxMacroDepth = 200
)

// renderer is the state of one run of a template.
type renderer struct {
	ctx           context.Context
	mark          rune
	seal          func(piece string) string
	markAgain     func(text string) string
	spent, budget float64
	written       int
	macroDepth    int
	// line is the place in the template that is being translated or run.
	line int
	// variables has the template's own, and the constants and functions of its translation.
	variables map[string]value
	// literals has the strings that the template itself holds.
	literals map[string]bool
	// listKinds has the lists that stand for another of Python's sequences.
	listKinds map[*jinja.List]kind
}

// Render returns the text of a conversation, up to where the assistant's answer begins.
// A template that runs away is an error, and ending the context ends it too.
func Render(ctx context.Context, source string, in Input) (text string, err error) {
	r := newRenderer(ctx, in)
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = fmt.Errorf("line %d: %w", r.line, cause.error)
		default:
			err = fault.Internal(cause)
		}
	}()
	template, err := jinja.Compile(r.translate(source))
	if err != nil {
		return "", err
	}
	return template.RenderValues(r.variables)
}

func newRenderer(ctx context.Context, in Input) *renderer {
	var messages []value
	var textBytes int
	for _, m := range in.Messages {
		message := jinja.NewDict()
		message.AsDict().Set("role", jinja.NewString(m.Role))
		message.AsDict().Set("content", jinja.NewString(m.Content))
		messages = append(messages, message)
		textBytes += len(m.Role) + len(m.Content)
	}
	count := float64(len(messages))
	r := &renderer{
		ctx:       ctx,
		mark:      in.Mark,
		seal:      in.Seal,
		markAgain: in.MarkAgain,
		literals:  map[string]bool{},
		budget:    leastBudget + bytesPerPair*count*count + (leastUses+usesPerMessage*count)*float64(textBytes),
		line:      1,
		listKinds: map[*jinja.List]kind{},
		variables: map[string]value{
			variable("messages"):              jinja.NewList(messages),
			variable("add_generation_prompt"): jinja.NewBool(true),
			variable("tools"):                 jinja.None(),
			variable("documents"):             jinja.None(),
		},
	}
	for name := range globals {
		r.variables[variable(name)] = box(globalKind, jinja.NewString(name))
	}
	for name, token := range in.Tokens {
		if token != "" {
			r.variables[variable(name)] = jinja.NewString(token)
		}
	}
	return r
}

// failure is the panic that ends a run with an error.
type failure struct{ error }

func fail(format string, args ...any) failure { return failure{fmt.Errorf(format, args...)} }

// refuse names what is not done here as Python does it.
func refuse(format string, args ...any) failure {
	return failure{fault.Errorf(errors.ErrUnsupported, format+" is not supported", args...)}
}

// spend charges for so many things of a size. What may be far larger than its operands is charged before it is made.
func (r *renderer) spend(count, bytesEach int) {
	bytes := float64(count) * float64(bytesEach)
	r.spent += bytes
	if bytes > maxValueBytes || r.spent > r.budget {
		panic(fail("it takes too much time or memory"))
	}
	if err := r.ctx.Err(); err != nil {
		panic(failure{err})
	}
}

// write returns the text of an output.
func (r *renderer) write(v value) value {
	text := r.str(v)
	r.written += len(text)
	if r.written > maxValueBytes {
		panic(fail("it writes more than %d bytes", maxValueBytes))
	}
	return jinja.NewString(text)
}
