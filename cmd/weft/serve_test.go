package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/weft/weft/internal/test/require"
)

func TestServeRefusesABadCommandLine(t *testing.T) {
	t.Setenv(keyVariable, "")
	require.NoError(t, os.Unsetenv(keyVariable))
	for words, args := range map[string][]string{
		"expected NAME=MODEL": {affine},
		"two models":          {"a=" + affine, "a=" + affine},
		"--batch b=2":         {"a=" + affine, "--batch", "b=2"},
		"--allow-no-key":      {"a=" + affine, "--listen", ":0"},
		"must name a file":    {"a=" + affine, "--api-key-file", ""},
		"--max-queue":         {"a=" + affine, "--max-queue", "0"},
	} {
		_, stderr := call(t, 2, append([]string{"serve"}, args...)...)
		mentions(t, stderr, words)
	}
	_, stderr := call(t, 1, "serve", "a=missing.onnx", "--listen", "127.0.0.1:0")
	mentions(t, stderr, "weft: model a", "missing.onnx")
	_, stderr = call(t, 1, "serve", "a="+affine, "--listen", "127.0.0.1:0", "--dim", "columns=2")
	mentions(t, stderr, "--dim columns")
}

func TestKeyFileAsAnEditorSavesIt(t *testing.T) {
	file := filepath.Join(t.TempDir(), "key.txt")
	t.Setenv(keyVariable, "")
	for _, saved := range []string{"k1", "k1\n", "\uFEFFk1\r\n", "\xff\xfek\x001\x00\r\x00\n\x00", "\xfe\xff\x00k\x001"} {
		require.NoError(t, os.WriteFile(file, []byte(saved), 0o600))
		if key, err := readKey(file); key != "k1" || err != nil {
			t.Errorf("%q gave %q and %v", saved, key, err)
		}
	}
	if _, err := readKey(""); err == nil {
		t.Error("an empty secret passed for no key")
	}
}
