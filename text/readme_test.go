package text_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft"
	"github.com/weft/weft/text"
)

// This downloads two models, of 360 MB in all.
func Example() {
	ctx := context.Background()
	dev, err := weft.Open()
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	if err := embedAndChat(ctx, dev); err != nil {
		log.Fatal(err)
	}
}

// embedAndChat is the program of the README.
func embedAndChat(ctx context.Context, dev *weft.Device) error {
	embedder, err := text.Open(ctx, dev, "hf://sentence-transformers/all-MiniLM-L6-v2")
	if err != nil {
		return err
	}
	defer embedder.Close()
	vectors, err := embedder.Embed(ctx, "Café déjà vu costs $5.", "A coffee is five dollars.")
	if err != nil {
		return err
	}
	fmt.Println(len(vectors[0])) // 384

	llm, err := text.Open(ctx, dev, "hf://HuggingFaceTB/SmolLM2-135M-Instruct")
	if err != nil {
		return err
	}
	defer llm.Close()
	for part, err := range llm.Chat(ctx, []text.Message{{Role: "user", Content: "Why is the sky blue?"}}, llm.Sampling()) {
		if err != nil {
			return err
		}
		fmt.Print(part)
	}
	return nil
}
