package network

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/internal/language/gguf"
	"github.com/weft/weft/tensor"
)

// ggufArchitectures gives the model_type of each general.architecture.
var ggufArchitectures = map[string]string{
	"llama": "llama", "qwen2": "qwen2", "qwen3": "qwen3", "gemma3": "gemma3_text", "phi3": "phi3",
}

// ggufLayers gives transformers' name for each of llama.cpp's. A name within a model_type comes first.
var ggufLayers = map[string]string{
	"token_embd": "embed_tokens", "output_norm": "norm", "output": "lm_head", "rope_freqs": ropeDivisors,

	"attn_norm": "input_layernorm", "ffn_norm": "post_attention_layernorm",
	"attn_q": "self_attn.q_proj", "attn_k": "self_attn.k_proj", "attn_v": "self_attn.v_proj", "attn_output": "self_attn.o_proj",
	"ffn_gate": "mlp.gate_proj", "ffn_up": "mlp.up_proj", "ffn_down": "mlp.down_proj",
	"attn_q_norm": "self_attn.q_norm", "attn_k_norm": "self_attn.k_norm",

	"phi3/attn_qkv": "self_attn.qkv_proj", "phi3/ffn_up": "mlp.gate_up_proj",

	"gemma3_text/post_attention_norm": "post_attention_layernorm",
	"gemma3_text/ffn_norm":            "pre_feedforward_layernorm",
	"gemma3_text/post_ffw_norm":       "post_feedforward_layernorm",
}

var ggufName = regexp.MustCompile(`^(?:blk\.(\d+)\.)?(\w+)\.(weight|bias)$`)

// endsOfTurn stop a generation wherever a GGUF file has them, since the file names just one or two such tokens.
var endsOfTurn = []string{"<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>"}

// checkGGUF reads only the header, so that a large file of another kind is refused before it is copied.
func checkGGUF(path string) error {
	file, err := gguf.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(new(Checkpoint).readMetadata(file), file.Close())
}

func loadGGUF(path string) (c *Checkpoint, err error) {
	if err := checkGGUF(path); err != nil {
		return nil, err
	}
	s := &snapshots{}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.close())
		}
	}()
	data, err := s.read(path)
	if err != nil {
		return nil, err
	}
	file, err := gguf.Parse(data)
	if err != nil {
		return nil, err
	}
	if c, err = fromGGUF(file); err != nil {
		return nil, err
	}
	c.snapshots = s
	s.release(data)
	return c, nil
}

// fromGGUF translates a file to the checkpoint that it was made of, which shares its bytes and reorders some.
func fromGGUF(f *gguf.File) (*Checkpoint, error) {
	c := &Checkpoint{Weights: map[string]*tensor.Tensor{}, quantised: map[string]quantised{}, normsHoldOffset: true}
	if err := c.readMetadata(f); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(f.Tensors)) {
		if err := c.addTensor(name, f.Tensors[name]); err != nil {
			return nil, fmt.Errorf("the tensor %q: %w", name, err)
		}
	}
	for _, name := range []string{"eos", "eot", "eom"} {
		if id, ok := f.Int("tokenizer.ggml." + name + "_token_id"); ok {
			c.StopIDs = append(c.StopIDs, id)
		}
	}
	tokens, _ := f.Metadata["tokenizer.ggml.tokens"].([]string)
	for id, token := range tokens {
		if slices.Contains(endsOfTurn, token) {
			c.StopIDs = append(c.StopIDs, id)
		}
	}
	return c, nil
}

