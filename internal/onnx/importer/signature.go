package importer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/internal/onnx/format"
)

// signature is as much of an operator as the importer knows.
type signature struct {
	inputs, outputs int
	attributes      string
}

// microsoftSignatures is needed because the operators of com.microsoft gain inputs and attributes
// without a new version. A model that uses a newer one must not run as if it were not there.
var microsoftSignatures = map[string]signature{
	"Attention":                        {6, 2, "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim scale unidirectional"},
	"BiasGelu":                         {2, 1, ""},
	"DequantizeLinear":                 {3, 1, "axis"},
	"DynamicQuantizeMatMul":            {5, 1, ""},
	"EmbedLayerNormalization":          {9, 3, "epsilon mask_index_type"},
	"FastGelu":                         {2, 1, ""},
	"FusedMatMul":                      {2, 1, "alpha transA transB transBatchA transBatchB"},
	"Gelu":                             {1, 1, ""},
	"GridSample":                       {2, 1, "align_corners mode padding_mode"},
	"GroupQueryAttention":              {11, 3, "do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale smooth_softmax softcap"},
	"MatMulIntegerToFloat":             {7, 1, ""},
	"MatMulNBits":                      {6, 1, "K N accuracy_level bits block_size"},
	"MultiHeadAttention":               {8, 3, "mask_filter_value num_heads scale unidirectional"},
	"QLinearAdd":                       {8, 1, ""},
	"QuantizeLinear":                   {3, 1, "axis"},
	"QuickGelu":                        {1, 1, "alpha"},
	"RotaryEmbedding":                  {4, 1, "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
	"SimplifiedLayerNormalization":     {2, 2, "axis epsilon stash_type"},
	"SkipLayerNormalization":           {5, 4, "epsilon"},
	"SkipSimplifiedLayerNormalization": {4, 4, "epsilon"},
}

// unknownParts lists the inputs, outputs and attributes of a node that its signature lacks.
func unknownParts(n *format.Node) (parts []string) {
	known, ok := microsoftSignatures[n.Operator]
	if !ok || n.Domain != "com.microsoft" {
		return nil
	}
	past := func(kind string, names []string, count int) {
		for slot := count; slot < len(names); slot++ {
			if names[slot] != "" {
				parts = append(parts, fmt.Sprint(kind, " ", slot))
			}
		}
	}
	past("input", n.Inputs, known.inputs)
	past("output", n.Outputs, known.outputs)
	for _, a := range n.Attributes {
		if !slices.Contains(strings.Fields(known.attributes), a.Name) {
			parts = append(parts, "attribute "+a.Name)
		}
	}
	return parts
}
