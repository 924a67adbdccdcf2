package openai

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/internal/server/models"
	"github.com/weft/weft/internal/server/refusal"
	"github.com/weft/weft/text"
	"github.com/weft/weft/tokenizer"
)

// completionTokens is the API's default for max_tokens.
const completionTokens = 16

type completionsRequest struct {
	generationFields
	Prompt   jsontext.Value `json:"prompt"`
	LogProbs *int           `json:"logprobs"`
	Others   otherFields    `json:",embed"`
}

type completionChoice struct {
	Index        int                 `json:"index"`
	Text         string              `json:"text"`
	LogProbs     *completionLogProbs `json:"logprobs"`
	FinishReason *string             `json:"finish_reason"`
}

type completionLogProbs struct {
	Tokens    []string             `json:"tokens"`
	LogProbs  []float64            `json:"token_logprobs"`
	Likeliest []map[string]float64 `json:"top_logprobs"`
	Offsets   []int                `json:"text_offset"`
}

// prompt is a text, or token ids if those are not nil.
type prompt struct {
	text string
	ids  []int
}

func serveCompletions(c *gate.Call) error {
	var r completionsRequest
	if err := readRequest(c, &r, &r.Others); err != nil {
		return err
	}
	m, err := findModel(c, r.Model, text.Generating)
	if err != nil {
		return err
	}
	if err := cmp.Or(r.check(), checkRange("logprobs", r.LogProbs, 0, maxLikeliest)); err != nil {
		return err
	}
	prompts, err := readPrompts(r.Prompt)
	if err != nil {
		return err
	}
	choices := len(prompts) * valueOr(r.Choices, 1)
	if choices == 0 || choices > maxChoices {
		return refusal.Field("prompt", "and n ask for %d choices; a request may have from 1 to %d", choices, maxChoices)
	}
	if err := c.Enter(choices); err != nil {
		return err
	}
	g := generation{generationFields: &r.generationFields, call: c, model: m, promptField: "prompt"}
	for _, p := range prompts {
		request, err := p.request(m)
		if err != nil {
			return err
		}
		request.LogProbs = r.LogProbs != nil
		request.Likeliest = valueOr(r.LogProbs, 0)
		g.requests = append(g.requests, request)
	}
	r.MaxTokens = cmp.Or(r.MaxTokens, new(completionTokens))
	g.answer = answer{ID: newID("cmpl"), Object: "text_completion"}
	g.format = func(p part) any {
		choice := completionChoice{Index: p.index, Text: p.text, FinishReason: p.finishReason()}
		if r.LogProbs != nil {
			choice.LogProbs = newCompletionLogProbs(m.Text.Tokenizer(), p.tokens)
		}
		return choice
	}
	return g.serve()
}

// readPrompts takes a string, an array of token ids, or an array of either.
func readPrompts(value jsontext.Value) (prompts []prompt, err error) {
	var lists []jsontext.Value
	switch itemKind(value) {
	case '0':
		lists = []jsontext.Value{value}
	case '[':
		err = gate.DecodeJSON(value, "prompt", &lists)
	default:
		var texts []string
		texts, err = readStrings(value, "prompt")
		for _, one := range texts {
			prompts = append(prompts, prompt{text: one})
		}
	}
	if err != nil {
		return nil, err
	}
	for _, list := range lists {
		ids, err := readItems[int](list, "prompt")
		if err != nil {
			return nil, err
		}
		prompts = append(prompts, prompt{ids: ids})
	}
	return prompts, nil
}

func (p prompt) request(m *models.Model) (text.Request, error) {
	if p.ids != nil {
		size := m.Text.Tokenizer().Size()
		if at := slices.IndexFunc(p.ids, func(id int) bool { return id < 0 || id >= size }); at >= 0 {
			return text.Request{}, refusal.Field("prompt", "has the id %d, but the model has %d tokens", p.ids[at], size)
		}
		return text.Request{Prompt: p.ids, ContinuesText: true}, nil
	}
	if err := checkLength(m, "prompt", len(p.text)); err != nil {
		return text.Request{}, err
	}
	encoding, err := m.Text.Tokenizer().Encode(p.text)
	if err != nil {
		return text.Request{}, refuseText("prompt", err)
	}
	return text.Request{Prompt: encoding.IDs, ContinuesText: p.text != ""}, nil
}

// newCompletionLogProbs counts offsets from the start of the choice's text, as vLLM does.
func newCompletionLogProbs(vocabulary *tokenizer.Tokenizer, tokens []token) *completionLogProbs {
	all := &completionLogProbs{}
	for _, t := range tokens {
		spelt := spell(vocabulary.Bytes(t.ID))
		logProb := max(t.LogProb, leastLogProb)
		likeliest := map[string]float64{spelt: logProb} // The API always includes the token that was taken.
		for _, other := range t.Likeliest {
			name := spell(vocabulary.Bytes(other.ID))
			if _, isTaken := likeliest[name]; !isTaken {
				likeliest[name] = max(other.LogProb, leastLogProb)
			}
		}
		all.Tokens = append(all.Tokens, spelt)
		all.LogProbs = append(all.LogProbs, logProb)
		all.Likeliest = append(all.Likeliest, likeliest)
		all.Offsets = append(all.Offsets, t.offset)
	}
	return all
}
