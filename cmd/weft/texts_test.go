package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/text"
)

// setStdin makes text the standard input until the test ends.
func setStdin(t *testing.T, text string) {
	path := filepath.Join(t.TempDir(), "stdin")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
	old, file := os.Stdin, require.Must(os.Open(path))
	os.Stdin = file
	t.Cleanup(func() {
		os.Stdin = old
		require.NoError(t, file.Close())
	})
}

func TestTokenize(t *testing.T) {
	model := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(model, "vocab.txt"), []byte("[UNK]\n[CLS]\n[SEP]\ncafe\n##s\n"), 0o666))
	for _, c := range []struct {
		stdin, want string
		args        []string
	}{
		{"", "1 3 4 2\n1 2\n", []string{"Cafés", ""}},
		{"", "[1,0,3,0,2]\n", []string{"--json", `"cafe"`}},
		{"\uFEFFCafés\r\n\r\ntea", "1 3 4 2\n1 2\n1 0 2\n", nil},
		{"\uFEFF\"caf\\u00e9\\ncafe\"\r\n\"\"\r\n\r\n", "[1,3,3,2]\n[1,2]\n", []string{"--json"}},
	} {
		setStdin(t, c.stdin)
		if got, _ := call(t, 0, append([]string{"tokenize", model}, c.args...)...); got != c.want {
			t.Errorf("%q with the input %q printed %q, want %q", c.args, c.stdin, got, c.want)
		}
	}
	setStdin(t, "\"cafe\"\ncafe\n")
	stdout, stderr := call(t, 1, "tokenize", model, "--json")
	mentions(t, stdout, "[1,3,2]")
	mentions(t, stderr, "line 2", "JSON string")
	setStdin(t, "\"caf\xe9\"\n")
	_, stderr = call(t, 1, "tokenize", model, "--json")
	mentions(t, stderr, "line 1", "UTF-8")
}

// The right values are those of text/testdata/encoders.json.
func TestEmbedRerankAndClassify(t *testing.T) {
	const models, film = "../../text/testdata/", "What a dull, dreadful film."
	isNear := func(got, want float32) bool { return max(got-want, want-got) < 1e-4 }
	stdout, _ := call(t, 0, "rerank", models+"bert-reranker", "--query=Where is the cat?", film)
	if !isNear(decoded[float32](t, stdout), 0.27994) {
		t.Errorf("rerank printed %q", stdout)
	}
	stdout, _ = call(t, 0, "classify", models+"distilbert-classifier", "--json", film)
	if got := decoded[text.Classification](t, stdout); got.Label != "yes" || !isNear(got.Scores[got.Label], 0.86476) {
		t.Errorf("classify printed %q", stdout)
	}

	lines := `"` + film + "\"\n\"" + strings.Repeat("cat ", 99) + `"`
	setStdin(t, lines)
	stdout, stderr := call(t, 1, "embed", models+"bert", "--json")
	mentions(t, stderr, "line 2", "101 tokens", "limit is 60", "--truncate")
	if got := decoded[[]float32](t, stdout); len(got) != 16 || !isNear(got[0], -1.30595) {
		t.Errorf("embed printed %q", stdout)
	}
	setStdin(t, lines)
	if stdout, _ = call(t, 0, "embed", models+"bert", "--truncate"); len(strings.Fields(stdout)) != 2*16 {
		t.Errorf("embed printed %q", stdout)
	}
	call(t, 2, "rerank", models+"bert-reranker", film)
}
