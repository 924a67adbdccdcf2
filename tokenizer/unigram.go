package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// unigram is SentencePiece's unigram model: Viterbi's algorithm finds the tokens with the greatest sum of scores.
type unigram struct {
	words        *vocabulary
	tokens       *trie
	scores       []float64
	unknown      int
	unknownScore float64
	bytes        *byteTokens
}

// unknownPenalty is how far SentencePiece scores an unknown character below the rarest token.
const unknownPenalty = 10

func readUnigram(f *modelFile) (model, *vocabulary, error) {
	var entries [][2]json.RawMessage
	if err := json.Unmarshal(f.Vocab, &entries); err != nil {
		return nil, nil, fmt.Errorf("the vocabulary: %w", err)
	} else if len(entries) == 0 {
		return nil, nil, errors.New("the vocabulary is empty")
	}
	m := &unigram{scores: make([]float64, len(entries)), unknown: none}
	tokens := make([]string, len(entries))
	for id, entry := range entries {
		err := json.Unmarshal(entry[0], &tokens[id])
		if err == nil {
			m.scores[id], err = parseScore(string(entry[1]))
		}
		if err != nil {
			return nil, nil, fmt.Errorf("entry %d of the vocabulary: %w", id, err)
		}
	}
	m.words = newVocabulary(tokens)
	m.tokens = newTrie(m.words.ids)
	m.unknownScore = slices.Min(m.scores) - unknownPenalty
	if f.UnknownID != nil {
		m.unknown = *f.UnknownID
		if m.unknown < 0 || m.unknown >= len(tokens) {
			return nil, nil, fmt.Errorf("unk_id is %d, but the vocabulary has %d tokens", m.unknown, len(tokens))
		}
	}
	if f.ByteFallback {
		m.bytes = m.words.byteTokens()
	}
	return m, m.words, nil
}

// parseScore reads a number as Rust's serde_json does: it rounds the digits, and then their quotient by a power of ten.
// That may be one bit off, and the bit decides between two cuts of a word into the same tokens.
func parseScore(text string) (float64, error) {
	magnitude, isNegative := strings.CutPrefix(text, "-")
	whole, fraction, _ := strings.Cut(magnitude, ".")
	digits, err := strconv.ParseUint(whole+fraction, 10, 64)
	if err != nil {
		return strconv.ParseFloat(text, 64)
	}
	score := float64(digits) / math.Pow10(len(fraction))
	if isNegative {
		return -score, nil
	}
	return score, nil
}

// latticeNode is the last token of the best path to one byte of a word.
type latticeNode struct {
	score    float64
	id, size int32 // a size of 0 means that no path is known
}

func (n *latticeNode) offer(score float64, id, size int) {
	if n.size == 0 || score > n.score {
		*n = latticeNode{score, int32(id), int32(size)}
	}
}

func (m *unigram) tokenize(word string, work *workspace) error {
	work.lattice = append(work.lattice[:0], make([]latticeNode, len(word)+1)...)
	best := work.lattice
	for start, r := range word {
		characterEnd := start + utf8.RuneLen(r)
		isKnown := false
		node := 0
		for end := start + 1; end <= len(word); end++ {
			if node = m.tokens.child(node, word[end-1]); node == none {
				break
			}
			if id := int(m.tokens.nodes[node].id); id != none {
				best[end].offer(best[start].score+m.scores[id], id, end-start)
				isKnown = isKnown || end == characterEnd
			}
		}
		if !isKnown {
			best[characterEnd].offer(best[start].score+m.unknownScore, m.unknown, characterEnd-start)
		}
	}

	before := len(work.tokens)
	for end := len(word); end > 0; {
		last := token{int(best[end].id), end - int(best[end].size), end}
		if last.id == m.unknown {
			// Unknown characters in a row are one token.
			for last.start > 0 && int(best[last.start].id) == m.unknown {
				last.start -= int(best[last.start].size)
			}
			if err := m.addUnknown(word, last, work); err != nil {
				return err
			}
		} else {
			work.tokens = append(work.tokens, last)
		}
		end = last.start
	}
	slices.Reverse(work.tokens[before:])
	return nil
}

// addUnknown adds, last first, the tokens for a run of unknown characters.
func (m *unigram) addUnknown(word string, run token, work *workspace) error {
	text := word[run.start:run.end]
	if m.unknown == none {
		return errNoToken(text)
	}
	if id := m.words.id(text); id != none {
		run.id = id
	} else if m.bytes.canSpell(text) {
		for i := len(text) - 1; i >= 0; i-- {
			work.tokens = append(work.tokens, token{m.bytes[text[i]], run.start, run.end})
		}
		return nil
	}
	work.tokens = append(work.tokens, run)
	return nil
}
