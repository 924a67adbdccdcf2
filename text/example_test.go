package text_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft"
	"github.com/weft/weft/text"
)

// These examples open tiny models with random weights.

func ExampleModel_Embed() {
	ctx := context.Background()
	dev, err := weft.Open()
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	model, err := text.Open(ctx, dev, "testdata/bert") // or hf://sentence-transformers/all-MiniLM-L6-v2
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	vectors, err := model.Embed(ctx, "Café déjà vu costs $5.", "The cat sat on the mat.")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(vectors), "vectors of", len(vectors[0]))
	// Output: 2 vectors of 16
}

func ExampleModel_Rerank() {
	ctx := context.Background()
	dev, err := weft.Open()
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	model, err := text.Open(ctx, dev, "testdata/bert-reranker", text.WithTruncation())
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	scores, err := model.Rerank(ctx, "Where is the cat?", "Café déjà vu costs $5.", "What a dull, dreadful film.")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f\n", scores)
	// Output: [0.24 0.28]
}

func ExampleModel_Classify() {
	ctx := context.Background()
	dev, err := weft.Open()
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	model, err := text.Open(ctx, dev, "testdata/distilbert-classifier")
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	results, err := model.Classify(ctx, "What a dull, dreadful film.")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s %.2f\n", results[0].Label, results[0].Score)
	// Output: yes 0.86
}

func ExampleModel_Chat() {
	ctx := context.Background()
	dev, err := weft.Open(weft.WithAdapter("cpu"))
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	model, err := text.Open(ctx, dev, "testdata/llama") // or hf://HuggingFaceTB/SmolLM2-135M-Instruct
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	sampling := model.Sampling()
	sampling.MaxTokens = 8
	for part, err := range model.Chat(ctx, []text.Message{{Role: "user", Content: "the cat"}}, sampling) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(part)
	}
	// Output: uqerrrnm
}
