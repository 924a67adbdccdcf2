package tokenizer

import (
	"strings"
	"testing"

	"github.com/weft/weft/internal/test/require"
)

// One vocabulary falls back on tokens such as <0xF0>, and the other spells bytes as GPT-2 does.
func TestTokensBytesAddUpToTheText(t *testing.T) {
	const text = "the cat 👍 我能 \uFFFD é"
	for _, file := range []string{"testdata/llama2.gguf", "testdata/llama3.gguf"} {
		tokenizer := require.Must(Open(t.Context(), file, nil))
		var joined []byte
		for _, id := range require.Must(tokenizer.Encode(text, WithoutSpecialTokens())).IDs {
			joined = append(joined, tokenizer.Bytes(id)...)
		}
		if strings.TrimPrefix(string(joined), " ") != text {
			t.Errorf("%s: got %q", file, joined)
		}
	}
}
