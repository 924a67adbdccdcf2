package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/text"
)

// small returns settings for one of package text's small models, and some lines of data.
func small(t *testing.T, model string, lines ...string) settings {
	t.Setenv("WEFT_DEVICE", "cpu")
	s := settings{data: filepath.Join(t.TempDir(), "data.jsonl"), out: t.TempDir(), saveEvery: 100}
	s.recipe = recipe{model: filepath.Join("../../text/testdata", model), steps: 60, batch: 3, length: 30, rate: 3e-2, seed: 1}
	require.NoError(t, os.WriteFile(s.data, []byte("\ufeff"+strings.Join(lines, "\r\n")), 0o600))
	return s
}

func open(t *testing.T, folder string) *text.Model {
	return wefttest.Closing(t, require.Must(text.Open(t.Context(), wefttest.Open(t, "cpu", weft.WithThreads(1)), folder)))
}

// stopper ends a context at the line of one step.
type stopper struct{ stop context.CancelFunc }

func (s stopper) Write(line []byte) (int, error) {
	if bytes.HasPrefix(line, []byte("step 7:")) {
		s.stop()
	}
	return len(line), nil
}

func TestClassifierLearnsAndResumes(t *testing.T) {
	unbroken := small(t, "bert", `{"text": "a cat", "label": "pet"}`, "", `{"text": "the sky is blue", "label": 2}`)
	require.NoError(t, finetune(t.Context(), unbroken, io.Discard, io.Discard))
	results := require.Must(open(t, unbroken.out).Classify(t.Context(), "a cat", "the sky is blue"))
	if results[0].Label != "pet" || results[1].Label != "2" || min(results[0].Score, results[1].Score) < 0.9 {
		t.Errorf("got %+v", results)
	}

	broken := unbroken
	broken.out = t.TempDir()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	if err := finetune(ctx, broken, stopper{stop}, io.Discard); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	var out strings.Builder
	require.NoError(t, finetune(t.Context(), broken, &out, io.Discard))
	weights := func(s settings) []byte { return require.Must(os.ReadFile(filepath.Join(s.out, "model.safetensors"))) }
	if !strings.HasPrefix(out.String(), "step 8:") || !bytes.Equal(weights(broken), weights(unbroken)) {
		t.Errorf("the run that resumed with %.7q ends with other weights", &out)
	}
	broken.rate /= 2
	if err := finetune(t.Context(), broken, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), "other settings") {
		t.Errorf("another rate gave %v", err)
	}
}

func TestDecoderLearnsByLoRA(t *testing.T) {
	s := small(t, "llama", `{"text": "the cat sat"}`)
	s.rank = 4
	require.NoError(t, finetune(t.Context(), s, io.Discard, io.Discard))
	var got strings.Builder
	for part, err := range open(t, s.out).Generate(t.Context(), "the", text.Sampling{MaxTokens: 8}) {
		got.WriteString(require.Must(part, err))
	}
	if !strings.HasPrefix(got.String(), " cat sat") {
		t.Errorf("got %q", &got)
	}
}

func TestADivergedModelIsNotSaved(t *testing.T) {
	s := small(t, "llama", `{"text": "the cat sat"}`)
	s.rank = 4
	s.rate = 1e30
	err := finetune(t.Context(), s, io.Discard, io.Discard)
	saved := require.Must(filepath.Glob(filepath.Join(s.out, "*.safetensors")))
	if err == nil || !strings.Contains(err.Error(), "diverged") || len(saved) > 0 {
		t.Errorf("got %v, and the files %q", err, saved)
	}
}

func TestBadDataAndFullFoldersAreRefused(t *testing.T) {
	for words, s := range map[string]settings{
		":2: invalid":     small(t, "bert", `{"text": "a", "label": 1}`, `text,label`),
		`and a "label"`:   small(t, "bert", `{"text": "a"}`),
		"line of its own": small(t, "bert", `{"text": "a", "label": 1} {"text": "b", "label": 2}`),
		"one string":      small(t, "bert", `{"text": "a", "label": [1, 2]}`),
		"only one label":  small(t, "bert", `{"text": "a", "label": 1}`),
		"the assistant's": small(t, "llama", `{"messages": [{"role": "user", "content": "a"}]}`),
		"holds a model":   small(t, "llama", `{"text": "the cat sat"}`),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(s.out, "config.json"), nil, 0o600))
		if err := finetune(t.Context(), s, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}
