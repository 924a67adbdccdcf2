package openai

import (
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/internal/server/refusal"
	"github.com/weft/weft/tensor"
	"github.com/weft/weft/text"
)

type embeddingsRequest struct {
	Model      string         `json:"model"`
	Input      jsontext.Value `json:"input"`
	Format     string         `json:"encoding_format"`
	Dimensions *int           `json:"dimensions"`
	Others     otherFields    `json:",embed"`
}

type embedding struct {
	Object string `json:"object"`
	Index  int    `json:"index"`
	// Vector is floats, or their little-endian bytes, which JSON writes in base64.
	Vector any `json:"embedding"`
}

func serveEmbeddings(c *gate.Call) error {
	var r embeddingsRequest
	if err := readRequest(c, &r, &r.Others); err != nil {
		return err
	}
	m, err := findModel(c, r.Model, text.Embedding)
	if err != nil {
		return err
	}
	if r.Format != "" && r.Format != "float" && r.Format != "base64" {
		return refusal.Field("encoding_format", `must be "float" or "base64"`)
	}
	if r.Dimensions != nil && *r.Dimensions != m.Text.Width {
		return refusal.Field("dimensions", "is not supported, other than as the model's own %d", m.Text.Width)
	}
	texts, err := readInput(r.Input)
	if err != nil {
		return err
	}
	vectors, used, err := encode(c, m, "input", texts, m.Text.Embed)
	if err != nil {
		return err
	}
	answer := list[embedding]{Object: "list", Model: m.Name, Usage: used}
	for i, vector := range vectors {
		entry := embedding{Object: "embedding", Index: i, Vector: vector}
		if r.Format == "base64" {
			entry.Vector = tensor.Vector(vector...).Bytes()
		}
		answer.Data = append(answer.Data, entry)
	}
	return c.WriteJSON(http.StatusOK, answer)
}
