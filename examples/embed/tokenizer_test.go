package main

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
)

// The vocabulary here is the tokens that Hugging Face gave. WordPiece takes the
// longest that fits, so it picks the same ones from these as from all of BERT's.
func TestTokensAreHuggingFaces(t *testing.T) {
	var cases []struct {
		Text   string
		Tokens []string
	}
	if file, err := os.ReadFile("testdata/tokens.json"); err != nil || json.Unmarshal(file, &cases) != nil {
		t.Fatal("cannot read the cases:", err)
	}
	vocab := []string{"[", "]", "mask", "[MASK]"}
	for _, c := range cases {
		vocab = append(vocab, c.Tokens...)
	}
	vocab = slices.Compact(slices.Sorted(slices.Values(vocab)))
	words, err := newTokenizer(strings.Join(vocab, "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	check := func(text string, want []string, wantCut bool) {
		ids, cut, err := words.encode(text)
		var got []string
		for _, id := range ids {
			got = append(got, vocab[id])
		}
		if err != nil || cut != wantCut || !slices.Equal(got, want) {
			t.Errorf("%.50q:\n got %q, %t, %v\nwant %q", text, got, cut, err, want)
		}
	}
	for _, c := range cases {
		check(c.Text, c.Tokens, false)
	}
	check("[MASK]", []string{"[CLS]", "[", "mask", "]", "[SEP]"}, false)
	check(strings.Repeat("cat ", 300), slices.Concat([]string{"[CLS]"}, slices.Repeat([]string{"cat"}, maxTokens-2), []string{"[SEP]"}), true)
}
