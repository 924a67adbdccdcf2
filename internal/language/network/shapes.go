package network

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/tensor"
)

// sizeConfig has the sizes of config.json that serve only to check the weights. One that the file lacks is 0.
type sizeConfig struct {
	HiddenSize       optionalSize `json:"hidden_size"`
	IntermediateSize optionalSize `json:"intermediate_size"`
	HeadSize         optionalSize `json:"head_dim"`
	VocabularySize   optionalSize `json:"vocab_size"`
	TypeCount        optionalSize `json:"type_vocab_size"`

	DistilHiddenSize       optionalSize `json:"dim"`
	DistilIntermediateSize optionalSize `json:"hidden_dim"`
	GPTHiddenSize          optionalSize `json:"n_embd"`
	GPTIntermediateSize    optionalSize `json:"n_inner"`
}

// optionalSize is 0 unless it is written as an integer. Some architectures that run from ONNX have lists under these keys.
type optionalSize int

// UnmarshalJSON never fails.
func (s *optionalSize) UnmarshalJSON(data []byte) error {
	_ = json.Unmarshal(data, (*int)(s))
	return nil
}

// axis says what an axis of a weight counts.
type axis string

const (
	hiddenAxis       axis = "hidden features"
	intermediateAxis axis = "intermediate features"
	gatedAxis        axis = "intermediate features and gates"
	queryAxis        axis = "features of queries"
	keyAxis          axis = "features of keys or values"
	qkvAxis          axis = "features of queries, keys and values"
	headSizeAxis     axis = "features of a head"
	pairAxis         axis = "pairs of features in a head"
	headAxis         axis = "heads"
	tokenAxis        axis = "tokens"
	positionAxis     axis = "positions"
	typeAxis         axis = "token types"
	bucketAxis       axis = "buckets of distances"
	labelAxis        axis = "labels"
)

// layerAxes has the axes of each layer's weight, by its name within a block. Any other has only hiddenAxis.
var layerAxes = map[string][]axis{
	// Llama and its kin
	"embed_tokens":       {tokenAxis, hiddenAxis},
	"self_attn.q_proj":   {queryAxis, hiddenAxis},
	"self_attn.k_proj":   {keyAxis, hiddenAxis},
	"self_attn.v_proj":   {keyAxis, hiddenAxis},
	"self_attn.qkv_proj": {qkvAxis, hiddenAxis},
	"self_attn.o_proj":   {hiddenAxis, queryAxis},
	"self_attn.q_norm":   {headSizeAxis},
	"self_attn.k_norm":   {headSizeAxis},
	"mlp.gate_proj":      {intermediateAxis, hiddenAxis},
	"mlp.up_proj":        {intermediateAxis, hiddenAxis},
	"mlp.gate_up_proj":   {gatedAxis, hiddenAxis},
	"mlp.down_proj":      {hiddenAxis, intermediateAxis},
	"lm_head":            {tokenAxis, hiddenAxis},
	ropeDivisors:         {pairAxis},

	// GPT-2
	"wte":         {tokenAxis, hiddenAxis},
	"wpe":         {positionAxis, hiddenAxis},
	"attn.c_attn": {hiddenAxis, qkvAxis},
	"mlp.c_fc":    {hiddenAxis, intermediateAxis},
	"mlp.c_proj":  {intermediateAxis, hiddenAxis},

	// The encoders
	"embeddings.word_embeddings":       {tokenAxis, hiddenAxis},
	"embeddings.tok_embeddings":        {tokenAxis, hiddenAxis},
	"embeddings.position_embeddings":   {positionAxis, hiddenAxis},
	"embeddings.token_type_embeddings": {typeAxis, hiddenAxis},
	"encoder.relative_attention_bias":  {bucketAxis, headAxis},
	"intermediate.dense":               {intermediateAxis, hiddenAxis},
	"output.dense":                     {hiddenAxis, intermediateAxis},
	"ffn.lin1":                         {intermediateAxis, hiddenAxis},
	"ffn.lin2":                         {hiddenAxis, intermediateAxis},
	"attn.Wqkv":                        {qkvAxis, hiddenAxis},
	"mlp.Wi":                           {gatedAxis, hiddenAxis},
	"mlp.Wo":                           {hiddenAxis, intermediateAxis},
	"classifier":                       {labelAxis, hiddenAxis},
	"classifier.out_proj":              {labelAxis, hiddenAxis},
}

