package text

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/language/network"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
)

// decoderCase has transformers' greedy continuations, of up to 50 tokens, and the first logits after one prompt.
type decoderCase struct {
	Model string
	Runs  []struct {
		Prompt, Text string
		IsChat       bool
	}
	LogitsOf string
	Logits   []float32
}

func whole(parts iter.Seq2[string, error]) (text string, err error) {
	for part, err := range parts {
		if text += part; err != nil {
			return text, err
		}
	}
	return text, nil
}

// narrowTolerance is for a GPU, which rounds the input and the result of each of ten or so products in a row to
// bfloat16, by up to 2⁻⁸ each time.
const narrowTolerance = 10.0 / (1 << 8)

func TestDecoders(t *testing.T) {
	cases := readCases[decoderCase](t, *casesFolder, "decoders.json")
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		for _, c := range shareOf(dev, cases) {
			t.Run(filepath.Base(c.Model), func(t *testing.T) {
				// A small cache spares the simulated GPUs.
				cacheBytes := 64 << 10
				if *casesFolder != "testdata" {
					cacheBytes = usualCacheBytes
				}
				model := open(t, dev, c.Model, WithCacheBytes(cacheBytes), WithFloatActivations())
				if dev.Adapter().Backend == "cpu" {
					c.checkLogits(t, model, tolerance)
					c.checkRuns(t, model)
				} else {
					c.checkLogits(t, model, narrowTolerance)
				}
			})
		}
	})
}

func TestQuantisedDecodersWithRoundedActivations(t *testing.T) {
	// The input of each of ten or so products in a row moves by up to 1/254 of its block's largest
	// element, and that is about twice a typical one.
	const byteTolerance = 10 * 2.0 / 254
	dev := wefttest.Open(t, "cpu")
	for _, c := range readCases[decoderCase](t, "testdata", "decoders.json") {
		if filepath.Ext(c.Model) == ".gguf" {
			t.Run(filepath.Base(c.Model), func(t *testing.T) { c.checkLogits(t, open(t, dev, c.Model), byteTolerance) })
		}
	}
}

// checkLogits reads all but the last token of the prompt in one step, and that in another, while the engine is idle.
func (c decoderCase) checkLogits(t *testing.T, model *Model, tolerance float64) {
	ids := require.Must(model.tokenizer.Encode(c.LogitsOf)).IDs
	last := len(ids) - 1
	if exported, ok := model.generator.decoder.(*network.ExportedDecoder); ok {
		require.Must(exported.Read(t.Context(), ids[:last], 0))
		if d := distance(require.Must(exported.Read(t.Context(), ids[last:], last))[:len(c.Logits)], c.Logits); !(d <= tolerance) {
			t.Errorf("the logits are off by %.2g", d)
		}
		return
	}
	decoder := model.generator.decoder.(*network.Decoder)
	pages := rand.New(rand.NewPCG(1, 2)).Perm(decoder.Pages)
	for _, step := range []network.Step{{IDs: ids[:last], Pages: pages}, {IDs: ids[last:], Start: last, Pages: pages}} {
		require.Must(decoder.Run(t.Context(), []network.Step{step}))
		logits := require.Must(decoder.Logits())
		if d := distance(logits[0][:len(c.Logits)], c.Logits); step.Start > 0 && !(d <= tolerance) {
			t.Errorf("the logits are off by %.2g", d)
		}
	}
}

func (c decoderCase) checkRuns(t *testing.T, model *Model) {
	for _, run := range c.Runs {
		parts := model.Generate(t.Context(), run.Prompt, Sampling{MaxTokens: 50})
		if run.IsChat {
			parts = model.Chat(t.Context(), []Message{{Role: "user", Content: run.Prompt}}, Sampling{MaxTokens: 50})
		}
		if got, err := whole(parts); err != nil || got != run.Text {
			t.Errorf("after %.40q:\n got %q and %v\nwant %q", run.Prompt, got, err, run.Text)
		}
	}
}

