package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft/internal/test/require"
)

// The right values are the start of those in text/testdata/decoders.json.
const (
	tinyLlama    = "../../text/testdata/llama"
	continuation = "lthljvtae"
	answer       = "uqerrrnm"
)

func TestGenerate(t *testing.T) {
	for want, flags := range map[string][]string{
		answer:           {"--max-tokens=8"},
		continuation:     {"--raw", "--max-tokens=8", "--temperature=5", "--top-k=1"},
		continuation[:4]: {"--raw", "--stop", continuation[4:]},
	} {
		if got, _ := call(t, 0, append([]string{"generate", tinyLlama, "--prompt=the cat"}, flags...)...); got != want {
			t.Errorf("%q printed %q; want %q", flags, got, want)
		}
	}
	_, stderr := call(t, 1, "generate", tinyLlama, "--prompt", strings.Repeat("a", 100), "--raw")
	mentions(t, stderr, "100 tokens", "limit is 96")
	call(t, 2, "generate", tinyLlama)
	call(t, 2, "generate", tinyLlama, "--prompt=a", "--max-tokens=0")
}

func TestGenerateWithASettingThatWeftLacks(t *testing.T) {
	model := t.TempDir()
	require.NoError(t, os.CopyFS(model, os.DirFS(tinyLlama)))
	settings := []byte(`{"num_beams": 4, "max_new_tokens": 8}`)
	require.NoError(t, os.WriteFile(filepath.Join(model, "generation_config.json"), settings, 0o666))
	_, stderr := call(t, 1, "generate", model, "--prompt=the cat")
	mentions(t, stderr, "num_beams", "--temperature")
	if got, _ := call(t, 0, "generate", model, "--prompt=the cat", "--temperature=0"); got != answer {
		t.Errorf("got %q; want %q", got, answer)
	}
}

func TestChatRemembers(t *testing.T) {
	setStdin(t, "the cat\n\nthe cat\n")
	stdout, _ := call(t, 0, "chat", tinyLlama, "--max-tokens=8")
	if second, ok := strings.CutPrefix(stdout, answer+"\n"); !ok || second == "" || second == answer+"\n" {
		t.Errorf("got %q; want %q, and then another answer", stdout, answer)
	}
}

func TestBenchTokens(t *testing.T) {
	stdout, _ := call(t, 0, "bench", tinyLlama+".gguf", "--prompt-tokens=20", "--new-tokens=12", "--batch=3", "--json")
	if got := decoded[tokenReport](t, stdout); !(got.PromptTokensPerS > 0 && got.NewTokensPerS > 0) {
		t.Errorf("got %+v", got)
	}
	_, stderr := call(t, 1, "bench", tinyLlama, "--new-tokens=12")
	mentions(t, stderr, "140 tokens", "limit is 96")
	call(t, 2, "bench", tinyLlama, "--batch=0")
}
