// Embed ranks sentences by how close their meaning is to a query's, with the
// pretrained all-MiniLM-L6-v2. The first run downloads the model, about 90 MB.
//
//	go run ./examples/embed "QUERY" "SENTENCE"...
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/hub"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
	"github.com/weft/weft/tokenizer"
)

var sample = []string{
	"How do I make my program faster?",
	"The recipe needs two eggs and a cup of flour.",
	"Profile the code, then optimise the slowest loop.",
	"She ran the marathon in under three hours.",
	"A graphics card speeds up large matrix products.",
}

func main() {
	log.SetFlags(0)
	repo := flag.String("model", "hf://Xenova/all-MiniLM-L6-v2", "a repository or a folder with onnx/model.onnx and tokenizer.json")
	flag.Parse()
	texts := flag.Args()
	if len(texts) == 0 {
		texts = sample
	} else if len(texts) == 1 {
		log.Print("usage: embed [-model REPOSITORY] [QUERY SENTENCE...]")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *repo, texts)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, repo string, texts []string) (err error) {
	words, err := tokenizer.Open(ctx, repo, os.Stderr)
	if err != nil {
		return err
	}
	modelPath, err := hub.Fetch(ctx, repo+"/onnx/model.onnx", os.Stderr)
	if err != nil {
		return err
	}
	dev, err := weft.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()
	model, err := onnx.Load(dev, modelPath)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, model.Close()) }()

	type match struct {
		text       string
		similarity float64
	}
	var query []float64
	var matches []match
	for _, text := range texts {
		vector, err := embed(ctx, model, words, text)
		if err != nil {
			return err
		} else if query == nil {
			query = vector
		} else {
			matches = append(matches, match{text, dot(query, vector) / math.Sqrt(dot(query, query)*dot(vector, vector))})
		}
	}
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(b.similarity, a.similarity) })
	fmt.Println(texts[0])
	for _, m := range matches {
		fmt.Printf("%7.3f  %s\n", m.similarity, m.text)
	}
	return nil
}

// embed returns the mean of the vectors of a text's tokens. One loaded model serves every length.
func embed(ctx context.Context, model *onnx.Model, words *tokenizer.Tokenizer, text string) ([]float64, error) {
	const maxTokens = 256 // as the model was trained
	encoding, err := words.Encode(text, tokenizer.WithTruncation(maxTokens))
	if err != nil {
		return nil, err
	}
	var ids []int64
	for _, id := range encoding.IDs {
		ids = append(ids, int64(id))
	}
	inputs := map[string]*tensor.Tensor{}
	for name, values := range map[string][]int64{
		"input_ids": ids, "attention_mask": slices.Repeat([]int64{1}, len(ids)), "token_type_ids": make([]int64, len(ids)),
	} {
		if inputs[name], err = tensor.FromSlice(values, 1, len(ids)); err != nil {
			return nil, err
		}
	}
	outputs, err := model.Run(ctx, inputs)
	if err != nil {
		return nil, err
	}
	states, err := outputs["last_hidden_state"].Float64s()
	if err != nil {
		return nil, err
	}
	mean := make([]float64, len(states)/len(ids))
	for i, v := range states {
		mean[i%len(mean)] += v / float64(len(ids))
	}
	return mean, nil
}

func dot(a, b []float64) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}
