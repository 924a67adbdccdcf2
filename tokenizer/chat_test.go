package tokenizer

import (
	"context"
	"errors"
	"slices"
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

// Gemma has added tokens for runs of newlines, and its template holds such runs.
func TestWhiteSpaceInAMessageKeepsItsTokens(t *testing.T) {
	tokenizer := require.Must(Parse(changed("gpt2", "added_tokens", `[{"content": "\n"}, {"content": "\n\n"}]`)))
	tokenizer.chat.source = "{{ messages[0].content | trim }}\n\nb"
	got := require.Must(tokenizer.EncodeChat(t.Context(), []Message{{"user", "\n\na\n\nc"}}))
	if want := require.Must(tokenizer.Encode("a\n\nc\n\nb", WithoutSpecialTokens())).IDs; !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
}
