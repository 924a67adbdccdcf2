package text

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/language/network"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
)

var casesFolder = flag.String("cases", "testdata", "a folder that the scripts in testdata have filled")

// encoderCase has what sentence-transformers or transformers gives, with truncation: Vectors, Scores or Labels.
type encoderCase struct {
	Model, Query string
	Texts        []string
	MaxTokens    int
	Vectors      [][]float32
	AnyLength    bool
	Scores       []float32
	Labels       []map[string]float32
}

func readCases[T any](t *testing.T, folder, file string) (cases []T) {
	require.NoError(t, json.Unmarshal(require.Must(os.ReadFile(filepath.Join(folder, file))), &cases))
	return cases
}

func open(t *testing.T, dev *weft.Device, name string, options ...Option) *Model {
	t.Helper()
	model, err := Open(t.Context(), dev, name, options...)
	require.NoError(t, err)
	return wefttest.Closing(t, model)
}

// distance is relative to want's length, or absolute where that is below 1.
func distance(got, want []float32) float64 {
	if len(got) != len(want) {
		return math.Inf(1)
	}
	difference := slices.Clone(got)
	for i := range want {
		difference[i] -= want[i]
	}
	return math.Sqrt(dot(difference, difference) / max(dot(want, want), 1))
}

// tolerance leaves room for sums in another order. It implies a cosine above 0.99999999.
const tolerance = 1e-4

func TestEncoders(t *testing.T) {
	cases := readCases[encoderCase](t, *casesFolder, "encoders.json")
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		for _, c := range shareOf(dev, cases) {
			t.Run(filepath.Base(c.Model), func(t *testing.T) { c.check(t, open(t, dev, c.Model, WithTruncation())) })
		}
	})
}

// shareOf returns the cases for a device. A software Vulkan driver takes seconds to compile each, and gets the first.
func shareOf[T any](dev *weft.Device, cases []T) []T {
	if dev.Adapter().Backend == "vulkan" && os.Getenv("WEFT_TEST_ALL") == "" {
		return cases[:1]
	}
	return cases
}

func (c encoderCase) check(t *testing.T, model *Model) {
	var got, want [][]float32
	switch {
	case c.Vectors != nil:
		got, want = require.Must(model.Embed(t.Context(), c.Texts...)), c.Vectors
		for i := 0; c.AnyLength && i < len(got); i++ {
			got[i] = require.Must(normalize(got[i]))
		}
		if model.MaxTokens() != c.MaxTokens {
			t.Errorf("the limit is %d tokens; want %d", model.MaxTokens(), c.MaxTokens)
		}
	case c.Scores != nil:
		got = slices.Collect(slices.Chunk(require.Must(model.Rerank(t.Context(), c.Query, c.Texts...)), 1))
		want = slices.Collect(slices.Chunk(c.Scores, 1))
	default:
		for i, result := range require.Must(model.Classify(t.Context(), c.Texts...)) {
			got = append(got, []float32{result.Score, c.Labels[i][result.Label]})
			want = append(want, []float32{0, 0})
			for label, score := range c.Labels[i] {
				got[i] = append(got[i], result.Scores[label])
				want[i] = append(want[i], score)
				want[i][0] = max(want[i][0], score)
				want[i][1] = want[i][0]
			}
		}
	}
	worst := 0.0
	for i, text := range c.Texts {
		d := distance(got[i], want[i])
		if worst = max(worst, d); !(d <= tolerance) {
			t.Errorf("%.30q is off by %.2g", text, d)
		}
	}
	t.Logf("the greatest distance is %.2g", worst)
}

func TestTooLongATextIsAnError(t *testing.T) {
	model := open(t, wefttest.Open(t, "cpu"), "testdata/bert")
	_, err := model.Embed(t.Context(), strings.Repeat("cat ", 58), strings.Repeat("cat ", 59))
	which, _ := errors.AsType[*TextError](err)
	long, _ := errors.AsType[*TooLongError](err)
	if which == nil || which.Index != 1 || long == nil || *long != (TooLongError{Tokens: 61, Limit: 60}) {
		t.Errorf("got %v", err)
	}
}

func TestSettingsOfInputsAndVectors(t *testing.T) {
	dev := wefttest.Open(t, "cpu")
	folder := changedCopy(t, "bert", "tokenizer_config.json", `, "token_type_ids"]`, `], "truncation_side": "left"`)
	for name, text := range map[string]string{
		"modules.json":                      `[{"type": "sentence_transformers.Transformer"}, {"type": "sentence_transformers.Pooling", "path": "pool"}]`,
		"pool/config.json":                  `{"pooling_mode": "mean"}`,
		"config_sentence_transformers.json": `{"truncate_dim": 4}`,
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o666))
	}
	model := open(t, dev, folder)
	want := require.Must(open(t, dev, "testdata/bert").Embed(t.Context(), "cat"))[0][:4]
	if got := require.Must(model.Embed(t.Context(), "cat"))[0]; !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
	if pair := require.Must(model.tokenize(new("cat"), "cat")); slices.Max(pair.TypeIDs) != 0 {
		t.Errorf("got the type ids %v", pair.TypeIDs)
	}
	if _, err := Open(t.Context(), dev, folder, WithTruncation()); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("with truncation on the left: got %v", err)
	}
}

