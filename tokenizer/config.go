package tokenizer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/language/repository"
)

// configFile is the contents of a tokenizer_config.json.
type configFile struct {
	Class          string             `json:"tokenizer_class"`
	Lowercase      *bool              `json:"do_lower_case"`
	StripAccents   *bool              `json:"strip_accents"`
	SplitsChinese  *bool              `json:"tokenize_chinese_chars"`
	AddedTokens    map[int]addedToken `json:"added_tokens_decoder"`
	ChatTemplate   json.RawMessage    `json:"chat_template"`
	Begin          tokenName          `json:"bos_token"`
	End            tokenName          `json:"eos_token"`
	Unknown        tokenName          `json:"unk_token"`
	Padding        tokenName          `json:"pad_token"`
	Classification tokenName          `json:"cls_token"`
	Separator      tokenName          `json:"sep_token"`
	Mask           tokenName          `json:"mask_token"`
	MoreSpecial    []tokenName        `json:"additional_special_tokens"`
}

// readConfig reads tokenizer_config.json. Where that lists no added tokens, transformers keeps the names of the special
// ones in a file of their own, and for a vocab.txt the added ones in another.
func readConfig(ctx context.Context, files *repository.Repository, isWordList bool) (*configFile, error) {
	read := func(file string, target any) error {
		if err := files.ReadJSON(ctx, file, target); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	c := &configFile{}
	if err := read("tokenizer_config.json", c); err != nil || c.AddedTokens != nil {
		return c, err
	}
	if err := read("special_tokens_map.json", c); err != nil || !isWordList {
		return c, err
	}
	var ids map[string]int
	if err := read("added_tokens.json", &ids); err != nil {
		return nil, err
	}
	c.AddedTokens = map[int]addedToken{}
	for token, id := range ids {
		isSpecial := slices.Contains(c.MoreSpecial, tokenName(token))
		c.AddedTokens[id] = addedToken{Content: token, Special: isSpecial, Normalized: !isSpecial}
	}
	return c, nil
}

// tokenName is written as a string, or as an added token.
type tokenName string

func (n *tokenName) UnmarshalJSON(data []byte) error {
	var token addedToken
	if json.Unmarshal(data, &token) == nil {
		*n = tokenName(token.Content)
		return nil
	}
	return json.Unmarshal(data, (*string)(n))
}

func (n tokenName) or(usual string) string { return cmp.Or(string(n), usual) }

func (c *configFile) chatTemplate() chatTemplate {
	chat := chatTemplate{tokens: map[string]string{
		"bos_token": string(c.Begin), "eos_token": string(c.End),
		"unk_token": string(c.Unknown), "pad_token": string(c.Padding),
		"cls_token": string(c.Classification), "sep_token": string(c.Separator), "mask_token": string(c.Mask),
	}}
	var named []struct{ Name, Template string }
	if json.Unmarshal(c.ChatTemplate, &chat.source) != nil && json.Unmarshal(c.ChatTemplate, &named) == nil {
		for _, one := range named {
			if one.Name == "default" {
				chat.source = one.Template
			}
		}
	}
	return chat
}

// bertClasses are those of transformers that read a vocab.txt as BERT does.
var bertClasses = []string{"", "BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer"}

// fromWordList reads BERT's vocab.txt, which has a token on each line.
func fromWordList(text string, c *configFile) (*Tokenizer, error) {
	if !slices.Contains(bertClasses, strings.TrimSuffix(c.Class, "Fast")) {
		return nil, unsupported("%s without a tokenizer.json", c.Class)
	}
	text = strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\r\n", "\n")
	words := newVocabulary(strings.Split(strings.TrimSuffix(text, "\n"), "\n"))
	unknown := c.Unknown.or("[UNK]")
	first := c.Classification.or("[CLS]")
	separator := c.Separator.or("[SEP]")
	f := file{
		Normalizer: &step{
			Type: "BertNormalizer", CleanText: true, HandleChineseChars: isOn(c.SplitsChinese),
			StripAccents: c.StripAccents, Lowercase: isOn(c.Lowercase),
		},
		PreTokenizer: &step{Type: "BertPreTokenizer"},
		Decoder:      &step{Type: "WordPiece", Prefix: "##", Cleanup: true},
	}
	for _, id := range slices.Sorted(maps.Keys(c.AddedTokens)) {
		f.AddedTokens = append(f.AddedTokens, c.AddedTokens[id])
	}
	for _, token := range []string{unknown, first, separator} {
		if words.id(token) == none {
			return nil, fmt.Errorf("it lacks the token %q", token)
		}
	}
	for _, token := range []string{unknown, first, separator, c.Padding.or("[PAD]"), c.Mask.or("[MASK]")} {
		if words.id(token) != none {
			f.AddedTokens = append(f.AddedTokens, addedToken{Content: token, Special: true})
		}
	}
	m, err := newWordPiece(&modelFile{Unknown: &unknown, Prefix: "##"}, words)
	if err != nil {
		return nil, err
	}
	t, err := f.assemble(m, words)
	if err == nil {
		t.processor.surround(words.id(first), words.id(separator), false)
	}
	return t, err
}