// The cache holds 128 tokens, so most generations wait, and some lose their pages to older ones.
func TestConcurrentGenerationsGiveWhatEachGivesAlone(t *testing.T) {
	const budget = 1 << 30
	dev := wefttest.Open(t, "cpu", weft.WithMemoryBudget(budget))
	model := open(t, dev, "testdata/llama", WithCacheBytes(32<<10))
	random := rand.New(rand.NewPCG(1, 2))
	prompts, alone := make([]string, 64), make([]string, 64)
	for i := range prompts {
		prompts[i] = strings.Repeat("a shared start ", random.IntN(3)) + strings.Repeat(string(rune('a'+i%26)), 1+i/26)
		alone[i] = require.Must(whole(model.Generate(t.Context(), prompts[i], Sampling{MaxTokens: 40})))
	}
	usedAfter := func(rounds int) (onDevice, onHeap int64) {
		for range rounds {
			generateTogether(t, model, prompts, alone)
		}
		// One more generation comes after the cancelled ones have left the engine.
		require.Must(whole(model.Generate(t.Context(), "a", Sampling{MaxTokens: 2})))
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return budget - require.Must(dev.FreeBytes()), int64(stats.HeapAlloc)
	}
	// A batch of a size not met before may still add its kernels and its logits.
	const slack = 1 << 20
	device, heap := usedAfter(2)
	if laterDevice, laterHeap := usedAfter(8); laterDevice > device+slack/8 || laterHeap > heap+slack {
		t.Errorf("the device's memory grew from %d to %d bytes, and the heap from %d to %d", device, laterDevice, heap, laterHeap)
	}
}

// generateTogether runs all the prompts at once, cancels a quarter, and compares the texts with those that they give alone.
func generateTogether(t *testing.T, model *Model, prompts, alone []string) {
	var callers sync.WaitGroup
	for i, prompt := range prompts {
		callers.Go(func() {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			got := ""
			for part, err := range model.Generate(ctx, prompt, Sampling{MaxTokens: 40}) {
				if got += part; i%4 == 0 && len(got) > i/4 {
					cancel()
				}
				if errors.Is(err, context.Canceled) && ctx.Err() != nil && strings.HasPrefix(alone[i], got) {
					return
				} else if err != nil {
					t.Error(err)
				}
			}
			if got != alone[i] {
				t.Errorf("after %q: got %q; alone it gives %q", prompt, got, alone[i])
			}
		})
	}
	callers.Wait()
}

func TestWhereAGenerationEnds(t *testing.T) {
	dev := wefttest.Open(t, "cpu")
	run := readCases[decoderCase](t, "testdata", "decoders.json")[0].Runs[0]
	model := open(t, dev, "testdata/llama")
	generate := func(prompt string, s Sampling) (string, error) { return whole(model.Generate(t.Context(), prompt, s)) }

	stop := run.Text[10:13]
	want, _, _ := strings.Cut(run.Text, stop)
	if got, err := generate(run.Prompt, Sampling{Stop: []string{run.Text[:2] + "!", stop}}); got != want || err != nil {
		t.Errorf("before %q: got %q and %v; want %q", stop, got, err, want)
	}
	if got, err := generate(run.Prompt, Sampling{MaxTokens: 50, Stop: []string{run.Text + "!"}}); got != run.Text || err != nil {
		t.Errorf("with a stop string that is begun: got %q and %v; want %q", got, err, run.Text)
	}
	for _, prompt := range []string{run.Prompt, strings.Repeat("a", 97)} {
		_, err := generate(prompt, Sampling{})
		if long, _ := errors.AsType[*TooLongError](err); long == nil || *long != (TooLongError{Tokens: 97, Limit: 96}) {
			t.Errorf("after %q: got %v", prompt, err)
		}
	}

	letter := run.Text[strings.IndexFunc(run.Text, func(r rune) bool { return r >= 'a' && r != 't' && r != 'h' && r != 'e' })]
	id, _ := model.tokenizer.ID(string(letter))
	stops := `"eos_token_id": [1, ` + strconv.Itoa(id) + `], "do_sample": true, "top_k": 1, "temperature": 0.6`
	model = open(t, dev, changedCopy(t, "llama", "generation_config.json", `"eos_token_id": 1`, stops))
	want, _, _ = strings.Cut(run.Text, string(letter))
	if got, err := generate(run.Prompt, model.Sampling()); got != want || err != nil || model.Sampling().Temperature != 0.6 {
		t.Errorf("with %+v, before the token %q: got %q and %v; want %q", model.Sampling(), letter, got, err, want)
	}
}

