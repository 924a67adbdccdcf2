package tokenizer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weft/weft/internal/language/gguf"
)

// The types of token in a GGUF file.
const (
	ggufNormal      = 1
	ggufUnknown     = 2
	ggufControl     = 3
	ggufUserDefined = 4
)

// ggufVocabulary is the keys of a GGUF file under tokenizer.ggml.
type ggufVocabulary struct {
	source *gguf.File
	words  *vocabulary
	types  []int32
}

func ggufValue[T any](v ggufVocabulary, key string, usual T) T {
	if value, ok := v.source.Metadata["tokenizer.ggml."+key].(T); ok {
		return value
	}
	return usual
}

// special returns the id of a token such as "bos", or none.
func (v ggufVocabulary) special(name string) int {
	id, ok := v.source.Int("tokenizer.ggml." + name + "_token_id")
	if !ok || v.words.token(id) == "" {
		return none
	}
	return id
}

func fromGGUF(source *gguf.File) (*Tokenizer, error) {
	v := ggufVocabulary{source: source}
	tokens := ggufValue[[]string](v, "tokens", nil)
	v.words = newVocabulary(tokens)
	v.types = ggufValue(v, "token_type", slices.Repeat([]int32{ggufNormal}, len(tokens)))
	if len(tokens) == 0 {
		return nil, errors.New("it holds no vocabulary")
	} else if len(v.types) != len(tokens) {
		return nil, fmt.Errorf("it has %d tokens, but %d token types", len(tokens), len(v.types))
	}
	var f file
	for id, token := range tokens {
		if !utf8.ValidString(token) {
			return nil, fmt.Errorf("token %d is not UTF-8", id)
		}
		if kind := v.types[id]; kind == ggufUnknown || kind == ggufControl || kind == ggufUserDefined {
			f.AddedTokens = append(f.AddedTokens, addedToken{Content: token, Special: kind != ggufUserDefined})
		}
	}
	var m *bpe
	var err error
	kind := ggufValue(v, "model", "")
	switch kind {
	case "gpt2":
		m, err = v.byteLevel(&f)
	case "llama":
		m, err = v.sentencePiece(&f)
	default:
		err = unsupported("the GGUF vocabulary %q, which is neither gpt2 nor llama,", kind)
	}
	if err != nil {
		return nil, err
	}
	t, err := f.assemble(m, v.words)
	if err != nil {
		return nil, err
	}
	v.surround(&t.processor, kind == "llama" || m.prefersWords)
	t.chat.source, _ = source.Metadata["tokenizer.chat_template"].(string)
	t.chat.tokens = map[string]string{
		"bos_token": v.words.token(v.special("bos")), "eos_token": v.words.token(v.special("eos")),
		"unk_token": v.words.token(v.special("unknown")), "pad_token": v.words.token(v.special("padding")),
	}
	return t, nil
}

// surround puts the tokens for the beginning and the end around each text, if the file asks for them.
// Early files of Llama's do not ask for the first, and need it.
func (v ggufVocabulary) surround(p *processor, isLlama bool) {
	around := func(text int) []slot {
		slots := []slot{{none, nil, text}, {text, nil, text}, {none, nil, text}}
		if ggufValue(v, "add_bos_token", isLlama) && v.special("bos") != none {
			slots[0].ids = []int{v.special("bos")}
		}
		if ggufValue(v, "add_eos_token", false) && v.special("eos") != none {
			slots[2].ids = []int{v.special("eos")}
		}
		return slots
	}
	p.single = around(0)
	p.pair = append(around(0), around(1)...)
}

// wordRules is how a family of byte-level models finds words. A GGUF file has only the family's name.
type wordRules struct {
	pattern      string // "" for GPT-2's
	splitsDigits bool
	composes     bool // to NFC
	prefersWords bool
}

const (
	beforeDigits = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|`
	afterDigits  = `| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

var ggufWordRules = map[string]wordRules{
	"gpt-2":     {},
	"smollm":    {splitsDigits: true},
	"llama-bpe": {pattern: beforeDigits + `\p{N}{1,3}` + afterDigits, prefersWords: true},
	"qwen2":     {pattern: beforeDigits + `\p{N}` + afterDigits, composes: true},
}

func (v ggufVocabulary) byteLevel(f *file) (*bpe, error) {
	name := ggufValue(v, "pre", "")
	rules, known := ggufWordRules[name]
	if !known {
		names := strings.Join(slices.Sorted(maps.Keys(ggufWordRules)), ", ")
		return nil, unsupported("the GGUF pre-tokenizer %q, which is none of %s,", name, names)
	}
	var steps []*step
	if rules.splitsDigits {
		steps = append(steps, &step{Type: "Digits", IndividualDigits: true})
	}
	if rules.pattern != "" {
		steps = append(steps, &step{Type: "Split", Pattern: patternFile{Regex: rules.pattern}})
	}
	if rules.composes {
		f.Normalizer = &step{Type: "NFC"}
	}
	f.Decoder = &step{Type: "ByteLevel", AddPrefixSpace: new(false), UseRegex: new(rules.pattern == "")}
	f.PreTokenizer = &step{Type: "Sequence", PreTokenizers: append(steps, f.Decoder)}
	m := newBPE(&modelFile{IgnoreMerges: rules.prefersWords}, v.words)
	return m, m.addLines(ggufValue[[]string](v, "merges", nil))
}

// longestMerged bounds the work on one token, which is quadratic. SentencePiece makes none of more than 512 characters.
const longestMerged = 512 * utf8.UTFMax

// sentencePiece is that library's BPE, which has no list of merges: it joins the two that make the token of highest score.
func (v ggufVocabulary) sentencePiece(f *file) (*bpe, error) {
	scores := ggufValue[[]float32](v, "scores", nil)
	if len(scores) != len(v.types) {
		return nil, fmt.Errorf("it has %d tokens, but %d scores", len(v.types), len(scores))
	} else if ggufValue(v, "remove_extra_whitespaces", false) {
		return nil, unsupported("remove_extra_whitespaces")
	}
	normalizers := []*step{{Type: "Replace", Pattern: patternFile{String: " "}, Content: "▁"}}
	decoders := []*step{{Type: "Replace", Pattern: patternFile{String: "▁"}, Content: " "}, {Type: "ByteFallback"}}
	if ggufValue(v, "add_space_prefix", true) {
		normalizers = append(normalizers, &step{Type: "Prepend", Prepend: "▁"})
		decoders = append(decoders, &step{Type: "Fuse"}, &step{Type: "Strip", Content: " ", Start: 1})
	}
	f.Normalizer = &step{Type: "Sequence", Normalizers: normalizers}
	f.Decoder = &step{Type: "Sequence", Decoders: decoders}

	unknown := v.words.token(slices.Index(v.types, ggufUnknown))
	m := newBPE(&modelFile{Unknown: &unknown, FuseUnknown: true, ByteFallback: true}, v.words)
	ascending := slices.Compact(slices.Sorted(slices.Values(scores)))
	for id, token := range v.words.tokens {
		if v.types[id] != ggufNormal || len(token) > longestMerged {
			continue
		}
		lower, _ := slices.BinarySearch(ascending, scores[id])
		for cut := range token {
			if cut > 0 && v.words.id(token[:cut]) != none && v.words.id(token[cut:]) != none {
				if err := m.add(token[:cut], token[cut:], len(ascending)-lower); err != nil {
					return nil, err
				}
			}
		}
	}
	return m, nil
}
