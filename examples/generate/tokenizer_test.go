package main

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"testing"
)

func TestTokenizerAgreesWithHuggingFace(t *testing.T) {
	var wanted map[string][]int64
	data, readErr := os.ReadFile("testdata/ids.json")
	words, err := loadTokenizer("testdata/tokenizer.json")
	if err := errors.Join(readErr, err, json.Unmarshal(data, &wanted)); err != nil {
		t.Fatal(err)
	}
	for text, want := range wanted {
		got, err := words.encode(text)
		decoded := ""
		for _, id := range want {
			decoded += words.decode(id)
		}
		if err != nil || !slices.Equal(got, want) || decoded != text {
			t.Errorf("%q gives %v and then %q, %v; want %v", text, got, decoded, err, want)
		}
	}
	if !words.isSpecial(0) || words.isSpecial(1) {
		t.Error("only token 0 is special")
	}
}
