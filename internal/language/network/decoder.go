package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/compiler/lower"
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
	starts         graph.Expr // [sequences]: the first of its positions
	pages          graph.Expr // [sequences, any]: the pages of each, in order

	cacheBytes int
	decoder    *Decoder
	updates    []graph.Expr // of the cache
}

// Decoder is a compiled decoder with its key-value cache. It is for one goroutine at a time.
type Decoder struct {
	// Pages is how many the cache has, Vocabulary how many ids the model takes, and MaxTokens the
	// longest sequence that it has both positions and pages for.
	Pages, Vocabulary, MaxTokens int

	// Profile, if set, is told of each kernel of a run.
	Profile func(weft.KernelRun)

	sampler   sampler
	device    *weft.Device
	predicted int            // logits of each sequence
	logits    *tensor.Tensor // of the last run
	program   *graph.Program
	snapshots *snapshots
	cache     []*tensor.Tensor // the keys and values of each layer
}

// CacheSize is a count of pages, or if that is 0 the most bytes that they may take.
type CacheSize struct{ Pages, Bytes int }

// NewDecoder compiles a checkpoint, and makes its cache. Closing the decoder closes the checkpoint.
func NewDecoder(device *weft.Device, c *Checkpoint, cache CacheSize) (*Decoder, error) {
	if err := c.CheckDecoder(); err != nil {
		return nil, err
	} else if c.positionCount() < 1 {
		return nil, fmt.Errorf("config.json gives %d positions", c.positionCount())
	}
	kind := decoders[c.ModelType]
	d := &Decoder{Pages: cache.Pages, snapshots: c.snapshots, device: device, sampler: sampler{device: device}}
	b := &decoderBuilder{builder: newBuilder(device, c, kind.prefix), device: device, cacheBytes: cache.Bytes, decoder: d}
	// Each input is a transfer to the device, so the ids and their positions are one.
	tokens := b.input("tokens", "kinds", "sequences", "tokens")
	b.ids = tokens.Narrow(0, 0, 1).Squeeze(0)
	b.positions = tokens.Narrow(0, 1, 1).Squeeze(0)
	b.starts = b.positions.Narrow(1, 0, 1).Squeeze(1)
	b.pages = b.input("pages", "sequences", "pages")
	if device.Adapter().Backend != "cpu" {
		b.narrow = c.narrowType()
	}
	b.roundsActivations = len(c.quantised) > 0 && !c.FloatActivations

	logits := kind.logits(b)
	if b.err == nil && b.g.Err() == nil && width(logits) > d.Vocabulary {
		b.fail(fmt.Errorf("the model takes %d ids, but predicts %d", d.Vocabulary, width(logits)))
	}
	d.predicted = width(logits)
	var err error
	if d.program, err = b.compile(append(b.updates, b.likeliest(logits), logits)...); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	d.MaxTokens = min(c.positionCount(), d.Pages*PageTokens)
	return d, nil
}

func (b *decoderBuilder) embedWords(layer string) graph.Expr {
	b.decoder.Vocabulary = b.rows(layer)
	return b.embed(layer, b.ids)
}

// predicting returns the states that logits are wanted for: each sequence's last, or in a function all.
func (b *decoderBuilder) predicting(x graph.Expr) graph.Expr {
	if b.function != nil {
		return x
	}
	return x.Narrow(1, -1, 1).Squeeze(1)
}

// predict returns logits, by the embeddings if the model has no other weights for that.
func (b *decoderBuilder) predict(embeddings string, x graph.Expr) graph.Expr {
	if b.rows("lm_head") == 0 && valueOr(b.TiesEmbeddings, true) {
		return b.product(x, b.matrix(embeddings), graph.None(), op.Gemm{TransB: true})
	}
	return b.linear("lm_head", x)
}

// attentionShape is what differs between the attention layers of decoders.
type attentionShape struct {
	headSize int
	rotation graph.Expr // from rotary, or none
	scale    float64    // 0 for the usual one
	window   int        // how many tokens each sees, with itself; 0 for all
}

// attend adds the new keys and values to the cache, and lets each token attend to those of its sequence up to itself.
func (b *decoderBuilder) attend(q, k, v graph.Expr, shape attentionShape) graph.Expr {
	if shape.headSize < 1 || width(k) < shape.headSize {
		return b.fail(fmt.Errorf("config.json gives %d heads, for queries of %d and keys of %d",
			b.headCount(), width(q), width(k)))
	}
	attention := lower.PagedAttention{
		Scale:  cmp.Or(shape.scale, 1/math.Sqrt(float64(shape.headSize))),
		Window: min(shape.window, b.positionCount()),
	}
	if b.function != nil {
		if shape.rotation.Graph() != nil {
			q, k = rotated(q, shape.rotation), rotated(k, shape.rotation)
		}
		causal := lower.CausalAttention{PagedAttention: attention, HeadSize: shape.headSize}
		if mixed, isDropped := b.droppedAttention(causal, q, k, v); isDropped {
			return mixed
		}
		return b.apply(causal, q, k, v)
	}
	cache := b.newCache(width(k)/shape.headSize, shape.headSize)
	results := b.g.ApplyAll(lower.Internal{Op: attention}, make([]tensor.Desc, 2),
		b.narrowed(q), b.narrowed(k), b.narrowed(v), cache, b.pages, b.starts, shape.rotation)
	b.updates = append(b.updates, cache.Assign(results[1]))
	return results[0]
}

