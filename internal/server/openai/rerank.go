package openai

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/internal/server/refusal"
	"github.com/weft/weft/text"
)

type rerankRequest struct {
	Model           string           `json:"model"`
	Query           *string          `json:"query"`
	Documents       []jsontext.Value `json:"documents"`
	TopN            *int             `json:"top_n"`
	ReturnDocuments bool             `json:"return_documents"`
	Others          otherFields      `json:",embed"`
}

type document struct {
	Text *string `json:"text"`
}

type rerankResponse struct {
	ID      string         `json:"id"`
	Model   string         `json:"model"`
	Results []rerankResult `json:"results"`
	Usage   usage          `json:"usage"`
}

type rerankResult struct {
	Index    int      `json:"index"`
	Score    float32  `json:"relevance_score"`
	Document document `json:"document,omitzero"`
}

func serveRerank(c *gate.Call) error {
	var r rerankRequest
	if err := readRequest(c, &r, &r.Others); err != nil {
		return err
	}
	m, err := findModel(c, r.Model, text.Classifying)
	switch {
	case err != nil:
		return err
	case m.Text.Width != 1:
		return refusal.Field("model", "%s has %d labels, and so serves only /v1/classify", m.Name, m.Text.Width)
	case r.Query == nil:
		return refusal.Field("query", "is missing")
	}
	if err := cmp.Or(checkLength(m, "query", len(*r.Query)), checkRange("top_n", r.TopN, 1, math.MaxInt32)); err != nil {
		return err
	}
	texts, err := readDocuments(r.Documents)
	if err != nil {
		return err
	}
	rerank := func(ctx context.Context, texts ...string) ([]float32, error) {
		scores, err := m.Text.Rerank(ctx, *r.Query, texts...)
		return scores, blamePair(err)
	}
	scores, used, err := encode(c, m, "documents", texts, rerank)
	if err != nil {
		return err
	}
	results := make([]rerankResult, len(scores))
	for i, score := range scores {
		results[i] = rerankResult{Index: i, Score: score}
		if r.ReturnDocuments {
			results[i].Document.Text = &texts[i]
		}
	}
	slices.SortStableFunc(results, func(a, b rerankResult) int { return cmp.Compare(b.Score, a.Score) })
	if r.TopN != nil {
		results = results[:min(len(results), *r.TopN)]
	}
	return c.WriteJSON(http.StatusOK, rerankResponse{newID("rerank"), m.Name, results, used})
}

// blamePair names the query beside a document that is too long, since the model reads the two as one text.
func blamePair(err error) error {
	bad, isText := errors.AsType[*text.TextError](err)
	long, isLong := errors.AsType[*text.TooLongError](err)
	if !isText || !isLong {
		return err
	}
	return tooLong(refusal.Field(itemOf("documents", bad.Index),
		"and the query have %d tokens, and the model's limit is %d", long.Tokens, long.Limit))
}

// readDocuments takes strings, and objects with a text.
func readDocuments(values []jsontext.Value) (texts []string, err error) {
	for i, value := range values {
		var d document
		field := itemOf("documents", i)
		if value.Kind() == '{' {
			err = gate.DecodeJSON(value, field, &d)
		} else {
			err = gate.DecodeJSON(value, field, &d.Text)
		}
		if err != nil {
			return nil, err
		} else if d.Text == nil {
			return nil, refusal.Field(field, "has no text")
		}
		texts = append(texts, *d.Text)
	}
	return texts, nil
}