func (c *Checkpoint) readMetadata(f *gguf.File) error {
	if parts, _ := f.Int("split.count"); parts > 1 {
		return unsupported("a GGUF model in %d files, which llama-gguf-split can merge,", parts)
	}
	architecture, _ := f.Metadata["general.architecture"].(string)
	if c.ModelType = ggufArchitectures[architecture]; c.ModelType == "" {
		known := strings.Join(slices.Sorted(maps.Keys(ggufArchitectures)), ", ")
		return unsupported("the GGUF architecture %q, which is none of %s,", architecture, known)
	}
	// A key that is absent gives 0. One of another type, such as a list with a value for each layer, must not pass for that.
	var unread error
	note := func(key string, isRead bool) {
		if value, isThere := f.Metadata[key]; isThere && !isRead {
			unread = cmp.Or(unread, unsupported("this value of %s, of the type %T,", key, value))
		}
	}
	integer := func(key string) int {
		value, ok := f.Int(architecture + "." + key)
		note(architecture+"."+key, ok)
		return value
	}
	float := func(key string) float64 {
		value, ok := f.Metadata[architecture+"."+key].(float32)
		note(architecture+"."+key, ok)
		return float64(value)
	}
	c.Layers = integer("block_count")
	c.Heads = integer("attention.head_count")
	c.KeyHeads = cmp.Or(integer("attention.head_count_kv"), c.Heads)
	c.MaxPositions = integer("context_length")
	c.SlidingWindow = integer("attention.sliding_window")
	c.Theta = float("rope.freq_base")
	c.GemmaLocalTheta = float("rope.freq_base_swa")
	c.LogitCap = float("final_logit_softcapping")
	if epsilon := float("attention.layer_norm_rms_epsilon"); epsilon != 0 {
		c.RMSEpsilon = &epsilon
	}
	// Early files give only a factor, under another key.
	factor := cmp.Or(float("rope.scaling.factor"), float("rope.scale_linear"))
	scaling, _ := f.Metadata[architecture+".rope.scaling.type"].(string)
	if scaling == "" && factor != 0 {
		scaling = "linear"
	}
	if scaling != "" && scaling != "none" {
		c.RopeScaling = &ropeConfig{Type: scaling, Factor: factor}
	}
	c.HiddenSize = optionalSize(integer("embedding_length"))
	c.IntermediateSize = optionalSize(integer("feed_forward_length"))
	widthPerHead := int(c.HiddenSize) / max(c.Heads, 1)
	headSize := cmp.Or(integer("attention.key_length"), widthPerHead)
	c.HeadSize = optionalSize(headSize)
	if rotated := integer("rope.dimension_count"); rotated != 0 && rotated != headSize {
		return unsupported("rotating %d of a head's %d features", rotated, headSize)
	}
	// The file does not give Gemma's scale of attention, which differs in the largest model.
	const gemma27BLayers = 62
	c.QueryScalar = float64(headSize)
	if c.Layers == gemma27BLayers {
		c.QueryScalar = float64(widthPerHead)
	}
	return unread
}

func (c *Checkpoint) addTensor(name string, x gguf.Tensor) (err error) {
	parts := ggufName.FindStringSubmatch(name)
	if parts == nil {
		return unsupported("a model with it")
	}
	block, kind, suffix := parts[1], parts[2], parts[3]
	layer := cmp.Or(ggufLayers[c.ModelType+"/"+kind], ggufLayers[kind])
	if layer == "" {
		return unsupported("a model with it")
	} else if block != "" {
		layer = "layers." + block + "." + layer
	}
	// The model could do without some tensors, and would take a damaged one for absent.
	if len(x.Shape) == 0 || slices.Contains(x.Shape, 0) {
		return fmt.Errorf("it has the shape %v", x.Shape)
	} else if !x.Type.IsFloat() && (suffix == "bias" || layer == ropeDivisors) {
		return unsupported("%v for it", x.Type)
	}
	if heads := map[string]int{"attn_q": c.Heads, "attn_k": c.KeyHeads}[kind]; heads > 0 && c.ModelType == "llama" {
		if err := separatePairs(x, heads); err != nil {
			return err
		}
	}
	if x.Type.IsFloat() {
		c.Weights[layer+"."+suffix], err = x.Floats()
	} else {
		c.quantised[layer+"."+suffix], err = newQuantised(x)
	}
	return err
}

// separatePairs puts the rows of Llama's queries or keys in transformers' order.
// llama.cpp has the two features that rotate together side by side, and transformers half a head apart.
func separatePairs(x gguf.Tensor, heads int) error {
	if len(x.Data) == 0 {
		return nil
	} else if x.Shape[0]%heads != 0 || x.Shape[0]/heads%2 != 0 {
		return fmt.Errorf("its shape %v does not suit %d heads", x.Shape, heads)
	}
	rowBytes := len(x.Data) / x.Shape[0]
	var separated []byte
	for head := range slices.Chunk(x.Data, len(x.Data)/heads) {
		separated = separated[:0]
		for member := range 2 {
			for pair := range slices.Chunk(head, 2*rowBytes) {
				separated = append(separated, pair[member*rowBytes:][:rowBytes]...)
			}
		}
		copy(head, separated)
	}
	return nil
}