// changedCopy returns a copy of a model in which one file has another text in place of old. With no old, the file is gone.
func changedCopy(t *testing.T, model, file, old, text string) string {
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(filepath.Join("testdata", model))))
	path := filepath.Join(folder, file)
	before := string(require.Must(os.ReadFile(path)))
	if old == "" {
		require.NoError(t, os.Remove(path))
	} else if !strings.Contains(before, old) {
		t.Fatalf("%s has no %q", file, old)
	} else {
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(before, old, text, 1)), 0o666))
	}
	return folder
}

func TestOutputsThatAreNotNumbersAreAnError(t *testing.T) {
	folder := changedCopy(t, "bert", "config.json", `"layer_norm_eps": `, `"layer_norm_eps": -1e9, "unread": `)
	if got, err := open(t, wefttest.Open(t, "cpu"), folder).Embed(t.Context(), "a"); !errors.Is(err, errNotFinite) {
		t.Errorf("got %v and %v", got, err)
	}
}

func TestBadModelsAreExplained(t *testing.T) {
	dev := wefttest.Open(t, "cpu")
	for _, c := range [][5]string{
		{"mpnet", "config.json", `"mpnet"`, `"novel"`, "bert, distilbert, modernbert, mpnet, roberta, xlm-roberta"},
		{"mpnet", "config.json", `"gelu"`, `"novel"`, `activation "novel"`},
		{"mpnet", "config.json", `"num_hidden_layers": 2`, `"num_hidden_layers": 2000000000`, "encoder.layer.2.attention"},
		{"mpnet", "config.json", `"num_attention_heads": 2`, `"num_attention_heads": 0`, "0 heads"},
		{"mpnet", "config.json", `"max_position_embeddings": 64`, `"max_position_embeddings": 99`, "99 positions"},
		{"mpnet", "model.safetensors", "", "", "model.safetensors"},
		{"mpnet", "vocab.txt", "film", "film\nmore\nwords", "but the model has 26 tokens"},
		{"modernbert", "config.json", `"default"`, `"yarn"`, `rope_type "yarn"`},
		{"modernbert", "config.json", `"num_attention_heads": 2`, `"num_attention_heads": 99`, "size 0"},
		{"xlm-roberta", "modules.json", "models.Dense", "models.LSTM", "LSTM"},
		{"xlm-roberta", "modules.json", `"2_Dense"`, `"../2_Dense"`, "outside"},
		{"bert-reranker", "config.json", "{", "{", "gives no embeddings"},
	} {
		model, err := Open(t.Context(), dev, changedCopy(t, c[0], c[1], c[2], c[3]))
		if err == nil {
			_, err = model.Embed(t.Context(), "words")
			require.NoError(t, model.Close())
		}
		if err == nil || !strings.Contains(err.Error(), c[4]) {
			t.Errorf("%s with %s: got %v; want %q in it", c[0], c[3], err, c[4])
		}
	}
}

func TestConcurrentCallsGetTheirOwnResults(t *testing.T) {
	c := readCases[encoderCase](t, "testdata", "encoders.json")[0]
	model := require.Must(Open(t.Context(), wefttest.Open(t, "cpu"), c.Model))
	var callers sync.WaitGroup
	for caller := range 64 {
		callers.Go(func() {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if caller%5 == 0 {
				go cancel()
			}
			i := caller % len(c.Texts)
			vectors, err := model.Embed(ctx, c.Texts[i])
			if caller%5 == 0 && errors.Is(err, context.Canceled) {
				return
			}
			if err != nil || !(distance(vectors[0], c.Vectors[i]) <= tolerance) {
				t.Errorf("caller %d got %v and %v", caller, vectors, err)
			}
		})
	}
	callers.Wait()
	require.NoError(t, model.Close())
	if _, err := model.Embed(t.Context(), "cat"); !errors.Is(err, weft.ErrClosed) {
		t.Errorf("after Close, got %v", err)
	}
}

// heldEncoder notes the size of each batch, and waits to be let go.
type heldEncoder struct {
	network.Encoder
	release chan struct{}
	sizes   []int
}

func (e *heldEncoder) Run(_ context.Context, batch []network.Sequence) ([][]float32, error) {
	e.sizes = append(e.sizes, len(batch))
	<-e.release
	return make([][]float32, len(batch)), nil
}

func (e *heldEncoder) Close() error { return nil }

func TestWaitingTextsOfLikeLengthShareABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &heldEncoder{release: make(chan struct{})}
		b := startBatcher(e, func(_, _, _ int) {})
		for _, length := range []int{7, 10, 500, 12, 11} {
			go func() {
				keep := func(output []float32, _ int) ([]float32, error) { return output, nil }
				require.Must(b.run(t.Context(), []network.Sequence{{IDs: make([]int, length)}}, keep))
			}()
			synctest.Wait()
		}
		close(e.release)
		synctest.Wait()
		require.NoError(t, b.close())
		if !slices.Equal(e.sizes, []int{1, 3, 1}) {
			t.Errorf("the batches had %v texts; want 1, 3 and 1", e.sizes)
		}
	})
}
