// Package tokenizer turns text into a model's token ids and back, exactly as Hugging Face's tokenizers library does.
//
//	t, err := tokenizer.Open(ctx, "hf://google-bert/bert-base-uncased", os.Stderr)
//	encoding, err := t.Encode("Café déjà vu costs $5.")
//	text := t.Decode(encoding.IDs)
//
// It reads tokenizer.json, BERT's vocab.txt and the vocabulary of a GGUF file. A file that asks for something
// which it cannot do exactly is refused, with the name of that, and [errors.ErrUnsupported].
package tokenizer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/weft/weft/hub"
	"github.com/weft/weft/internal/language/gguf"
	"github.com/weft/weft/internal/language/repository"
)

// Tokenizer is safe for concurrent use. It needs no Close.
type Tokenizer struct {
	added         addedTokens
	normalizers   []normalizer
	preTokenizers []preTokenizer
	model         model
	words         *vocabulary
	processor     processor
	decoders      []decoder
	chat          chatTemplate
}

// Open reads the tokenizer of a model, with its chat template. The name is a repository of the hub, such as
// hf://OWNER/REPO, a folder, or a .gguf file in either. A .json file is read alone, as by [Parse].
// Downloads draw a bar on progress, which may be nil.
func Open(ctx context.Context, name string, progress io.Writer) (*Tokenizer, error) {
	if !repository.IsFile(name) {
		return openRepository(ctx, name, progress)
	}
	local, err := hub.Fetch(ctx, name, progress)
	if err != nil {
		return nil, err
	}
	t, err := openFile(local)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return t, nil
}

// openFile goes by a file's contents, since some programs keep GGUF files under bare hashes.
func openFile(local string) (*Tokenizer, error) {
	model, err := gguf.Open(local)
	if errors.Is(err, gguf.ErrNotGGUF) && !strings.EqualFold(path.Ext(local), ".gguf") {
		data, err := os.ReadFile(local)
		if err != nil {
			return nil, err
		}
		return Parse(data)
	} else if err != nil {
		return nil, err
	}
	t, err := fromGGUF(model)
	return t, errors.Join(err, model.Close())
}

func openRepository(ctx context.Context, name string, progress io.Writer) (*Tokenizer, error) {
	files, err := repository.Open(name, progress)
	if err != nil {
		return nil, err
	}
	main, data, err := files.ReadFirst(ctx, "tokenizer.json", "vocab.txt")
	if err != nil {
		return nil, err
	}
	config, err := readConfig(ctx, files, main == "vocab.txt")
	if err != nil {
		return nil, err
	}
	var t *Tokenizer
	if main == "vocab.txt" {
		t, err = fromWordList(string(data), config)
	} else {
		t, err = Parse(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", files.Name(main), err)
	}
	t.chat = config.chatTemplate()
	_, source, err := files.ReadFirst(ctx, "chat_template.jinja")
	if err == nil {
		t.chat.source = string(source)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return t, nil
}

// Parse reads the contents of a tokenizer.json. That has no chat template.
func Parse(data []byte) (*Tokenizer, error) {
	var f file
	if err := repository.ParseJSON(data, &f); err != nil {
		return nil, fmt.Errorf("not a tokenizer.json: %w", err)
	} else if f.Model == nil {
		return nil, errors.New(`not a tokenizer.json: it has no "model"`)
	} else if f.Version != "" && f.Version != "1.0" {
		return nil, unsupported("version %q of tokenizer.json", f.Version)
	}
	m, words, err := f.Model.build()
	if err != nil {
		return nil, err
	}
	return f.assemble(m, words)
}

// Size returns one more than the greatest id.
func (t *Tokenizer) Size() int { return len(t.words.tokens) }

// ID returns the id of a token as the vocabulary spells it, such as "##ing" or "<|im_end|>".
func (t *Tokenizer) ID(token string) (id int, ok bool) {
	if id, ok = t.added.ids[token]; !ok {
		id, ok = t.words.ids[token]
	}
	return id, ok
}

// Token returns how the vocabulary spells the token with an id.
func (t *Tokenizer) Token(id int) (token string, ok bool) {
	token = t.words.token(id)
	return token, token != ""
}

// IsSpecial reports whether an id is that of a special token, which marks structure and is no text.
func (t *Tokenizer) IsSpecial(id int) bool { return t.added.byID[id].Special }
