package tokenizer

import "unicode/utf8"

// wordPiece is BERT's model: it takes the longest token that fits, again and again.
type wordPiece struct {
	tokens        *trie
	continuation  int // the node of the prefix that marks a token within a word
	unknown       int
	maxWordLength int
}

// bertWordLength is the most characters in a word that BERT's first tokenizer would cut.
const bertWordLength = 100

func newWordPiece(f *modelFile, words *vocabulary) (model, error) {
	m := &wordPiece{tokens: newTrie(words.ids), unknown: f.unknownIn(words), maxWordLength: bertWordLength}
	m.continuation = m.tokens.walk(f.Prefix)
	if f.MaxWordLength != nil {
		m.maxWordLength = *f.MaxWordLength
	}
	return m, nil
}

func (f *modelFile) unknownIn(words *vocabulary) int {
	if f.Unknown == nil {
		return none
	}
	return words.id(*f.Unknown)
}

func (m *wordPiece) tokenize(word string, work *workspace) error {
	if utf8.RuneCountInString(word) > m.maxWordLength {
		return work.addWord(m.unknown, word)
	}
	before := len(work.tokens)
	node := 0
	for at := 0; at < len(word); node = m.continuation {
		id, size := m.tokens.longest(node, word[at:])
		if size == 0 {
			work.tokens = work.tokens[:before]
			return work.addWord(m.unknown, word)
		}
		work.tokens = append(work.tokens, token{id, at, at + size})
		at += size
	}
	return nil
}

// addWord adds one token for a whole word.
func (work *workspace) addWord(id int, word string) error {
	if id == none {
		return errNoToken(word)
	}
	work.tokens = append(work.tokens, token{id, 0, len(word)})
	return nil
}

// wordLevel has a token for each word.
type wordLevel struct {
	ids     map[string]int
	unknown int
}

func newWordLevel(f *modelFile, words *vocabulary) (model, error) {
	return wordLevel{words.ids, f.unknownIn(words)}, nil
}

func (m wordLevel) tokenize(word string, work *workspace) error {
	if id, ok := m.ids[word]; ok {
		return work.addWord(id, word)
	}
	return work.addWord(m.unknown, word)
}
