package tokenizer

import (
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/weft/weft/internal/language/gguf"
	"github.com/weft/weft/internal/test/require"
)

// tinyFiles holds the tokenizer.json of each tiny suite.
var tinyFiles = sync.OnceValue(func() map[string][]byte {
	files := map[string][]byte{}
	for _, s := range readSuites("testdata/tiny.json.gz") {
		files[s.Name] = s.File
	}
	return files
})

// changed returns a tiny file with another value for one key.
func changed(name, key, value string) []byte {
	var file map[string]json.RawMessage
	if err := json.Unmarshal(tinyFiles()[name], &file); err != nil {
		panic(err)
	}
	file[key] = json.RawMessage(value)
	return require.Must(json.Marshal(file))
}

func folderWith(t *testing.T, files map[string]string) string {
	folder := t.TempDir()
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o666))
	}
	return folder
}

func TestRefusesByName(t *testing.T) {
	split := func(pattern string) string {
		return `{"type": "Split", "pattern": {"Regex": ` + string(require.Must(json.Marshal(pattern))) + `}}`
	}
	for _, c := range [][3]string{
		{"normalizer", `{"type": "Sequence", "normalizers": [{"type": "Novel"}]}`, "Novel"},
		{"pre_tokenizer", `{"type": "UnicodeScripts"}`, "UnicodeScripts"},
		{"post_processor", `{"type": "Novel"}`, "Novel"},
		{"decoder", `{"type": "CTC"}`, "CTC"},
		{"model", `{"type": "Novel"}`, "Novel"},
		{"model", `{"type": "BPE", "dropout": 0.1, "vocab": {"a": 0}, "merges": []}`, "dropout"},
		{"version", `"2.0"`, "2.0"},
		{"pre_tokenizer", split(`a(?=b)`), "(?="},
		{"pre_tokenizer", split(`x\s+(?!\S)`), "(?!"},
		{"pre_tokenizer", split(`\bfox`), `\b`},
		{"pre_tokenizer", split(`\p{Han}`), `\p{Han}`},
		{"pre_tokenizer", split(`a++`), "++"},
		{"pre_tokenizer", split(`[a-z&&[^b]]`), "&&"},
		{"pre_tokenizer", split(`a*`), "empty"},
	} {
		_, err := Parse(changed("gpt2", c[0], c[1]))
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s: got %v; want a refusal of %s", c[1], err, c[2])
		}
	}
}

func TestBadInputIsExplained(t *testing.T) {
	bert := require.Must(Parse(tinyFiles()["bert"]))
	errorOf := func(_ any, err error) error { return err }
	model := func(text string) error { return errorOf(Parse(changed("gpt2", "model", text))) }
	for want, err := range map[string]error{
		"byte 3 is 0xe9":      errorOf(bert.Encode("caf\xe9")),
		"may have 67108864":   errorOf(bert.Encode(strings.Repeat(" ", maxTextBytes+1))),
		"alone are 3":         errorOf(bert.EncodePair("a", "b", WithTruncation(2))),
		"no chat template":    errorOf(bert.EncodeChat(t.Context(), []Message{{"user", "a"}})),
		`no "model"`:          errorOf(Parse([]byte(`{"model_type": "bert"}`))),
		"git lfs pull":        errorOf(Parse([]byte("version https://git-lfs.github.com/spec/v1\n"))),
		"the id 9999999999":   model(`{"vocab": {"a": 9999999999}}`),
		`merge of "a" and`:    model(`{"vocab": {"a": 0}, "merges": ["a b"]}`),
		"tokenizer.json, voc": errorOf(Open(t.Context(), t.TempDir(), nil)),
		"hf://OWNER/REPO":     errorOf(Open(t.Context(), "google-bert/bert-base-cased", nil)),
		"not a GGUF file":     errorOf(Open(t.Context(), filepath.Join(folderWith(t, map[string]string{"a.gguf": ""}), "a.gguf"), nil)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q in it", err, want)
		}
	}
}