// blockPrefix matches the start of a name such as "encoder.layer.3.output.dense.weight".
var blockPrefix = regexp.MustCompile(`^.*\.\d+\.`)

// axesOf returns those of a weight or a bias. rank is how many the model needs it to have.
func (c *Config) axesOf(name string, rank int) []axis {
	layer, isBias := strings.CutSuffix(blockPrefix.ReplaceAllString(name, ""), ".bias")
	axes := layerAxes[strings.TrimSuffix(layer, ".weight")]
	switch {
	case axes == nil:
		return slices.Repeat([]axis{hiddenAxis}, rank)
	case isBias && c.TransposesLinears() && layer != "lm_head":
		return axes[1:]
	case isBias:
		return axes[:1]
	}
	return axes
}

// axisSize is a size, and where it was found.
type axisSize struct {
	size   int
	source string
}

// axisSizes returns those that the configuration gives.
func (c *Config) axisSizes() map[axis]axisSize {
	hidden := int(c.HiddenSize)
	intermediate := int(c.IntermediateSize)
	heads := c.headCount()
	keyHeads := heads
	switch c.ModelType {
	case "distilbert":
		hidden = int(c.DistilHiddenSize)
		intermediate = int(c.DistilIntermediateSize)
	case "gpt2":
		const usualWidening = 4 // in transformers
		hidden = int(c.GPTHiddenSize)
		intermediate = cmp.Or(int(c.GPTIntermediateSize), usualWidening*hidden)
	default:
		if c.Generates() {
			keyHeads = c.KeyHeads
		}
	}
	headSize := int(c.HeadSize)
	hasOwnDefault := c.ModelType == "qwen3" || c.ModelType == "gemma3_text"
	if headSize == 0 && heads > 0 && hidden%heads == 0 && !hasOwnDefault {
		headSize = hidden / heads
	}
	given := map[axis]int{
		hiddenAxis:       hidden,
		intermediateAxis: intermediate,
		gatedAxis:        2 * intermediate,
		queryAxis:        heads * headSize,
		keyAxis:          keyHeads * headSize,
		headSizeAxis:     headSize,
		pairAxis:         headSize / 2,
		headAxis:         heads,
		tokenAxis:        int(c.VocabularySize),
		positionAxis:     c.positionCount(),
		typeAxis:         int(c.TypeCount),
		bucketAxis:       2 * bucketsEachWay,
	}
	if keyHeads > 0 {
		given[qkvAxis] = given[queryAxis] + 2*given[keyAxis]
	}
	sizes := map[axis]axisSize{}
	for a, size := range given {
		if size != 0 {
			sizes[a] = axisSize{size, "the configuration gives"}
		}
	}
	return sizes
}

// checked adds x, the data of a weight with so many axes, unless the weight has the wrong shape. Operators broadcast, so
// they would take a single row for many. Where the configuration lacks a size, the first weight that has it decides.
func (b *builder) checked(name string, x *tensor.Tensor, shape []int, rank int) graph.Expr {
	axes := b.axesOf(name, rank)
	if len(shape) != len(axes) || slices.Contains(shape, 0) {
		return b.fail(fmt.Errorf("the weight %q has the shape %v; it must have %d axes, none empty", name, shape, len(axes)))
	}
	for i, a := range axes {
		want, isKnown := b.sizes[a]
		if !isKnown {
			b.sizes[a] = axisSize{shape[i], fmt.Sprintf("%q has", name)}
		} else if shape[i] != want.size {
			return b.fail(fmt.Errorf("the weight %q has the shape %v, but %s %d %s", name, shape, want.source, want.size, a))
		}
	}
	return b.constant(x)
}