func TestGenerationConfigIsHonouredOrRefused(t *testing.T) {
	dev := wefttest.Open(t, "cpu")
	run := readCases[decoderCase](t, "testdata", "decoders.json")[0].Runs[0]
	with := func(settings string) *Model {
		return open(t, dev, changedCopy(t, "llama", "generation_config.json", "{", "{"+settings+","))
	}
	for settings, want := range map[string]string{
		`"max_new_tokens": 3, "num_beams": 1, "typical_p": 1.0, "bad_words_ids": null`: run.Text[:4], // "th" is one token.
		`"stop_strings": "` + run.Text[4:8] + `"`:                                      run.Text[:4],
	} {
		model := with(settings)
		if got, err := whole(model.Generate(t.Context(), run.Prompt, model.Sampling())); got != want || err != nil {
			t.Errorf("%s: got %q and %v; want %q", settings, got, err, want)
		}
	}
	model := with(`"no_repeat_ngram_size": 3`)
	_, err := whole(model.Generate(t.Context(), run.Prompt, model.Sampling()))
	if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "no_repeat_ngram_size") {
		t.Errorf("got %v", err)
	}
	require.Must(whole(model.Generate(t.Context(), run.Prompt, Sampling{MaxTokens: 1})))
}

func TestOtherTokenizersOfTheSameModel(t *testing.T) {
	dev := wefttest.Open(t, "cpu")
	run := readCases[decoderCase](t, "testdata", "decoders.json")[0].Runs[0]
	with := func(key, value string) *Model {
		folder := changedCopy(t, "llama", "generation_config.json", "", "")
		path := filepath.Join(folder, "tokenizer.json")
		var file map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(require.Must(os.ReadFile(path)), &file))
		file[key] = json.RawMessage(value)
		require.NoError(t, os.WriteFile(path, require.Must(json.Marshal(file)), 0o666))
		return open(t, dev, folder)
	}
	// This decoder holds back its last token.
	model := with("decoder", `{"type": "BPEDecoder", "suffix": "</w>"}`)
	want := run.Text[:6] // "th" is one token.
	if got, err := whole(model.Generate(t.Context(), run.Prompt, Sampling{MaxTokens: 5})); got != want || err != nil {
		t.Errorf("got %q and %v; want %q", got, err, want)
	}
	special := run.Text[4:5]
	model = with("added_tokens", `[{"content": "`+special+`", "special": true}]`)
	got, err := whole(model.Generate(t.Context(), run.Prompt, Sampling{MaxTokens: 9, Stop: []string{special}}))
	if got != run.Text[:4] || err != nil {
		t.Errorf("before the special token %q: got %q and %v; want %q", special, got, err, run.Text[:4])
	}
}

// In transformers, Llama ignores sliding_window, and Mistral has it only in the layers that layer_types names.
func TestWhichLayersHaveAWindow(t *testing.T) {
	dev := wefttest.Open(t, "cpu")
	cases := readCases[decoderCase](t, "testdata", "decoders.json")
	cases[0].checkLogits(t, open(t, dev, changedCopy(t, "llama", "config.json", "{", `{"sliding_window": 2,`)), tolerance)
	generate := func(old, text string) string {
		model := open(t, dev, changedCopy(t, "mistral", "config.json", old, text))
		return require.Must(whole(model.Generate(t.Context(), "the cat sat", Sampling{MaxTokens: 20})))
	}
	got := generate("{", `{"layer_types": ["full_attention", "full_attention"],`)
	if want := generate(`"sliding_window": 5`, `"sliding_window": null`); got != want {
		t.Errorf("got %q; want %q", got, want)
	}
}

