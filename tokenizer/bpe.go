package tokenizer

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"
)

// bpe is byte-pair encoding: it joins neighbours, the pair of lowest rank first, until no pair has a rank.
type bpe struct {
	words          *vocabulary
	merges         map[[2]int32]merge
	ranks          int    // is above every rank
	prefix, suffix string // of a token that continues a word, and of one that ends it
	unknown        int
	dropsUnknown   bool
	fusesUnknown   bool
	prefersWords   bool // a word that is a token is not merged up from its characters
	bytes          *byteTokens
}

type merge struct{ rank, id int32 }

func newBPE(f *modelFile, words *vocabulary) *bpe {
	m := &bpe{
		words:        words,
		merges:       map[[2]int32]merge{},
		prefix:       f.Prefix,
		suffix:       f.Suffix,
		unknown:      f.unknownIn(words),
		dropsUnknown: f.Unknown == nil,
		fusesUnknown: f.FuseUnknown,
		prefersWords: f.IgnoreMerges,
	}
	if f.ByteFallback {
		m.bytes = words.byteTokens()
	}
	return m
}

func readBPE(f *modelFile, words *vocabulary) (model, error) {
	if f.Dropout != 0 {
		return nil, unsupported("BPE dropout")
	}
	m := newBPE(f, words)
	var lines []string
	if json.Unmarshal(f.Merges, &lines) == nil {
		return m, m.addLines(lines)
	}
	var pairs [][2]string
	if err := json.Unmarshal(f.Merges, &pairs); err != nil {
		return nil, fmt.Errorf("the merges: %w", err)
	}
	for rank, pair := range pairs {
		if err := m.add(pair[0], pair[1], rank); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// addLines adds merges that are written as "LEFT RIGHT".
func (m *bpe) addLines(lines []string) error {
	for rank, line := range lines {
		if strings.HasPrefix(line, "#version") {
			continue
		}
		left, right, _ := strings.Cut(line, " ")
		if err := m.add(left, right, rank); err != nil {
			return err
		}
	}
	return nil
}

func (m *bpe) add(left, right string, rank int) error {
	pair := [2]int32{int32(m.words.id(left)), int32(m.words.id(right))}
	joined := m.words.id(left + right[min(len(m.prefix), len(right)):])
	if pair[0] == none || pair[1] == none || joined == none {
		return fmt.Errorf("the merge of %q and %q needs a token that the vocabulary lacks", left, right)
	}
	m.merges[pair] = merge{int32(rank), int32(joined)}
	m.ranks = max(m.ranks, rank+1)
	return nil
}

// symbol is a token in a linked list. One that has been merged into its left neighbour has no size.
type symbol struct{ id, size, previous, next int32 }

func (m *bpe) tokenize(word string, work *workspace) error {
	if m.prefersWords {
		if id := m.words.id(word); id != none {
			return work.addWord(id, word)
		}
	}
	if err := m.spell(word, work); err != nil {
		return err
	}
	m.mergeAll(work.symbols, &work.queue)
	start := 0
	for _, s := range work.symbols {
		if s.size > 0 {
			// The bytes of a prefix or suffix that was spelt out lie beyond the word.
			end := start + int(s.size)
			work.tokens = append(work.tokens, token{int(s.id), min(start, len(word)-1), min(end, len(word))})
			start = end
		}
	}
	return nil
}

// spell sets work.symbols to the characters of a word.
func (m *bpe) spell(word string, work *workspace) error {
	symbols := work.symbols[:0]
	add := func(id, size int) {
		n := int32(len(symbols))
		symbols = append(symbols, symbol{int32(id), int32(size), n - 1, n + 1})
	}
	unknownBytes := 0
	addUnknown := func() {
		if unknownBytes > 0 {
			add(m.unknown, unknownBytes)
			unknownBytes = 0
		}
	}
	for at, r := range word {
		size := utf8.RuneLen(r)
		text := word[at : at+size]
		if at > 0 && m.prefix != "" {
			text = m.prefix + text
		}
		if at+size == len(word) {
			text += m.suffix
		}
		switch id := m.words.id(text); {
		case id != none:
			addUnknown()
			add(id, size)
		case m.bytes.canSpell(text):
			for i := range len(text) {
				add(m.bytes[text[i]], 1)
			}
		case m.dropsUnknown:
		case m.unknown == none:
			return errNoToken(text)
		default:
			if !m.fusesUnknown {
				addUnknown()
			}
			unknownBytes += size
		}
	}
	addUnknown()
	work.symbols = symbols
	return nil
}

func (m *bpe) mergeAll(symbols []symbol, queue *mergeQueue) {
	// mergeAt returns the merge of a symbol with the next.
	mergeAt := func(at int32) (merge, bool) {
		if at < 0 || symbols[at].size == 0 || int(symbols[at].next) == len(symbols) {
			return merge{}, false
		}
		found, ok := m.merges[[2]int32{symbols[at].id, symbols[symbols[at].next].id}]
		return found, ok
	}
	offer := func(at int32) {
		if found, ok := mergeAt(at); ok {
			queue.push(found.rank, at)
		}
	}
	queue.reset(len(symbols), m.ranks)
	for at := range symbols {
		offer(int32(at))
	}
	for rank, at := range queue.drain {
		found, ok := mergeAt(at)
		if !ok || found.rank != rank {
			continue // One of the two has been merged with another.
		}
		left := &symbols[at]
		right := &symbols[left.next]
		left.id = found.id
		left.size += right.size
		left.next = right.next
		right.size = 0
		if int(left.next) < len(symbols) {
			symbols[left.next].previous = at
		}
		offer(left.previous)
		offer(at)
	}
}