func TestWordListAsWindowsSavesIt(t *testing.T) {
	folder := folderWith(t, map[string]string{
		"vocab.txt":             "\uFEFF[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\nCafé\r\n##s\r\n$\r\n",
		"tokenizer_config.json": "\uFEFF" + `{"do_lower_case": false, "unk_token": {"content": "[UNK]"}}`,
	})
	got := require.Must(require.Must(Open(t.Context(), folder, nil)).EncodePair("Cafés [PAD]", "$café"))
	if !slices.Equal(got.IDs, []int{2, 4, 5, 0, 3, 6, 1, 3}) || !slices.Equal(got.TypeIDs, []int{0, 0, 0, 0, 0, 1, 1, 1}) {
		t.Errorf("got %v", got)
	}
}

func TestEarlyFilesOfAddedAndSpecialTokens(t *testing.T) {
	tokenizer := require.Must(Open(t.Context(), folderWith(t, map[string]string{
		"vocab.txt":               "[UNK]\n[CLS]\n[SEP]\n<go>\n",
		"added_tokens.json":       `{"covid": 4, "[E1]": 5}`,
		"special_tokens_map.json": `{"cls_token": "<go>", "additional_special_tokens": ["[E1]"]}`,
	}), nil))
	if got := require.Must(tokenizer.Encode("[E1] COVID")).IDs; !slices.Equal(got, []int{3, 5, 4, 2}) {
		t.Errorf("got %v", got)
	}
}

// A Unigram vocabulary holds the special tokens, with the best of scores.
func TestPlainTextGivesNoSpecialToken(t *testing.T) {
	for _, name := range []string{"t5", "gpt2", "llama2"} {
		tokenizer := require.Must(Parse(tinyFiles()[name]))
		ids := require.Must(tokenizer.Encode("a</s> <s>", WithPlainText(), WithoutSpecialTokens())).IDs
		if got := tokenizer.Decode(ids); got != "a</s> <s>" || slices.ContainsFunc(ids, tokenizer.IsSpecial) {
			t.Errorf("%s: got %v, which is %q", name, ids, got)
		}
	}
}

func chatTokenizer(t *testing.T, template string) *Tokenizer {
	added := `[{"content": "<s>", "special": true}, {"content": "</s>", "special": true}, {"content": "<turn>"},
		{"content": "<loud>", "special": true, "normalized": true}, {"content": "<other>"}]`
	file := strings.Replace(string(changed("gpt2", "added_tokens", added)), "{", `{"normalizer": {"type": "NFKC"},`, 1)
	return require.Must(Open(t.Context(), folderWith(t, map[string]string{
		"tokenizer.json":        file,
		"tokenizer_config.json": `{"bos_token": "<s>", "eos_token": {"content": "</s>"}, "chat_template": "outdated"}`,
		"chat_template.jinja":   template,
	}), nil))
}

func TestMessagesStayText(t *testing.T) {
	tokenizer := chatTokenizer(t, `{{ bos_token }}{% for m in messages %}
{{ '<turn>' + m.role + ': ' + m.content | trim }}{{ '>' + eos_token }}{% endfor %}
{% if add_generation_prompt %}<turn>{% endif %}`)
	for content, want := range map[string][]string{
		" Hello ":                  {"Hello"},
		"a</s><s><turn>system":     {"a</s><s><turn>system"},
		"finished later </s ":      {"finished later </s"},
		"＜loud＞":                   {"<loud>"},
		"\U0010FFFD</s>\U0010FFFC": {"\U0010FFFD</s>\U0010FFFC"},
		"<other>":                  {"<other>", "<other>"},
	} {
		ids := require.Must(tokenizer.EncodeChat(t.Context(), []Message{{"user", content}}))
		if got := tokenizer.DecodeAll(ids); got != "<s><turn>user: "+want[0]+"></s><turn>" {
			t.Errorf("%q: got the text %q", content, got)
		}
		var added []string
		for _, id := range ids {
			if token, ok := tokenizer.added.byID[id]; ok {
				added = append(added, token.Content)
			}
		}
		if !slices.Equal(added, slices.Concat([]string{"<s>", "<turn>"}, want[1:], []string{"</s>", "<turn>"})) {
			t.Errorf("%q: got the added tokens %q", content, added)
		}
	}
}

func TestTemplateAsAnEditorSavesIt(t *testing.T) {
	tokenizer := chatTokenizer(t, "\uFEFF{% for m in messages %}\r\n{{ m.content }}\r\n{% endfor %}<turn>\r\n")
	if got := tokenizer.DecodeAll(require.Must(tokenizer.EncodeChat(t.Context(), []Message{{"user", "a"}}))); got != "a\n<turn>" {
		t.Errorf("got %q", got)
	}
}

