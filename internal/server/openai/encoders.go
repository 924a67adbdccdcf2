package openai

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/internal/server/models"
	"github.com/weft/weft/internal/server/refusal"
	"github.com/weft/weft/text"
)

const (
	maxTexts = 2048 // in one request, as at OpenAI
	// textsPerPlace is how many texts of a request take one place in the queue.
	textsPerPlace = 32
	// maxTruncatedBytes bounds a text that is to be cut off, as all of it is tokenized first.
	maxTruncatedBytes = 1 << 20
)

func readInput(value jsontext.Value) ([]string, error) {
	if kind := itemKind(value); kind == '0' || kind == '[' {
		// LangChain sends the ids of OpenAI's tokenizer by default, which would give vectors that mean nothing.
		return nil, refusal.Field("input", "must be text, and not token ids, which may be another tokenizer's; "+
			"LangChain sends text with check_embedding_ctx_length=False")
	}
	return readStrings(value, "input")
}

// encode runs one of an encoder's methods on the texts of a field, once they have passed the limits and the queue.
func encode[T any](
	c *gate.Call, m *models.Model, field string, texts []string, method func(context.Context, ...string) ([]T, error),
) ([]T, usage, error) {
	if err := checkTexts(m, field, texts); err != nil {
		return nil, usage{}, err
	}
	if err := c.Enter((len(texts) + textsPerPlace - 1) / textsPerPlace); err != nil {
		return nil, usage{}, err
	}
	var count atomic.Int64
	results, err := method(text.CountTokens(c.Context(), &count), texts...)
	if bad, ok := errors.AsType[*text.TextError](err); ok {
		return nil, usage{}, refuseText(itemOf(field, bad.Index), bad.Err)
	} else if err != nil {
		return nil, usage{}, err
	}
	tokens := int(count.Load())
	c.CountTokens(tokens, 0)
	return results, usage{PromptTokens: tokens, TotalTokens: tokens}, nil
}

func checkTexts(m *models.Model, field string, texts []string) error {
	if len(texts) == 0 || len(texts) > maxTexts {
		return refusal.Field(field, "has %d texts; it must have from 1 to %d", len(texts), maxTexts)
	}
	for i, one := range texts {
		if m.Text.Truncates && len(one) <= maxTruncatedBytes {
			continue
		}
		if err := checkLength(m, itemOf(field, i), len(one)); err != nil {
			return err
		}
	}
	return nil
}

// list is the answer for several texts.
type list[T any] struct {
	Object string `json:"object"`
	Model  string `json:"model"`
	Data   []T    `json:"data"`
	Usage  usage  `json:"usage"`
}