func TestFilesMayBeOverwrittenOnceOpen(t *testing.T) {
	dev := wefttest.Open(t, "cpu")
	cases := readCases[decoderCase](t, "testdata", "decoders.json")
	for _, name := range []string{"llama", "llama.gguf"} {
		folder := changedCopy(t, "llama", "config.json", "{", "{")
		model := folder
		weights := filepath.Join(folder, "model.safetensors")
		if name == "llama.gguf" {
			model = weights
			require.NoError(t, os.WriteFile(weights, require.Must(os.ReadFile("testdata/"+name)), 0o666))
		}
		opened := open(t, dev, model, WithFloatActivations())
		require.NoError(t, os.WriteFile(weights, nil, 0o666))
		found := slices.IndexFunc(cases, func(c decoderCase) bool { return c.Model == "testdata/"+name })
		cases[found].checkLogits(t, opened, tolerance)
	}
}

func TestASeedRepeatsAGeneration(t *testing.T) {
	model := open(t, wefttest.Open(t, "cpu"), "testdata/llama")
	generate := func(seed uint64) string {
		return require.Must(whole(model.Generate(t.Context(), "a", Sampling{MaxTokens: 30, Temperature: 2, Seed: &seed})))
	}
	if first := generate(1); first != generate(1) || first == generate(2) {
		t.Errorf("the seeds 1, 1 and 2 gave %q, %q and %q", first, generate(1), generate(2))
	}
}

func TestLogitsThatAreNotNumbersAreAnError(t *testing.T) {
	folder := changedCopy(t, "llama", "config.json", `"rms_norm_eps": `, `"rms_norm_eps": -1e9, "unread": `)
	model := open(t, wefttest.Open(t, "cpu"), folder)
	for _, s := range []Sampling{{}, {Temperature: 1, TopK: 2}} {
		if got, err := whole(model.Generate(t.Context(), "a", s)); got != "" || err == nil || !strings.Contains(err.Error(), "NaN") {
			t.Errorf("with %+v: got %q and %v", s, got, err)
		}
	}
}

func TestBadGenerationsAreExplained(t *testing.T) {
	dev := wefttest.Open(t, "cpu")
	attempt := func(name, prompt string, s Sampling, options ...Option) error {
		model, err := Open(t.Context(), dev, name, options...)
		if err != nil {
			return err
		}
		_, err = whole(model.Generate(t.Context(), prompt, s))
		return errors.Join(err, model.Close())
	}
	changed := func(old, text string) error {
		return attempt(changedCopy(t, "llama", "config.json", old, text), "a", Sampling{})
	}
	for want, err := range map[string]error{
		"gemma3_text, gpt2, llama, mistral, phi3, qwen2, qwen3": changed(`"llama"`, `"novel"`),

		`rope_type "yarn"`: changed(`"llama3"`, `"yarn"`),
		"0 positions":      changed(`"max_position_embeddings": 96`, `"max_position_embeddings": 0`),
		"layers.2.":        changed(`"num_hidden_layers": 2`, `"num_hidden_layers": 3`),
		"factors of":       changed(`"original_max_position_embeddings"`, `"unread"`),
		"by itself":        attempt("testdata/llama", "a", Sampling{Stop: []string{"<|im_start|>user"}}),
		"too small":        attempt("testdata/llama", "a", Sampling{}, WithCacheBytes(100)),
		"no tokens":        attempt("testdata/llama", "", Sampling{}),
		"TopP is 90":       attempt("testdata/llama", "a", Sampling{TopP: 90}),
		"cannot generate":  attempt("testdata/bert", "a", Sampling{}),
		"not a GGUF file":  attempt("testdata/llama/config.json", "a", Sampling{}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q in it", err, want)
		}
	}
}
