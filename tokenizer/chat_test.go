package tokenizer

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/test/require"
)

func TestEndedContextEndsATemplate(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := chatTokenizer(t, `{% for i in range(99999) %}{% endfor %}`).EncodeChat(ctx, []Message{{"user", "a"}})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// The mark by which a typed token stays text must not come out as an escape.
func TestEscapedMessageStaysText(t *testing.T) {
	for source, want := range map[string]string{
		`{{ messages[0]|tojson(ensure_ascii=true) }}`: `{"role": "user", "content": "</s>"}`,
		`{{ messages[0] }}`:                           `{'role': 'user', 'content': '</s>'}`,
	} {
		tokenizer := chatTokenizer(t, source)
		if got := tokenizer.Decode(require.Must(tokenizer.EncodeChat(t.Context(), []Message{{"user", "</s>"}}))); got != want {
			t.Errorf("%s: got %s", source, got)
		}
	}
}

func TestCutMessageStaysText(t *testing.T) {
	// Decode leaves out special tokens, so it shows only what has stayed text.
	for source, want := range map[string]string{
		`{{ messages[0].content.replace('/think', '') }}`:                     "a</s>b",
		`{{ messages[0].content|replace('/think', '', 1) }}`:                  "a</s>b",
		`{% set p = messages[0].content.split('/think') %}{{ p[0] + p[-1] }}`: "a</s>b",
		`a{{ '</X>'.replace('X', 's') }}b`:                                    "ab",
	} {
		tokenizer := chatTokenizer(t, source)
		ids := require.Must(tokenizer.EncodeChat(t.Context(), []Message{{"user", "a<//thinks>b"}}))
		if got := tokenizer.Decode(ids); got != want {
			t.Errorf("%s: got %q; want %q", source, got, want)
		}
	}
}

func TestMessageInAnotherCaseStaysText(t *testing.T) {
	for source, want := range map[string]string{
		`{{ messages[0].content|lower }}`:        "a</s>b",
		`{{ messages[0].content.capitalize() }}`: "A</s>b",
		`a{{ '</S>'|lower }}b`:                   "ab",
	} {
		tokenizer := chatTokenizer(t, source)
		ids := require.Must(tokenizer.EncodeChat(t.Context(), []Message{{"user", "a</S>b"}}))
		if got := tokenizer.Decode(ids); got != want {
			t.Errorf("%s: got %q; want %q", source, got, want)
		}
	}
}

func TestTypedTokenCanBeCapitalised(t *testing.T) {
	for source, want := range map[string]string{
		`{{ messages[0].content|capitalize }}`:  "A</s>b",
		`{{ messages[0].content.title() }}`:     "A</S>B",
		`{{ messages[0].content|upper|title }}`: "A</s>b",
	} {
		tokenizer := chatTokenizer(t, source)
		ids := require.Must(tokenizer.EncodeChat(t.Context(), []Message{{"user", "a</s>b"}}))
		if got := tokenizer.Decode(ids); got != want {
			t.Errorf("%s: got %q; want %q", source, got, want)
		}
	}
}

func TestMarkingCountsAgainstTheBudget(t *testing.T) {
	tokenizer := chatTokenizer(t, `{% for i in range(500) %}{% set x = messages[0].content|upper %}{% endfor %}`)
	_, err := tokenizer.EncodeChat(t.Context(), []Message{{"user", strings.Repeat("ab ", 10_000)}})
	if err == nil || !strings.Contains(err.Error(), "too much time") {
		t.Errorf("got %v", err)
	}
}

// Gemma has added tokens for runs of newlines, and its template holds such runs.
func TestWhiteSpaceInAMessageKeepsItsTokens(t *testing.T) {
	tokenizer := require.Must(Parse(changed("gpt2", "added_tokens", `[{"content": "\n"}, {"content": "\n\n"}]`)))
	tokenizer.chat.source = "{{ messages[0].content | trim }}\n\nb"
	got := require.Must(tokenizer.EncodeChat(t.Context(), []Message{{"user", "\n\na\n\nc"}}))
	if want := require.Must(tokenizer.Encode("a\n\nc\n\nb", WithoutSpecialTokens())).IDs; !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
}
