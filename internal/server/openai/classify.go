package openai

import (
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/text"
)

type classifyRequest struct {
	Model  string         `json:"model"`
	Input  jsontext.Value `json:"input"`
	Others otherFields    `json:",embed"`
}

type classification struct {
	Index int `json:"index"`
	text.Classification
}

func serveClassify(c *gate.Call) error {
	var r classifyRequest
	if err := readRequest(c, &r, &r.Others); err != nil {
		return err
	}
	m, err := findModel(c, r.Model, text.Classifying)
	if err != nil {
		return err
	}
	texts, err := readInput(r.Input)
	if err != nil {
		return err
	}
	results, used, err := encode(c, m, "input", texts, m.Text.Classify)
	if err != nil {
		return err
	}
	answer := list[classification]{Object: "list", Model: m.Name, Usage: used}
	for i, result := range results {
		answer.Data = append(answer.Data, classification{i, result})
	}
	return c.WriteJSON(http.StatusOK, answer)
}
