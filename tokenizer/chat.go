package tokenizer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weft/weft/internal/language/chattemplate"
)

// chatTemplate is the Jinja program that writes a conversation as a model was trained to read it.
type chatTemplate struct {
	source string
	tokens map[string]string // such as bos_token
}

// Message is one turn of a conversation.
type Message struct {
	// Role is "system", "user" or "assistant", or another that the model's template knows.
	Role    string
	Content string
}

// ErrNoChatTemplate is the error for a conversation with a model that only continues texts.
var ErrNoChatTemplate = errors.New("the model has no chat template")

// EncodeChat returns the ids of a conversation by the model's chat template, ready for the assistant's answer.
// A message stays text: a special token that is typed in one cannot end its turn or start another.
// A template that runs away is an error, and ending the context ends it too.
func (t *Tokenizer) EncodeChat(ctx context.Context, messages []Message) ([]int, error) {
	if t.chat.source == "" {
		return nil, ErrNoChatTemplate
	} else if len(messages) == 0 {
		return nil, errors.New("the conversation has no message")
	}
	// The template may trim, cut or repeat a message, so the places of such tokens cannot be worked out beforehand.
	// Each gets a mark, which goes through the template with it.
	mark, err := unusedCharacter(t.chat.source, messages)
	if err != nil {
		return nil, err
	}
	special, shaping := t.shapingTokens()
	input := chattemplate.Input{
		Tokens:    t.chat.tokens,
		Mark:      mark,
		Seal:      t.sealer(mark),
		MarkAgain: func(text string) string { return t.markStarts(text, mark, special) },
	}
	for _, m := range messages {
		inContent := shaping
		if m.Role == "assistant" { // Its <think> and </think> must reach the template.
			inContent = special
		}
		input.Messages = append(input.Messages, chattemplate.Message{
			Role:    t.markStarts(m.Role, mark, shaping),
			Content: t.markStarts(m.Content, mark, inContent),
		})
	}
	rendered, err := chattemplate.Render(ctx, t.chat.source, input)
	if err != nil {
		return nil, fmt.Errorf("the chat template: %w", err)
	}
	var text strings.Builder
	var marks []int
	for i, part := range strings.Split(rendered, string(mark)) {
		if i > 0 {
			marks = append(marks, text.Len())
		}
		text.WriteString(part)
	}
	isMarked := func(_ addedToken, span Span) bool {
		next, _ := slices.BinarySearch(marks, span.Start+1)
		return next < len(marks) && marks[next] <= span.End
	}
	encoding, err := t.Encode(text.String(), WithoutSpecialTokens(), func(s *settings) { s.staysText = isMarked })
	return encoding.IDs, err
}

// unusedCharacter returns one for private use that neither the template nor a message holds.
func unusedCharacter(source string, messages []Message) (rune, error) {
	const firstPrivate, lastPrivate = 0xF0000, 0x10FFFD
	texts := []string{source}
	for i, m := range messages {
		if err := errors.Join(checkText(m.Role), checkText(m.Content)); err != nil {
			return 0, fmt.Errorf("message %d: %w", i, err)
		}
		texts = append(texts, m.Role, m.Content)
	}
	used := map[rune]bool{}
	for _, text := range texts {
		for _, r := range text {
			if r >= firstPrivate {
				used[r] = true
			}
		}
	}
	for r := rune(lastPrivate); r >= firstPrivate; r-- {
		if !used[r] {
			return r, nil
		}
	}
	return 0, errors.New("the conversation holds every character for private use")
}

// shapingTokens returns the ids that could shape a conversation: the special tokens, and those with the added
// ones that the template writes. Some models' turns start with such.
func (t *Tokenizer) shapingTokens() (special, all map[int]bool) {
	special = map[int]bool{}
	all = map[int]bool{}
	for id, token := range t.added.byID {
		// Any template holds white space, which some models have added tokens for.
		isWritten := strings.TrimSpace(token.Content) != "" && strings.Contains(t.chat.source, token.Content)
		special[id] = token.Special
		all[id] = token.Special || isWritten
	}
	return special, all
}

// sealer returns a function that marks any token that a piece of a message leaves unfinished. Some templates cut a word
// such as /think out of a message, and what was typed on its two sides must not become a token.
func (t *Tokenizer) sealer(mark rune) func(piece string) string {
	longest := 0
	for _, token := range t.added.byID {
		longest = max(longest, len(token.Content))
	}
	return func(piece string) string {
		end := len(strings.TrimRightFunc(piece, unicode.IsSpace))
		start := max(end-longest*utf8.UTFMax, 0) // The normaliser may make one byte of a wider character.
		for start < end && !utf8.RuneStart(piece[start]) {
			start++
		}
		return piece[:start] + t.markStarts(piece[start:end], mark, nil) + piece[end:]
	}
}

// markStarts puts mark after the first character of each token in text that has one of ids, and
// of any token that its end leaves unfinished.
func (t *Tokenizer) markStarts(text string, mark rune, ids map[int]bool) string {
	isMarked := make([]bool, len(text)+1)
	whole := newPiece(text)
	for _, p := range []piece{whole, t.normalize(whole)} {
		trimmed := len(strings.TrimRightFunc(p.text, unicode.IsSpace))
		for at := range p.text[:trimmed] {
			for _, tokens := range []*trie{t.added.raw, t.added.normalized} {
				if tokens.startsToken(p.text[at:trimmed], ids) || tokens.startsToken(p.text[at:], ids) {
					isMarked[p.origins[at].end] = true
				}
			}
		}
	}
	var marked strings.Builder
	for at, r := range text {
		marked.WriteRune(r)
		if isMarked[at+utf8.RuneLen(r)] {
			marked.WriteRune(mark)
		}
	}
	return marked.String()
}

// startsToken reports whether text starts with one of some keys, or is the start of any key, which what follows may finish.
func (t *trie) startsToken(text string, ids map[int]bool) bool {
	node := 0
	for i := range len(text) {
		if node = t.child(node, text[i]); node == none {
			return false
		} else if ids[int(t.nodes[node].id)] {
			return true
		}
	}
	return t.nodes[node].id == none
}
