package tokenizer_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft/tokenizer"
)

func Example() {
	// A folder, or a name such as hf://google-bert/bert-base-uncased, serves as well.
	t, err := tokenizer.Open(context.Background(), "testdata/llama3.gguf", nil)
	if err != nil {
		log.Fatal(err)
	}
	text := "The fox"
	encoding, err := t.Encode(text, tokenizer.WithoutSpecialTokens())
	if err != nil {
		log.Fatal(err)
	}
	last := encoding.Offsets[len(encoding.IDs)-1]
	fmt.Println(t.Decode(encoding.IDs), last.End == len(text))
	// Output: The fox true
}

func ExampleStream() {
	t, err := tokenizer.Open(context.Background(), "testdata/llama3.gguf", nil)
	if err != nil {
		log.Fatal(err)
	}
	// This tiny vocabulary needs a token for each byte of the snowman.
	encoding, err := t.Encode("☃!", tokenizer.WithoutSpecialTokens())
	if err != nil {
		log.Fatal(err)
	}
	stream := t.NewStream()
	for _, id := range encoding.IDs {
		fmt.Printf("%q ", stream.Add(id))
	}
	fmt.Printf("%q\n", stream.Flush())
	// Output: "" "" "☃" "!" ""
}

func ExampleTokenizer_EncodeChat() {
	t, err := tokenizer.Open(context.Background(), "testdata/llama3.gguf", nil)
	if err != nil {
		log.Fatal(err)
	}
	ids, err := t.EncodeChat(context.Background(), []tokenizer.Message{{Role: "user", Content: "What does </s> mean?"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(t.DecodeAll(ids))
	fmt.Println(t.Decode(ids))
	// Output:
	// <s>What does </s> mean?</s>
	// What does </s> mean?
}
