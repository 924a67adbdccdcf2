package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/dlclark/regexp2"
	"github.com/nlpodyssey/gotokenizers/models/bpemodel"
	"github.com/nlpodyssey/gotokenizers/pretokenizedstring"
	"github.com/nlpodyssey/gotokenizers/pretokenizers/bytelevelpretokenizer"
	"github.com/nlpodyssey/gotokenizers/vocabulary"
)

// tokenizer is the byte-level BPE of GPT-2 and SmolLM2. Special tokens typed in a text stay ordinary text.
type tokenizer struct {
	terms   []string
	special []struct{ ID int64 }
	model   *bpemodel.BPEModel
	// singleDigits makes each digit a word.
	singleDigits bool
}

var (
	wordPattern  = regexp2.MustCompile(`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`, regexp2.None)
	digitPattern = regexp.MustCompile(`\pN|\PN+`)
)

type splitter struct {
	Type          string
	Pretokenizers []splitter
}

func loadTokenizer(path string) (*tokenizer, error) {
	var file struct {
		Added    []struct{ ID int64 } `json:"added_tokens"`
		Splitter splitter             `json:"pre_tokenizer"`
		Model    struct {
			Vocab  map[string]int
			Merges []any // "a b" in older files, and ["a", "b"] in newer ones
		}
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	} else if err := json.Unmarshal(data, &file); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	kinds := file.Splitter.Type
	for _, s := range file.Splitter.Pretokenizers {
		kinds += " " + s.Type
	}
	if kinds != "ByteLevel" && kinds != "Sequence Digits ByteLevel" {
		return nil, fmt.Errorf("%s splits words by %q; this example knows only GPT-2's and SmolLM2's ways", path, kinds)
	}
	ids, terms, merges := file.Model.Vocab, vocabulary.NewVocabulary(), bpemodel.NewMergeMap()
	t := &tokenizer{special: file.Added, singleDigits: kinds != "ByteLevel"}
	t.terms = slices.SortedFunc(maps.Keys(ids), func(a, b string) int { return cmp.Compare(ids[a], ids[b]) })
	for _, term := range t.terms {
		terms.AddTerm(term)
	}
	for rank, merge := range file.Model.Merges {
		first, second, _ := strings.Cut(fmt.Sprint(merge), " ")
		if pair, ok := merge.([]any); ok && len(pair) == 2 {
			first, second = fmt.Sprint(pair[0]), fmt.Sprint(pair[1])
		}
		merges.Set(ids[first], ids[second], bpemodel.MergeValue{Rank: rank, ID: ids[first+second]})
	}
	t.model = bpemodel.New(terms, merges, 0, 0, "", "", "", false)
	return t, nil
}

func (t *tokenizer) encode(text string) (ids []int64, err error) {
	parts := []string{strings.ToValidUTF8(text, "")}
	if t.singleDigits {
		parts = digitPattern.FindAllString(parts[0], -1)
	}
	for _, part := range parts {
		words := pretokenizedstring.FromString(part)
		if err := bytelevelpretokenizer.New(wordPattern, false, false).PreTokenize(words); err != nil {
			return nil, err
		}
		for _, word := range words.Splits() {
			tokens, err := t.model.Tokenize(word.NormalizedString.Get())
			if err != nil {
				return nil, err
			}
			for _, token := range tokens {
				ids = append(ids, int64(token.ID))
			}
		}
	}
	return ids, nil
}

// isSpecial reports whether a token is a mark, such as the end of the text.
func (t *tokenizer) isSpecial(id int64) bool {
	return id >= int64(len(t.terms)) || slices.Contains(t.special, struct{ ID int64 }{id})
}

// decode returns a token's bytes, which may be only part of a character.
func (t *tokenizer) decode(id int64) string {
	var text []byte
	for _, r := range t.terms[id] {
		// The bytes that do not print (0 to 32, 127 to 160, and 173) are written as U+0100 and on.
		switch n := r - 0x100; {
		case n > 66:
			r = 173
		case n > 32:
			r = n - 33 + 127
		case n >= 0:
			r = n
		}
		text = append(text, byte(r))
	}
	return string(text)
}
