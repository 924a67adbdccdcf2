// Generate continues a text with a small pretrained language model, and prints each token as it comes.
//
//	python examples/pretrained/export.py smollm2 models/smollm2
//	go run ./examples/generate models/smollm2 "The three primary colours are"
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/weft/weft"
	"github.com/weft/weft/examples/internal/language"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tokenizer"
)

func main() {
	log.SetFlags(0)
	count := flag.Int("tokens", 100, "the most tokens to add")
	if flag.Parse(); flag.NArg() != 2 || *count < 1 {
		log.Print("usage: generate [-tokens N] FOLDER TEXT\nFOLDER holds model.onnx and tokenizer.json, as examples/pretrained/export.py writes them")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, flag.Arg(0), flag.Arg(1), *count)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, folder, text string, count int) (err error) {
	words, err := tokenizer.Open(ctx, folder, nil)
	if err != nil {
		return err
	}
	encoding, err := words.Encode(text)
	if err != nil {
		return err
	}
	var prompt []int64
	for _, id := range encoding.IDs {
		prompt = append(prompt, int64(id))
	}
	dev, err := weft.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()
	model, err := onnx.Load(dev, filepath.Join(folder, "model.onnx"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, model.Close()) }()

	// The stream sees the prompt too, since a token's text may depend on what came before.
	stream := words.NewStream()
	for _, id := range encoding.IDs {
		fmt.Print(stream.Add(id))
	}
	defer func() { fmt.Println(stream.Flush()) }()
	for token, err := range language.Generate(ctx, dev, model, prompt, count) {
		if err != nil || words.IsSpecial(int(token)) {
			return err
		}
		fmt.Print(stream.Add(int(token)))
	}
	return nil
}
