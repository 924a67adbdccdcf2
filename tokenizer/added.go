package tokenizer

import (
	"strings"
	"unicode/utf8"
)

// addedToken is a token that is found in a text whole, before the model sees it.
type addedToken struct {
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	LeftStrip  bool   `json:"lstrip"`
	RightStrip bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`
	Special    bool   `json:"special"`
}

// addedTokens are a tokenizer's, by id and by the text that is searched for.
type addedTokens struct {
	byID            map[int]addedToken
	ids             map[string]int
	raw, normalized *trie
}

// addTokens numbers those that the model lacks after its own, whatever ids the file gives them, as Hugging Face does.
func (t *Tokenizer) addTokens(tokens []addedToken) {
	t.added = addedTokens{byID: map[int]addedToken{}, ids: map[string]int{}}
	raw, normalized := map[string]int{}, map[string]int{}
	next := len(t.words.ids)
	for _, token := range tokens {
		if token.Content == "" {
			continue
		}
		id, isKnown := t.ID(token.Content)
		if !isKnown {
			id = next
			next++
		}
		t.added.ids[token.Content] = id
		t.added.byID[id] = token
		text := token.Content
		if token.Normalized {
			text = t.normalize(newPiece(text)).text
			normalized[text] = id
		} else {
			raw[text] = id
		}
		t.words.name(id, text)
	}
	t.added.raw = newTrie(raw)
	t.added.normalized = newTrie(normalized)
}

// find reports the longest key at the leftmost place, and goes on after it.
func (t *trie) find(text string, found func(id, start, end int)) {
	for at := 0; at < len(text) && len(t.nodes) > 1; {
		id, size := t.longest(0, text[at:])
		if size > 0 {
			found(id, at, at+size)
		}
		at += max(size, 1)
	}
}

// splitAdded adds the tokens of a trie that are in p, and gives what lies between them to other.
func (e *encoder) splitAdded(p piece, tokens *trie, other func(piece)) {
	done := 0
	tokens.find(p.text, func(id, start, end int) {
		token := e.added.byID[id]
		if e.staysText != nil && e.staysText(token, p.span(start, end)) {
			return
		} else if token.SingleWord && touchesWord(p.text, start, end) {
			return
		}
		if token.LeftStrip {
			start = done + len(strings.TrimRightFunc(p.text[done:max(start, done)], isSpace))
		}
		if token.RightStrip {
			end = max(end, done)
			end += runOf(p.text[end:], isSpace)
		}
		if done < start {
			other(p.slice(done, start))
		}
		if start < end {
			e.add(id, p.text[start:end], p.span(start, end))
		}
		done = end
	})
	if done < len(p.text) {
		other(p.slice(done, len(p.text)))
	}
}

func touchesWord(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	return isWord(before) || isWord(after)
}
