package network

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// decoderKind is an architecture that predicts each token from those before it.
type decoderKind struct {
	prefix string
	// logits returns those of each sequence's next token.
	logits func(*decoderBuilder) graph.Expr
}

// decoders holds them by model_type.
var decoders = map[string]decoderKind{
	"gpt2":        {"transformer.", gpt2},
	"llama":       {"model.", llama},
	"mistral":     {"model.", mistral},
	"qwen2":       {"model.", qwen},
	"qwen3":       {"model.", qwen},
	"gemma3_text": {"model.", gemma3},
	"phi3":        {"model.", phi3},
}

// PageTokens is how many tokens' keys and values a page of the cache holds. A sequence wastes half a page on average,
// and two share a prefix in whole pages.
const PageTokens = 16

// decoderBuilder builds a graph for one step of some sequences, each with the same count of new tokens.
// Activations are [sequences, tokens, width].
type decoderBuilder struct {
	*builder
	device         *weft.Device
	ids, positions graph.Expr // [sequences, tokens]
	slots          graph.Expr // [sequences, tokens]: the row of the cache for each token
	keySlots       graph.Expr // [sequences, keys]: that of each key; past a sequence's end, its last
	keyPositions   graph.Expr // [keys]: 0, 1, 2...

	cacheBytes int
	decoder    *Decoder
	updates    []graph.Expr // of the cache
	masks      map[int]graph.Expr
}

// Decoder is a compiled decoder with its key-value cache. It is for one goroutine at a time.
type Decoder struct {
	// Pages is how many the cache has, Vocabulary how many ids the model takes, and MaxTokens the
	// longest sequence that it has both positions and pages for.
	Pages, Vocabulary, MaxTokens int

	program *graph.Program
	cache   []*tensor.Tensor // keys and values of each layer, with a row for each token
}

// CacheSize is a count of pages, or if that is 0 the most bytes that they may take.
type CacheSize struct{ Pages, Bytes int }

// NewDecoder compiles a checkpoint, and makes its cache.
func NewDecoder(device *weft.Device, c *Checkpoint, cache CacheSize) (*Decoder, error) {
	if err := c.CheckDecoder(); err != nil {
		return nil, err
	} else if c.positionCount() < 1 {
		return nil, fmt.Errorf("config.json gives %d positions", c.positionCount())
	}
	kind := decoders[c.ModelType]
	d := &Decoder{Pages: cache.Pages}
	b := &decoderBuilder{builder: newBuilder(device, c, kind.prefix), device: device, cacheBytes: cache.Bytes, decoder: d}
	b.masks = map[int]graph.Expr{}
	b.ids = b.input("ids", "sequences", "tokens")
	b.positions = b.input("positions", "sequences", "tokens")
	b.slots = b.input("slots", "sequences", "tokens")
	b.keySlots = b.input("key_slots", "sequences", "keys")
	b.keyPositions = b.input("key_positions", "keys")
	b.narrowsProducts = device.Adapter().Backend != "cpu"

	logits := kind.logits(b)
	if b.err == nil && b.g.Err() == nil && width(logits) > d.Vocabulary {
		b.fail(fmt.Errorf("the model takes %d ids, but predicts %d", d.Vocabulary, width(logits)))
	}
	var err error
	if d.program, err = b.compile(append(b.updates, logits.ArgMax(-1), logits)...); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	d.MaxTokens = min(c.positionCount(), d.Pages*PageTokens)
	return d, nil
}

func (b *decoderBuilder) embedWords(layer string) graph.Expr {
	b.decoder.Vocabulary = b.rows(layer)
	return b.embed(layer, b.ids)
}

// lastTokens returns the state of each sequence's last token.
func lastTokens(x graph.Expr) graph.Expr { return x.Narrow(1, -1, 1).Squeeze(1) }

// predict returns logits, by the embeddings if the model has no other weights for that.
func (b *decoderBuilder) predict(embeddings string, x graph.Expr) graph.Expr {
	if b.rows("lm_head") == 0 && valueOr(b.TiesEmbeddings, true) {
		return b.linear(embeddings, x)
	}
	return b.linear("lm_head", x)
}

// attentionShape is what differs between the attention layers of decoders.
type attentionShape struct {
	headSize int
	scale    float64 // 0 for the usual one
	window   int     // how many tokens each sees, with itself; 0 for all
}

// attend adds the new keys and values to the cache, and lets each token attend to those of its sequence up to itself.
func (b *decoderBuilder) attend(q, k, v graph.Expr, shape attentionShape) graph.Expr {
	if shape.headSize < 1 || width(k) < shape.headSize {
		return b.fail(fmt.Errorf("config.json gives %d heads, for queries of %d and keys of %d",
			b.headCount(), width(q), width(k)))
	}
	attended, _, _ := b.g.Attention(graph.AttentionInputs{
		Query: q, Key: b.cached(k), Value: b.cached(v), RelativePositionBias: b.mask(shape.window),
	}, op.MultiheadAttention{
		HeadCount: width(q) / shape.headSize, KeyValueHeadCount: width(k) / shape.headSize, Scale: shape.scale,
	})
	return attended
}

