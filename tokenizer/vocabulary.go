package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// maxVocabulary bounds the ids in a file, and so the memory that a small one can ask for.
// The largest published vocabularies have about a million tokens.
const maxVocabulary = 1 << 22

// none stands for the id of a token that a vocabulary lacks.
const none = -1

// vocabulary numbers the tokens.
type vocabulary struct {
	ids    map[string]int
	tokens []string // by id; "" where there is none
}

// newVocabulary numbers tokens in order. Of equal ones the last counts.
func newVocabulary(tokens []string) *vocabulary {
	v := &vocabulary{make(map[string]int, len(tokens)), tokens}
	for id, token := range tokens {
		v.ids[token] = id
	}
	return v
}

func readVocabulary(text json.RawMessage) (*vocabulary, error) {
	v := &vocabulary{}
	if err := json.Unmarshal(text, &v.ids); err != nil {
		return nil, fmt.Errorf("the vocabulary: %w", err)
	} else if len(v.ids) == 0 {
		return nil, errors.New("the vocabulary is empty")
	}
	for token, id := range v.ids {
		if id < 0 || id >= maxVocabulary {
			return nil, fmt.Errorf("the token %q has the id %d, which is not from 0 to %d", token, id, maxVocabulary-1)
		}
		// Of two tokens with one id, the same one is decoded every time.
		v.name(id, max(token, v.token(id)))
	}
	return v, nil
}

// name makes token what id decodes to.
func (v *vocabulary) name(id int, token string) {
	if id >= len(v.tokens) {
		v.tokens = append(v.tokens, make([]string, id+1-len(v.tokens))...)
	}
	v.tokens[id] = token
}

func (v *vocabulary) token(id int) string {
	if id < 0 || id >= len(v.tokens) {
		return ""
	}
	return v.tokens[id]
}

func (v *vocabulary) id(token string) int {
	if id, ok := v.ids[token]; ok {
		return id
	}
	return none
}

// byteTokens holds the id of each token from <0x00> to <0xFF>, with which a model spells what it has no token for.
type byteTokens [256]int

func (v *vocabulary) byteTokens() *byteTokens {
	ids := &byteTokens{}
	for b := range ids {
		ids[b] = v.id(fmt.Sprintf("<0x%02X>", b))
	}
	return ids
}

// canSpell reports whether there is a token for each byte of text. Nil has none.
func (ids *byteTokens) canSpell(text string) bool {
	if ids == nil {
		return false
	}
	for i := range len(text) {
		if ids[text[i]] == none {
			return false
		}
	}
	return true
}

// A model cuts words into tokens.
type model interface {
	// tokenize appends the tokens of a word, which is not empty, to work.tokens.
	tokenize(word string, work *workspace) error
}

// token is an id, and the bytes of a word that it stands for.
type token struct{ id, start, end int }

// workspace is memory that serves all the words of a text.
type workspace struct {
	tokens  []token
	symbols []symbol
	queue   mergeQueue
	lattice []latticeNode
}

func errNoToken(text string) error {
	return fmt.Errorf("the vocabulary has no token for %.20q, and none for what is unknown", strings.ToValidUTF8(text, ""))
}