// newCache adds a layer's part of the cache.
func (b *decoderBuilder) newCache(heads, headSize int) graph.Expr {
	const keysAndValues = 2
	d := b.decoder
	if d.Pages == 0 {
		// More room than for this many whole contexts would hardly be used.
		const mostContexts = 64
		pageBytes := b.layerCount() * b.narrow.Bytes(keysAndValues*heads*PageTokens*headSize)
		d.Pages = min(b.cacheBytes/pageBytes, mostContexts*((b.positionCount()-1)/PageTokens+1), math.MaxInt32/PageTokens)
		if d.Pages < 1 {
			return b.fail(fmt.Errorf("a cache of %d bytes is too small: a page of %d tokens takes %d",
				b.cacheBytes, PageTokens, pageBytes))
		}
	}
	// No token is read before it is written, so on the processor a page takes no memory until it is used.
	part, err := b.device.NewTensor(b.narrow, d.Pages, keysAndValues, heads, PageTokens, headSize)
	if err != nil {
		return b.fail(fmt.Errorf("the key-value cache: %w", err))
	}
	d.cache = append(d.cache, part)
	return b.g.Parameter(fmt.Sprint("cache", len(d.cache)), part)
}

// Step is the next tokens of a sequence.
type Step struct {
	IDs []int
	// Start is how many tokens came before, and are in the cache.
	Start int
	// Pages hold the sequence's tokens in order, and have room for the new ones.
	Pages []int
}

// NoToken stands for the likeliest token where the logits have NaN or no finite maximum.
const NoToken = -1

// Run takes a step of each of some sequences, which all have the same count of new tokens. It returns the likeliest
// token to follow each. Their logits stay on the device until the next run.
func (d *Decoder) Run(ctx context.Context, steps []Step) (likeliest []int32, err error) {
	inputs, err := packSteps(steps)
	if err != nil {
		return nil, err
	}
	if err := d.reserveLogits(len(steps)); err != nil {
		return nil, err
	}
	best := tensor.Vector(make([]int32, len(steps))...)
	into := append(make([]*tensor.Tensor, len(d.cache)), best, d.logits)
	if _, err := d.program.RunWith(ctx, weft.RunOptions{Into: into, Profile: d.Profile}, inputs...); err != nil {
		return nil, err
	}
	return tensor.Values[int32](best)
}

func (d *Decoder) reserveLogits(sequences int) (err error) {
	if d.logits != nil {
		if d.logits.Shape()[0] == sequences {
			return nil
		} else if err := d.logits.Close(); err != nil {
			return err
		}
	}
	d.logits, err = d.device.NewTensor(tensor.Float32, sequences, d.predicted)
	return err
}

// Sample draws a token for each sequence of the last run, on the device.
func (d *Decoder) Sample(ctx context.Context, draws []Draw) ([]int32, error) {
	return d.sampler.choose(ctx, d.logits, draws)
}

// ChunkTokens returns how much of a prompt one step should read. That bounds both its memory and the pause that other
// sequences see. With 512, the products of a small model leave much of an H100 idle.
func (d *Decoder) ChunkTokens() int {
	if d.device.Adapter().Backend == "cuda" {
		return 2048
	}
	return 512
}

// Logits copies those of the last run to the host, with a row for each sequence.
func (d *Decoder) Logits() ([][]float32, error) {
	all, err := tensor.Values[float32](d.logits)
	return slices.Collect(slices.Chunk(all, d.predicted)), err
}

// packSteps returns the graph's inputs.
func packSteps(steps []Step) ([]*tensor.Tensor, error) {
	// While the table of pages keeps its width, the same recording serves each step.
	const leastPages = 8
	tableWidth := leastPages
	var ids, positions []int32
	for _, s := range steps {
		for i, id := range s.IDs {
			ids = append(ids, int32(id))
			positions = append(positions, int32(s.Start+i))
		}
		for tableWidth*PageTokens < s.Start+len(s.IDs) {
			tableWidth *= 2
		}
	}
	table := make([]int32, len(steps)*tableWidth)
	for i, s := range steps {
		for j, page := range s.Pages[:min(len(s.Pages), tableWidth)] {
			table[i*tableWidth+j] = int32(page)
		}
	}
	tokens, err := tensor.FromSlice(append(ids, positions...), 2, len(steps), len(steps[0].IDs))
	if err != nil {
		return nil, err
	}
	pages, err := tensor.FromSlice(table, len(steps), tableWidth)
	return []*tensor.Tensor{tokens, pages}, err
}

// Close frees the model and its cache.
func (d *Decoder) Close() (err error) {
	if d.program != nil {
		if err = d.program.Close(); err != nil {
			return err
		}
	}
	err = errors.Join(d.snapshots.close(), d.sampler.close())
	if d.logits != nil {
		err = errors.Join(err, d.logits.Close())
	}
	for _, part := range d.cache {
		err = errors.Join(err, part.Close())
	}
	return err
}