// mask returns what is added to the scores, as [sequences, 1, tokens, keys].
func (b *decoderBuilder) mask(window int) graph.Expr {
	if _, isMade := b.masks[window]; !isMade {
		age := b.positions.Unsqueeze(-1).Sub(b.keyPositions)
		isHidden := age.Less(age.Like(0))
		if window > 0 {
			isHidden = isHidden.Or(age.GreaterOrEqual(age.Like(float64(min(window, math.MaxInt32)))))
		}
		b.masks[window] = isHidden.Cast(tensor.Float32).Scale(hidden).Unsqueeze(1)
	}
	return b.masks[window]
}

// cached writes x to a new part of the cache, and returns all that each sequence has there.
func (b *decoderBuilder) cached(x graph.Expr) graph.Expr {
	d := b.decoder
	if d.Pages == 0 {
		// More room than for this many whole contexts would hardly be used.
		const mostContexts = 64
		pageBytes := 2 * b.layerCount() * tensor.Float32.Bytes(PageTokens*width(x))
		d.Pages = min(b.cacheBytes/pageBytes, mostContexts*((b.positionCount()-1)/PageTokens+1), math.MaxInt32/PageTokens)
		if d.Pages < 1 {
			return b.fail(fmt.Errorf("a cache of %d bytes is too small: a page of %d tokens takes %d",
				b.cacheBytes, PageTokens, pageBytes))
		}
	}
	// No row is read before it is written, so on the processor a page takes no memory until it is used.
	part, err := b.device.NewTensor(tensor.Float32, d.Pages*PageTokens, width(x))
	if err != nil {
		return b.fail(fmt.Errorf("the key-value cache: %w", err))
	}
	d.cache = append(d.cache, part)
	old := b.g.Parameter(fmt.Sprint("cache", len(d.cache)), part)
	updated := old.ScatterND(b.slots.Unsqueeze(-1), x)
	b.updates = append(b.updates, old.Assign(updated))
	return updated.Gather(0, b.keySlots)
}

// Step is the next tokens of a sequence.
type Step struct {
	IDs []int
	// Start is how many tokens came before, and are in the cache.
	Start int
	// Pages hold the sequence's tokens in order, and have room for the new ones.
	Pages []int
}

func (s Step) slot(position int) int32 {
	return int32(s.Pages[position/PageTokens]*PageTokens + position%PageTokens)
}

// Run takes a step of each of some sequences, which all have the same count of new tokens. It returns the likeliest
// token to follow each, and if asked the logits of all, which then have to leave the device.
func (d *Decoder) Run(ctx context.Context, steps []Step, wantsLogits bool) (likeliest []uint32, logits [][]float32, err error) {
	inputs, err := packSteps(steps)
	if err != nil {
		return nil, nil, err
	}
	outputs, err := d.program.RunWith(ctx, weft.RunOptions{OnDevice: true}, inputs...)
	if err != nil {
		return nil, nil, err
	}
	best, scores := outputs[len(d.cache)], outputs[len(d.cache)+1]
	likeliest, err = tensor.Values[uint32](best)
	if err == nil && wantsLogits {
		var all []float32
		all, err = tensor.Values[float32](scores)
		logits = slices.Collect(slices.Chunk(all, scores.Shape()[1]))
	}
	return likeliest, logits, errors.Join(err, best.Close(), scores.Close())
}

// packSteps returns the graph's inputs.
func packSteps(steps []Step) ([]*tensor.Tensor, error) {
	keys := 0
	for _, s := range steps {
		keys = max(keys, s.Start+len(s.IDs))
	}
	// With a round count of keys, the same kernels serve many steps.
	keys = (keys + PageTokens - 1) / PageTokens * PageTokens
	var ids, positions, slots, keySlots, keyPositions []int32
	for _, s := range steps {
		for i, id := range s.IDs {
			ids = append(ids, int32(id))
			positions = append(positions, int32(s.Start+i))
			slots = append(slots, s.slot(s.Start+i))
		}
		for position := range keys {
			keySlots = append(keySlots, s.slot(min(position, s.Start+len(s.IDs)-1)))
		}
	}
	for position := range int32(keys) {
		keyPositions = append(keyPositions, position)
	}
	var errs []error
	shaped := func(values []int32, shape ...int) *tensor.Tensor {
		x, err := tensor.FromSlice(values, shape...)
		errs = append(errs, err)
		return x
	}
	sequences, tokens := len(steps), len(steps[0].IDs)
	inputs := []*tensor.Tensor{
		shaped(ids, sequences, tokens), shaped(positions, sequences, tokens), shaped(slots, sequences, tokens),
		shaped(keySlots, sequences, keys), shaped(keyPositions, keys),
	}
	return inputs, errors.Join(errs...)
}

// Close frees the model and its cache.
func (d *Decoder) Close() (err error) {
	if d.program != nil {
		if err = d.program.Close(); err != nil {
			return err
		}
	}
	for _, part := range d.cache {
		err = errors.Join(err, part.Close())
	}
	return err
}
