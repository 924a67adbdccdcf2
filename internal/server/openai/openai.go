// Package openai serves text models by OpenAI's API, with reranking as Cohere, Jina and vLLM have it.
package openai

import (
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/internal/server/models"
	"github.com/weft/weft/internal/server/refusal"
	"github.com/weft/weft/text"
)

// maxBytesPerToken is far more than any real text has. A text past it is refused with no time spent on tokenizing.
const maxBytesPerToken = 128

// AddRoutes adds the API's endpoints to a server.
func AddRoutes(g *gate.Gate) {
	list := modelList{g.Models, time.Now().Unix()}
	for _, route := range []gate.Route{
		{Pattern: "GET /v1/models", Name: "models", Serve: list.serveAll},
		{Pattern: "GET /v1/models/{name...}", Name: "models", Serve: list.serveOne},
		{Pattern: "POST /v1/embeddings", Name: "embeddings", Serve: serveEmbeddings},
		{Pattern: "POST /v1/rerank", Name: "rerank", Serve: serveRerank},
		{Pattern: "POST /v1/classify", Name: "classify", Serve: serveClassify},
		{Pattern: "POST /v1/completions", Name: "completions", Serve: serveCompletions},
		{Pattern: "POST /v1/chat/completions", Name: "chat_completions", Serve: serveChat},
	} {
		route.Refuse = Refuse
		g.Add(route)
	}
}

type errorBody struct {
	Message string `json:"message"`
	Type    string `json:"type"`
	Param   string `json:"param,omitzero"`
	Code    string `json:"code,omitzero"`
}

// Refuse sends an error. In a stream that has begun, it is the last event.
func Refuse(c *gate.Call, err *refusal.Error) {
	kind := "invalid_request_error"
	if err.Status == http.StatusTooManyRequests {
		kind = "rate_limit_error"
	} else if err.Status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	body := map[string]errorBody{"error": {err.Message, kind, err.Field, err.Code}}
	// Either fails only if the client has gone.
	if c.HasHeader() {
		_ = writeEvent(c, body)
	} else {
		_ = c.WriteJSON(err.Status, body)
	}
}

type modelList struct {
	models  *models.Set
	created int64
}

type modelEntry struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
	// MaxTokens has vLLM's name, which some clients read.
	MaxTokens int `json:"max_model_len,omitzero"`
}

func (l modelList) entry(m *models.Model) modelEntry {
	entry := modelEntry{ID: m.Name, Object: "model", Created: l.created, OwnedBy: "weft"}
	if m.Text != nil {
		entry.MaxTokens = m.Text.MaxTokens()
	}
	return entry
}

func (l modelList) serveAll(c *gate.Call) error {
	var entries []modelEntry
	for _, m := range l.models.All() {
		if m.IsReady() {
			entries = append(entries, l.entry(m))
		}
	}
	return c.WriteJSON(http.StatusOK, map[string]any{"object": "list", "data": entries})
}

func (l modelList) serveOne(c *gate.Call) error {
	m, err := c.Model(c.Request.PathValue("name"))
	if err != nil {
		return err
	}
	return c.WriteJSON(http.StatusOK, l.entry(m))
}

var endpointsOfTask = map[text.Task]string{
	text.Embedding:   "/v1/embeddings",
	text.Classifying: "/v1/classify and /v1/rerank",
	text.Generating:  "/v1/chat/completions and /v1/completions",
}

func findModel(c *gate.Call, name string, task text.Task) (*models.Model, error) {
	if name == "" {
		return nil, refusal.Field("model", "is missing")
	}
	m, err := c.Model(name)
	switch {
	case err != nil:
		return nil, err
	case m.Text == nil:
		return nil, refusal.Field("model", "%s is an ONNX file, which is served under /v2", name)
	case m.Text.Task() != task:
		return nil, refusal.Field("model", "%s serves only %s", name, endpointsOfTask[m.Text.Task()])
	}
	return m, nil
}

// checkLength takes the size of a text in bytes.
func checkLength(m *models.Model, field string, bytes int) error {
	if limit := m.Text.MaxTokens(); bytes > limit*maxBytesPerToken {
		return tooLong(refusal.Field(field, "has %d bytes, too many for the model's limit of %d tokens", bytes, limit))
	}
	return nil
}

func tooLong(err *refusal.Error) error {
	err.Code = "context_length_exceeded"
	return err
}

// refuseText blames a field for what package text has found wrong with it.
func refuseText(field string, err error) error {
	if long, ok := errors.AsType[*text.TooLongError](err); ok {
		return tooLong(refusal.Field(field, "has %d tokens, and the model's limit is %d", long.Tokens, long.Limit))
	}
	if refused := refusal.OfRun(err); refused.Status != http.StatusBadRequest {
		return refused
	}
	return refusal.Field(field, "cannot be used: %v", err)
}

func newID(prefix string) string { return prefix + "-" + rand.Text() }

type usage struct {
	PromptTokens     int  `json:"prompt_tokens"`
	CompletionTokens *int `json:"completion_tokens,omitzero"`
	TotalTokens      int  `json:"total_tokens"`
}
