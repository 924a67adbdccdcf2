// Command serve puts load on a running weft serve, and prints its throughput and latency as JSON.
//
//	go run ./bench/serve -model minilm -clients 64                 # embeddings
//	go run ./bench/serve -model llama -chat-tokens 128 -clients 64 # streamed chat
//	go run ./bench/serve -model minilm -rate 20000                 # requests a second, whatever the server does
//	go run ./bench/serve -library FOLDER -clients 64               # no server: package text, in batches of 64
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/text"
)

var (
	url        = flag.String("url", "http://127.0.0.1:8000", "the server")
	model      = flag.String("model", "", "the model's name on the server")
	library    = flag.String("library", "", "time this `model` with no server, in calls of one text for each client")
	clients    = flag.Int("clients", 64, "how many clients each send a request when their last is answered")
	rate       = flag.Float64("rate", 0, "send so many requests a second instead, answered or not")
	words      = flag.Int("words", 60, "the mean number of words in a text; they have from half to one and a half times that")
	chatTokens = flag.Int("chat-tokens", 0, "ask for a streamed answer of so many tokens, and not for an embedding")
	warmUp     = flag.Duration("warm-up", time.Second, "how long the load runs before it is measured")
	duration   = flag.Duration("duration", 5*time.Second, "how long it is measured")
)

func main() {
	flag.Parse()
	samples, err := run()
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(summarise(samples))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run() ([]sample, error) {
	switch {
	case *library != "":
		return runLibrary()
	case *rate > 0:
		return openLoop(*rate, post), nil
	}
	return closedLoop(*clients, post), nil
}

func runLibrary() ([]sample, error) {
	ctx := context.Background()
	device, err := weft.Open()
	if err != nil {
		return nil, err
	}
	defer device.Close()
	encoder, err := text.Open(ctx, device, *library)
	if err != nil {
		return nil, err
	}
	defer encoder.Close()
	embed := func(random *rand.Rand) sample {
		texts := make([]string, *clients)
		for i := range texts {
			texts[i] = randomText(random)
		}
		if _, err := encoder.Embed(ctx, texts...); err != nil {
			log.Fatal(err)
		}
		return sample{outcome: succeeded, items: len(texts)}
	}
	// A server compiles its kernels before it is ready. Here that may take longer than the warm-up.
	const compilingCalls = 8
	random := rand.New(rand.NewPCG(2, 0))
	for range compilingCalls {
		embed(random)
	}
	return closedLoop(1, embed), nil
}

// vocabulary has words that are one token each in the usual tokenizers.
var vocabulary = strings.Fields(`the of and to in is was for on as with by he at from his it an are which this be
	also has or had first one their its new after but who not they have her she two been other when there all during
	into school time may years more most only over city some world would where later up such used many can state about`)

func randomText(random *rand.Rand) string {
	chosen := make([]string, *words/2+random.IntN(*words+1))
	for i := range chosen {
		chosen[i] = vocabulary[random.IntN(len(vocabulary))]
	}
	return strings.Join(chosen, " ")
}
