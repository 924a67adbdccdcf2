package main

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/nlpodyssey/gotokenizers/normalizers/bertnormalizer"
	"github.com/nlpodyssey/gotokenizers/pretokenizedstring"
	"github.com/nlpodyssey/gotokenizers/pretokenizers/bertpretokenizer"
	"golang.org/x/text/unicode/norm"
)

const (
	maxTokens  = 256 // where sentence-transformers cuts this model's input
	maxLetters = 100 // a longer word is unknown
)

// tokenizer is BERT's uncased WordPiece: the ID of each token.
//
// It stands on gotokenizers, which differs from Hugging Face's tokenizer in
// three ways that are mended here: it keeps the accent of a composed letter such
// as "é", it does not split at ASCII symbols such as "$", and it misses pieces of
// words in three-byte scripts such as kana, Hangul and Devanagari. One difference
// is left: special tokens typed in the text, such as "[MASK]", stay ordinary text.
type tokenizer map[string]int64

var asciiSymbols = regexp.MustCompile("[$+<=>^`|~]")

// newTokenizer takes the contents of vocab.txt, which has a token on each line.
func newTokenizer(vocab string) (tokenizer, error) {
	t := tokenizer{}
	for id, line := range strings.Split(strings.TrimPrefix(vocab, "\ufeff"), "\n") {
		t[strings.TrimSuffix(line, "\r")] = int64(id)
	}
	for _, special := range []string{"[CLS]", "[SEP]", "[UNK]"} {
		if _, ok := t[special]; !ok {
			return nil, fmt.Errorf("the vocabulary lacks %s; expected BERT's vocab.txt", special)
		}
	}
	return t, nil
}

// encode returns the IDs of a text's tokens, and whether they had to be cut to maxTokens.
func (t tokenizer) encode(text string) (ids []int64, cut bool, err error) {
	text = norm.NFD.String(asciiSymbols.ReplaceAllString(strings.ToValidUTF8(text, ""), " $0 "))
	words := pretokenizedstring.FromString(text)
	if err := words.Normalize(bertnormalizer.NewBertNormalizer(true, true, true, true).Normalize); err != nil {
		return nil, false, err
	} else if err := bertpretokenizer.New().PreTokenize(words); err != nil {
		return nil, false, err
	}
	ids = []int64{t["[CLS]"]}
	for _, word := range words.Splits() {
		ids = append(ids, t.pieces(word.NormalizedString.Get())...)
	}
	return append(ids[:min(len(ids), maxTokens-1)], t["[SEP]"]), len(ids) >= maxTokens, nil
}

// pieces splits a word into the longest tokens that fit, from the left.
func (t tokenizer) pieces(word string) (ids []int64) {
	tooLong := utf8.RuneCountInString(word) > maxLetters
	for prefix, end := "", len(word); word != ""; {
		if end == 0 || tooLong {
			return []int64{t["[UNK]"]}
		} else if id, known := t[prefix+word[:end]]; known {
			ids, prefix, word = append(ids, id), "##", word[end:]
			end = len(word)
		} else {
			end--
		}
	}
	return ids
}
