package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weft/weft/internal/fault"
)

// file is the contents of a tokenizer.json. The other formats are translated to it.
type file struct {
	Version       string       `json:"version"`
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    *step        `json:"normalizer"`
	PreTokenizer  *step        `json:"pre_tokenizer"`
	Model         *modelFile   `json:"model"`
	PostProcessor *step        `json:"post_processor"`
	Decoder       *step        `json:"decoder"`
}

// step is a normaliser, pre-tokenizer, post-processor or decoder. Its type says which fields count.
type step struct {
	Type string `json:"type"`

	// Sequence
	Normalizers   []*step `json:"normalizers"`
	PreTokenizers []*step `json:"pretokenizers"`
	Processors    []*step `json:"processors"`
	Decoders      []*step `json:"decoders"`

	// BertNormalizer
	CleanText          bool  `json:"clean_text"`
	HandleChineseChars bool  `json:"handle_chinese_chars"`
	StripAccents       *bool `json:"strip_accents"`
	Lowercase          bool  `json:"lowercase"`

	// Precompiled, Prepend and Strip
	Charsmap   []byte `json:"precompiled_charsmap"`
	Prepend    string `json:"prepend"`
	StripLeft  bool   `json:"strip_left"`
	StripRight bool   `json:"strip_right"`
	Start      int    `json:"start"`
	Stop       int    `json:"stop"`

	// Replace, and the pre-tokenizers that only split
	Pattern          patternFile `json:"pattern"`
	Content          string      `json:"content"`
	Behavior         string      `json:"behavior"`
	Invert           bool        `json:"invert"`
	Delimiter        string      `json:"delimiter"`
	IndividualDigits bool        `json:"individual_digits"`

	// ByteLevel and Metaspace
	AddPrefixSpace *bool  `json:"add_prefix_space"`
	TrimOffsets    *bool  `json:"trim_offsets"`
	UseRegex       *bool  `json:"use_regex"`
	Replacement    string `json:"replacement"`
	PrependScheme  string `json:"prepend_scheme"`
	Split          *bool  `json:"split"`

	// BertProcessing, RobertaProcessing and TemplateProcessing
	CLS           []any                          `json:"cls"`
	SEP           []any                          `json:"sep"`
	Single        []templateItem                 `json:"single"`
	Pair          []templateItem                 `json:"pair"`
	SpecialTokens map[string]struct{ IDs []int } `json:"special_tokens"`

	// The decoders WordPiece and BPEDecoder
	Prefix  string `json:"prefix"`
	Cleanup bool   `json:"cleanup"`
	Suffix  string `json:"suffix"`
}

// flattened returns the steps of s in order, with those of each Sequence in its place.
func (s *step) flattened() (steps []*step) {
	if s == nil {
		return nil
	} else if s.Type != "Sequence" {
		return []*step{s}
	}
	for _, list := range [][]*step{s.Normalizers, s.PreTokenizers, s.Processors, s.Decoders} {
		for _, inner := range list {
			steps = append(steps, inner.flattened()...)
		}
	}
	return steps
}

// isOn reads a switch that is on unless the file says otherwise.
func isOn(setting *bool) bool { return setting == nil || *setting }

type modelFile struct {
	Type          string          `json:"type"`
	Vocab         json.RawMessage `json:"vocab"`
	Merges        json.RawMessage `json:"merges"`
	Unknown       *string         `json:"unk_token"`
	UnknownID     *int            `json:"unk_id"`
	Prefix        string          `json:"continuing_subword_prefix"`
	Suffix        string          `json:"end_of_word_suffix"`
	MaxWordLength *int            `json:"max_input_chars_per_word"`
	Dropout       float64         `json:"dropout"`
	FuseUnknown   bool            `json:"fuse_unk"`
	ByteFallback  bool            `json:"byte_fallback"`
	IgnoreMerges  bool            `json:"ignore_merges"`
}

// kind returns the model's type, which early files leave to be told from its fields.
func (m *modelFile) kind() string {
	switch {
	case m.Type != "":
		return m.Type
	case m.Merges != nil:
		return "BPE"
	case m.MaxWordLength != nil:
		return "WordPiece"
	case len(m.Vocab) > 0 && m.Vocab[0] == '[':
		return "Unigram"
	}
	return "WordLevel"
}

func (m *modelFile) build() (model, *vocabulary, error) {
	if m.kind() == "Unigram" {
		return readUnigram(m)
	}
	read, known := map[string]func(*modelFile, *vocabulary) (model, error){
		"BPE": readBPE, "WordPiece": newWordPiece, "WordLevel": newWordLevel,
	}[m.kind()]
	if !known {
		return nil, nil, unsupported("the model %q", m.Type)
	}
	words, err := readVocabulary(m.Vocab)
	if err != nil {
		return nil, nil, err
	}
	built, err := read(m, words)
	return built, words, err
}

// unsupported refuses what a valid file asks for, and this package cannot do exactly.
func unsupported(format string, args ...any) error {
	return fault.Errorf(errors.ErrUnsupported, "%s is not supported", fmt.Sprintf(format, args...))
}

// assemble puts the steps of f around a model.
func (f *file) assemble(m model, words *vocabulary) (*Tokenizer, error) {
	t := &Tokenizer{model: m, words: words}
	var err error
	if t.normalizers, err = buildEach(f.Normalizer, newNormalizer); err != nil {
		return nil, err
	}
	if t.preTokenizers, err = buildEach(f.PreTokenizer, newPreTokenizer); err != nil {
		return nil, err
	}
	if t.processor, err = newProcessor(f.PostProcessor); err != nil {
		return nil, err
	}
	if t.decoders, err = newDecoders(f.Decoder); err != nil {
		return nil, err
	}
	t.addTokens(f.AddedTokens)
	return t, nil
}

func buildEach[T any](sequence *step, build func(*step) (T, error)) (all []T, err error) {
	for _, s := range sequence.flattened() {
		built, err := build(s)
		if err != nil {
			return nil, err
		}
		all = append(all, built)
	}
	return all, nil
}
