package openai

import (
	"cmp"
	"errors"
	"math"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/internal/server/models"
	"github.com/weft/weft/internal/server/refusal"
	"github.com/weft/weft/text"
	"github.com/weft/weft/tokenizer"
)

type chatRequest struct {
	generationFields
	Messages            []message   `json:"messages"`
	MaxCompletionTokens *int        `json:"max_completion_tokens"`
	LogProbs            bool        `json:"logprobs"`
	Likeliest           *int        `json:"top_logprobs"`
	Others              otherFields `json:",embed"`
}

type message struct {
	Role    string         `json:"role"`
	Content jsontext.Value `json:"content"`
	Others  otherFields    `json:",embed"`
}

type contentPart struct {
	Type   string      `json:"type"`
	Text   *string     `json:"text"`
	Others otherFields `json:",embed"`
}

// chatChoice has a message, or in a stream a delta.
type chatChoice struct {
	Index        int           `json:"index"`
	Message      *reply        `json:"message,omitzero"`
	Delta        *reply        `json:"delta,omitzero"`
	LogProbs     *chatLogProbs `json:"logprobs"`
	FinishReason *string       `json:"finish_reason"`
}

type reply struct {
	Role    string `json:"role,omitzero"`
	Content string `json:"content"`
}

type chatLogProbs struct {
	Content []chosenToken `json:"content"`
}

type chosenToken struct {
	scoredToken
	Likeliest []scoredToken `json:"top_logprobs"`
}

type scoredToken struct {
	Token   string  `json:"token"`
	LogProb float64 `json:"logprob"`
	Bytes   []int   `json:"bytes"`
}

// templateRoles are the API's roles, as chat templates call them.
var templateRoles = map[string]string{"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}

func serveChat(c *gate.Call) error {
	var r chatRequest
	if err := readRequest(c, &r, &r.Others); err != nil {
		return err
	}
	m, err := findModel(c, r.Model, text.Generating)
	if err != nil {
		return err
	}
	if err := r.check(); err != nil {
		return err
	}
	messages, err := readMessages(m, r.Messages)
	if err != nil {
		return err
	}
	if err := c.Enter(valueOr(r.Choices, 1)); err != nil {
		return err
	}
	ids, err := m.Text.Tokenizer().EncodeChat(c.Context(), messages)
	if errors.Is(err, tokenizer.ErrNoChatTemplate) {
		return refusal.Field("model", "%s has no chat template, and so serves only /v1/completions", m.Name)
	} else if err != nil {
		return refuseText("messages", err)
	}
	r.MaxTokens = cmp.Or(r.MaxCompletionTokens, r.MaxTokens)
	g := generation{generationFields: &r.generationFields, call: c, model: m, promptField: "messages"}
	g.requests = []text.Request{{Prompt: ids, LogProbs: r.LogProbs, Likeliest: valueOr(r.Likeliest, 0)}}
	g.answer = answer{ID: newID("chatcmpl"), Object: "chat.completion"}
	if r.Stream {
		g.answer.Object += ".chunk"
	}
	g.format = func(p part) any { return r.format(m.Text.Tokenizer(), p) }
	return g.serve()
}

func (r *chatRequest) check() error {
	if valueOr(r.Likeliest, 0) > 0 && !r.LogProbs {
		return refusal.Field("top_logprobs", "needs logprobs to be true")
	}
	if r.MaxTokens != nil && r.MaxCompletionTokens != nil && *r.MaxTokens != *r.MaxCompletionTokens {
		return refusal.Field("max_tokens", "is %d, but max_completion_tokens is %d", *r.MaxTokens, *r.MaxCompletionTokens)
	}
	return cmp.Or(
		r.generationFields.check(),
		checkRange("max_completion_tokens", r.MaxCompletionTokens, 1, math.MaxInt32),
		checkRange("top_logprobs", r.Likeliest, 0, maxLikeliest))
}

func readMessages(m *models.Model, given []message) (messages []text.Message, err error) {
	// Each message takes at least a token.
	if limit := m.Text.MaxTokens(); len(given) == 0 || len(given) > limit {
		return nil, refusal.Field("messages", "has %d messages; it must have from 1 to %d", len(given), limit)
	}
	bytes := 0
	for i, one := range given {
		field := itemOf("messages", i)
		role, ok := templateRoles[one.Role]
		if !ok {
			return nil, refusal.Field(field+".role", "is %.30q; it must be system, developer, user or assistant", one.Role)
		}
		if err := one.Others.check(field + "."); err != nil {
			return nil, err
		}
		content, err := readContent(one.Content, field+".content")
		if err != nil {
			return nil, err
		}
		bytes += len(content)
		messages = append(messages, text.Message{Role: role, Content: content})
	}
	return messages, checkLength(m, "messages", bytes)
}

// readContent takes a string, or parts of text, which it puts on lines of their own as vLLM does.
func readContent(value jsontext.Value, field string) (content string, err error) {
	if value.Kind() == '"' {
		err = gate.DecodeJSON(value, field, &content)
		return content, err
	}
	if value.Kind() != '[' {
		return "", refusal.Field(field, "must be a string or an array of parts")
	}
	parts, err := readItems[contentPart](value, field)
	if err != nil {
		return "", err
	}
	var lines []string
	for i, p := range parts {
		if p.Type != "text" || p.Text == nil {
			return "", refusal.Field(itemOf(field, i), `is not supported, other than with the type "text" and a text`)
		}
		if err := p.Others.check(itemOf(field, i) + "."); err != nil {
			return "", err
		}
		lines = append(lines, *p.Text)
	}
	return strings.Join(lines, "\n"), nil
}

func (r *chatRequest) format(vocabulary *tokenizer.Tokenizer, p part) chatChoice {
	said := &reply{Content: p.text}
	if p.isFirst {
		said.Role = "assistant"
	}
	choice := chatChoice{Index: p.index, FinishReason: p.finishReason()}
	if r.Stream {
		choice.Delta = said
	} else {
		choice.Message = said
	}
	if !r.LogProbs {
		return choice
	}
	choice.LogProbs = &chatLogProbs{}
	for _, t := range p.tokens {
		chosen := chosenToken{scoredToken: newScoredToken(vocabulary.Bytes(t.ID), t.LogProb)}
		for _, other := range t.Likeliest {
			chosen.Likeliest = append(chosen.Likeliest, newScoredToken(vocabulary.Bytes(other.ID), other.LogProb))
		}
		choice.LogProbs.Content = append(choice.LogProbs.Content, chosen)
	}
	return choice
}

func newScoredToken(token []byte, logProb float64) scoredToken {
	scored := scoredToken{Token: spell(token), LogProb: max(logProb, leastLogProb)}
	for _, b := range token {
		scored.Bytes = append(scored.Bytes, int(b))
	}
	return scored
}
