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
	require.NoError(t, os.WriteFile(file, []byte("\uFEFFsesame\r\n"), 0o600))
	t.Setenv(keyVariable, "")
	if key, err := readKey(file); key != "sesame" || err != nil {
		t.Errorf("got %q and %v", key, err)
	}
	if _, err := readKey(""); err == nil {
		t.Error("an empty secret passed for no key")
	}
}