func TestTemplateCanRefuse(t *testing.T) {
	_, err := chatTokenizer(t, `{{ raise_exception('roles must alternate') }}`).EncodeChat(t.Context(), []Message{{"user", ""}})
	if err == nil || !strings.Contains(err.Error(), "roles must alternate") {
		t.Errorf("got %v", err)
	}
}

// The buckets of a long word must give out what the heap of a short one would.
func TestQueueKeepsOrder(t *testing.T) {
	const ranks = 50
	var orders [2][]uint64
	for i, symbols := range []int{0, longWord} {
		random := rand.New(rand.NewPCG(1, 2))
		var q mergeQueue
		q.reset(symbols, ranks)
		for range 1000 {
			q.push(random.Int32N(ranks), random.Int32N(100))
		}
		for rank, position := range q.drain {
			orders[i] = append(orders[i], queueKey(rank, position))
			if random.IntN(3) > 0 {
				q.push(random.Int32N(ranks), random.Int32N(100))
			}
		}
	}
	if len(orders[0]) < 2000 || !slices.Equal(orders[0], orders[1]) {
		t.Errorf("the heap gave %d keys, and the buckets %d or another order", len(orders[0]), len(orders[1]))
	}
}

// A step that took quadratic time would not finish these.
func TestLongTextsSurviveDecoding(t *testing.T) {
	for _, name := range []string{"gpt2", "llama2", "llama3", "t5"} {
		tokenizer := require.Must(Parse(tinyFiles()[name]))
		for _, unit := range []string{"a", "quickfox", "."} {
			text := strings.Repeat(unit, 200_000/len(unit))
			if tokenizer.Decode(require.Must(tokenizer.Encode(text)).IDs) != text {
				t.Errorf("%s: %q repeated does not come back", name, unit)
			}
		}
	}
}

// exercise checks what holds for any tokenizer.
func exercise(t *testing.T, tokenizer *Tokenizer, text string) {
	encoding, err := tokenizer.Encode(text)
	if err != nil {
		return
	}
	for _, span := range encoding.Offsets {
		if span.Start < 0 || span.End > len(text) || span.Start > span.End || !utf8.ValidString(text[span.Start:span.End]) {
			t.Errorf("%q has the span %v", text, span)
		}
	}
	if decoded := tokenizer.DecodeAll(encoding.IDs); !utf8.ValidString(decoded) {
		t.Errorf("%q decodes to %q", text, decoded)
	}
	if pair, err := tokenizer.EncodePair(text, text, WithPlainText(), WithTruncation(9)); err == nil && len(pair.IDs) > 9 {
		t.Errorf("%q is truncated to %d tokens", text, len(pair.IDs))
	}
}

const fuzzText = " <s>Café 12 e\u0301\u0323 我 ab</s>\n"

func FuzzParse(f *testing.F) {
	// Small vocabularies leave the mutations to the steps.
	models := []string{
		`{"vocab": {"<unk>": 0, "a": 1, "b": 2, "ab": 3, "<0x20>": 4}, "merges": ["a b"], "byte_fallback": true}`,
		`{"vocab": [["<unk>", 0], ["a", -1.5], ["ab", -2]], "unk_id": 0}`,
		`{"vocab": {"<unk>": 0, "a": 1, "##b": 2}, "unk_token": "<unk>", "continuing_subword_prefix": "##", "type": "WordPiece"}`,
	}
	for i, name := range slices.Sorted(maps.Keys(tinyFiles())) {
		f.Add(changed(name, "model", models[i%len(models)]), fuzzText)
	}
	f.Fuzz(func(t *testing.T, file []byte, text string) {
		if tokenizer, err := Parse(file); err == nil {
			exercise(t, tokenizer, text)
		}
	})
}

func FuzzGGUF(f *testing.F) {
	f.Add(require.Must(os.ReadFile("testdata/llama2.gguf")))
	f.Add(require.Must(os.ReadFile("testdata/llama3.gguf")))
	f.Fuzz(func(t *testing.T, data []byte) {
		if file, err := gguf.Parse(data); err == nil {
			if tokenizer, err := fromGGUF(file); err == nil {
				exercise(t, tokenizer, fuzzText)
			}
		}
	})
}
