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
	"github.com/weft/weft/text"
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
	repo := flag.String("model", "hf://sentence-transformers/all-MiniLM-L6-v2", "a repository of the hub, or a folder")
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
	dev, err := weft.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()
	model, err := text.Open(ctx, dev, repo, text.WithProgress(os.Stderr))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, model.Close()) }()
	vectors, err := model.Embed(ctx, texts...)
	if err != nil {
		return err
	}

	type match struct {
		sentence   string
		similarity float64
	}
	var matches []match
	for i := 1; i < len(texts); i++ {
		matches = append(matches, match{texts[i], cosine(vectors[0], vectors[i])})
	}
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(b.similarity, a.similarity) })
	fmt.Println(texts[0])
	for _, m := range matches {
		fmt.Printf("%7.3f  %s\n", m.similarity, m.sentence)
	}
	return nil
}

func cosine(a, b []float32) float64 { return dot(a, b) / math.Sqrt(dot(a, a)*dot(b, b)) }

func dot(a, b []float32) (sum float64) {
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}
