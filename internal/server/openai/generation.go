package openai

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/internal/server/models"
	"github.com/weft/weft/internal/server/refusal"
	"github.com/weft/weft/text"
)

// generation is what completions and chat share: the choices of a request, made at once.
type generation struct {
	*generationFields
	call  *gate.Call
	model *models.Model
	// promptField names the request's prompts, and requests has one for each, still with no sampling.
	promptField string
	requests    []text.Request
	// answer has the fields that the whole answer, or each of its chunks, starts with.
	answer answer
	// format writes a part as one of the answer's choices.
	format func(part) any
}

type answer struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	Model   string `json:"model"`
	Choices []any  `json:"choices"`
	Usage   *usage `json:"usage,omitzero"`
}

// part is a choice, or in a stream the newest stretch of one.
type part struct {
	index   int
	isFirst bool
	text    string
	tokens  []token // only if the request asks for log probabilities
	end     text.End
}

// token is a step, and how many characters of the choice came before it.
type token struct {
	text.Step
	offset int
}

func (p part) finishReason() *string {
	switch p.end {
	case 0:
		return nil
	case text.EndStopToken, text.EndStopString:
		return new("stop")
	}
	return new("length")
}

// choice gathers the steps of one generation.
type choice struct {
	part       part
	text       strings.Builder
	characters int
}

func (c *choice) add(step text.Step, wantsLogProbs bool) {
	if wantsLogProbs && step.End != text.EndStopToken {
		c.part.tokens = append(c.part.tokens, token{step, c.characters})
	}
	c.text.WriteString(step.Text)
	c.characters += utf8.RuneCountInString(step.Text)
	c.part.end = step.End
}

func (c *choice) hasNews() bool { return c.text.Len() > 0 || len(c.part.tokens) > 0 || c.part.end != 0 }

// take returns what has been added since the last call.
func (c *choice) take() part {
	taken := c.part
	taken.text = c.text.String()
	c.part = part{index: taken.index}
	c.text.Reset()
	return taken
}

// event is a step of the choice with some index, or its failure.
type event struct {
	index int
	step  text.Step
	err   error
}

// serve answers the request, whose places in the queue have been taken.
func (g *generation) serve() error {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(g.call.Context())
	defer cancel()
	generators, err := g.prepare(ctx)
	if err != nil {
		return err
	}
	const spareEvents = 64 // Those that wait together go to a stream's client in one write.
	events := make(chan event, spareEvents)
	choices := make([]choice, len(generators))
	for i, steps := range generators {
		choices[i].part = part{index: i, isFirst: true}
		workers.Go(func() { forward(ctx, i, steps, events) })
	}
	g.answer.Created = time.Now().Unix()
	g.answer.Model = g.model.Name
	read := 0
	for _, r := range g.requests {
		read += len(r.Prompt)
	}
	g.call.CountTokens(read, 0)
	made, err := g.gather(ctx, choices, events)
	if err != nil {
		return err
	}
	return g.finish(choices, usage{read, &made, read + made})
}

// prepare checks every choice, so that a faulty request is refused before any work is done.
func (g *generation) prepare(ctx context.Context) (generators []iter.Seq2[text.Step, error], err error) {
	sampling, err := g.sampling(g.model.Text.Sampling())
	if err != nil {
		return nil, err
	}
	limit := g.model.Text.MaxTokens()
	for _, r := range g.requests {
		if len(r.Prompt) <= limit && g.MaxTokens != nil && len(r.Prompt)+*g.MaxTokens > limit {
			return nil, tooLong(refusal.Field("max_tokens", "is %d and the prompt has %d tokens, but the model's limit is %d",
				*g.MaxTokens, len(r.Prompt), limit))
		}
		r.Sampling = sampling
		for i := range valueOr(g.Choices, 1) {
			if g.Seed != nil {
				r.Sampling.Seed = new(uint64(*g.Seed) + uint64(i))
			}
			steps, err := g.model.Text.Steps(ctx, r)
			if err != nil {
				return nil, g.explain(err)
			}
			generators = append(generators, steps)
		}
	}
	return generators, nil
}

func (g *generation) explain(err error) error {
	if _, ok := errors.AsType[*text.TooLongError](err); ok {
		return refuseText(g.promptField, err)
	}
	if errors.Is(err, errors.ErrUnsupported) && g.Temperature == nil {
		return refusal.Invalid("%v; with a temperature, weft goes on without it", err)
	}
	return refusal.OfRun(err)
}

func forward(ctx context.Context, index int, steps iter.Seq2[text.Step, error], events chan<- event) {
	send := func(e event) {
		select {
		case events <- e:
		case <-ctx.Done():
		}
	}
	err := fault.Guard(func() error {
		for step, err := range steps {
			if err != nil {
				return err
			}
			send(event{index: index, step: step})
		}
		return nil
	})
	if err != nil {
		send(event{err: err})
	}
}

// gather takes steps until every choice has ended, and passes them on to a stream. It returns how many there were.
func (g *generation) gather(ctx context.Context, choices []choice, events <-chan event) (made int, err error) {
	for left := len(choices); left > 0; {
		var e event
		select {
		case e = <-events:
		case <-ctx.Done():
			e.err = ctx.Err()
		}
		if e.err != nil {
			return made, e.err
		}
		if made == 0 {
			g.model.Metrics.FirstToken.Observe(time.Since(g.call.Start).Seconds())
		}
		made++
		g.call.CountTokens(0, 1)
		if e.step.End != 0 {
			left--
		}
		c := &choices[e.index]
		c.add(e.step, g.requests[0].LogProbs)
		if !g.Stream {
			continue
		}
		if c.hasNews() {
			chunk := g.answer
			chunk.Choices = []any{g.format(c.take())}
			if err := writeEvent(g.call, chunk); err != nil {
				return made, err
			}
		}
		if len(events) == 0 && g.call.HasHeader() {
			g.call.Flush()
		}
	}
	return made, nil
}

func (g *generation) finish(choices []choice, used usage) error {
	g.answer.Usage = &used
	if !g.Stream {
		for i := range choices {
			g.answer.Choices = append(g.answer.Choices, g.format(choices[i].take()))
		}
		return g.call.WriteJSON(http.StatusOK, g.answer)
	}
	if g.StreamOptions != nil && g.StreamOptions.IncludeUsage {
		if err := writeEvent(g.call, g.answer); err != nil {
			return err
		}
	}
	_, err := g.call.Write([]byte("data: [DONE]\n\n"))
	return err
}

// writeEvent sends a value as a server-sent event.
func writeEvent(c *gate.Call, value any) error {
	data, err := gate.EncodeJSON(value)
	if err != nil {
		return err
	}
	if !c.HasHeader() {
		c.Header().Set("Content-Type", "text/event-stream")
		c.Header().Set("Cache-Control", "no-cache")
		c.Header().Set("X-Accel-Buffering", "no") // nginx would hold the events back.
	}
	_, err = c.Write(slices.Concat([]byte("data: "), data, []byte("\n\n")))
	return err
}

// leastLogProb stands for a probability of 0, as at OpenAI, since JSON has no infinity.
const leastLogProb = -9999

// spell returns a token's bytes as text. As at OpenAI, a part of a character is written like bytes:\xe2\x80.
func spell(token []byte) string {
	if utf8.Valid(token) {
		return string(token)
	}
	spelt := []byte("bytes:")
	for _, b := range token {
		spelt = fmt.Appendf(spelt, `\x%02x`, b)
	}
	return string(spelt)
}
