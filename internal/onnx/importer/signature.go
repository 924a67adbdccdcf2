package importer

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weft/weft/internal/onnx/format"
)

// signature is as much of an operator as the importer knows.
type signature struct {
	inputs, outputs int
	attributes      string
}

// microsoftSignatures follows ONNX Runtime 1.30. It is needed because the operators of com.microsoft gain inputs
// and attributes without a new version. A model that uses a newer one must not run as if it were not there.
var microsoftSignatures = map[string]signature{
	"Attention": {6, 2, `do_rotary mask_filter_value num_heads past_present_share_buffer
		qkv_hidden_sizes rotary_embedding_dim scale unidirectional`},
	"BiasAdd":                      {3, 1, ""},
	"BiasGelu":                     {2, 1, ""},
	"BiasSoftmax":                  {2, 1, "axis is_inner_broadcast"},
	"BiasSplitGelu":                {2, 1, ""},
	"CDist":                        {2, 1, "metric"},
	"CausalConvWithState":          {4, 2, "activation channels_last dilation ndim state_window"},
	"ConvTransposeWithDynamicPads": {4, 1, "auto_pad dilations group kernel_shape output_padding strides"},
	"CropAndResize":                {4, 1, "extrapolation_value mode"},
	"DequantizeLinear":             {3, 1, "axis"},
	"DynamicQuantizeLSTM": {12, 3, `activation_alpha activation_beta activations clip direction
		hidden_size input_forget`},
	"DynamicQuantizeMatMul":   {5, 1, ""},
	"EmbedLayerNormalization": {9, 3, "epsilon mask_index_type"},
	"EngramGate":              {5, 1, "epsilon"},
	"ExpandDims":              {2, 1, ""},
	"FastGelu":                {2, 1, ""},
	"FusedConv": {4, 1, `activation activation_params auto_pad dilations group kernel_shape
		pads strides`},
	"FusedGemm": {3, 1, `activation activation_alpha activation_beta activation_gamma alpha
		beta transA transB`},
	"FusedMatMul": {2, 1, "alpha transA transB transBatchA transBatchB"},
	"FusedMatMulActivation": {2, 1, `activation activation_alpha activation_axis activation_beta
		activation_gamma alpha transA transB transBatchA transBatchB`},
	"GatedAdd":             {3, 1, ""},
	"GatedRMSNorm":         {3, 1, "epsilon"},
	"GatherBlockQuantized": {4, 1, "bits block_size gather_axis quantize_axis"},
	"GatherND":             {2, 1, ""},
	"Gelu":                 {1, 1, ""},
	"GemmFastGelu":         {3, 1, ""},
	"GemmaRotaryEmbedding": {5, 2, ""},
	"GridSample":           {2, 1, "align_corners mode padding_mode"},
	"GroupNorm":            {3, 1, "activation channels_last epsilon groups"},
	"GroupQueryAttention": {16, 4, `causal do_rotary k_quant_type kv_cache_bit_width kv_num_heads
		local_window_size num_heads qk_norm_epsilon qk_output
		rotary_interleaved scale sliding_window_cache smooth_softmax softcap
		v_quant_type`},
	"Inverse":             {1, 1, ""},
	"LinearAttention":     {6, 2, "chunk_size kv_num_heads q_num_heads scale state_window update_rule"},
	"LinearAttentionGate": {4, 2, ""},
	"MRotaryEmbedding": {4, 1, `interleaved is_packed_batching mrope_layout mrope_section num_heads
		rotary_embedding_dim scale`},
	"MatMulBnb4":           {3, 1, "K N block_size quant_type training_mode transB"},
	"MatMulInteger16":      {2, 1, ""},
	"MatMulIntegerToFloat": {7, 1, ""},
	"MatMulNBits":          {6, 1, "K N accuracy_level bits block_size weight_prepacked"},
	"MoE": {8, 1, `activation_alpha activation_beta activation_type k
		normalize_routing_weights swiglu_fusion swiglu_limit use_sparse_mixer`},
	"MulInteger":         {4, 1, ""},
	"MultiHeadAttention": {8, 4, "mask_filter_value num_heads scale unidirectional"},
	"NhwcConv":           {3, 1, "auto_pad dilations group kernel_shape pads strides"},
	"NhwcFusedConv": {4, 1, `activation activation_params auto_pad dilations group kernel_shape
		pads strides`},
	"NhwcMaxPool": {1, 1, "auto_pad ceil_mode dilations kernel_shape pads strides"},
	"Pad":         {3, 1, "mode"},
	"QAttention": {9, 2, `do_rotary mask_filter_value num_heads past_present_share_buffer scale
		unidirectional`},
	"QEmbedLayerNormalization": {18, 2, "epsilon"},
	"QGemm":                    {9, 1, "alpha transA transB"},
	"QLinearAdd":               {8, 1, ""},
	"QLinearAveragePool": {5, 1, `auto_pad ceil_mode channels_last count_include_pad kernel_shape pads
		strides`},
	"QLinearConcat":            {math.MaxInt, 1, "axis"},
	"QLinearConv":              {9, 1, "auto_pad channels_last dilations group kernel_shape pads strides"},
	"QLinearGlobalAveragePool": {5, 1, "channels_last"},
	"QLinearLeakyRelu":         {5, 1, "alpha"},
	"QLinearMul":               {8, 1, ""},
	"QLinearReduceMean":        {5, 1, "axes keepdims"},
	"QLinearSigmoid":           {5, 1, ""},
	"QLinearSoftmax":           {5, 1, "axis opset"},
	"QLinearWhere":             {9, 1, ""},
	"QMoE": {15, 1, `activation_alpha activation_beta activation_type block_size
		expert_weight_bits k normalize_routing_weights quant_type
		swiglu_fusion swiglu_limit use_sparse_mixer weights_prepacked`},
	"QuantizeLinear":                   {3, 1, "axis"},
	"QuickGelu":                        {1, 1, "alpha"},
	"Range":                            {3, 1, ""},
	"ReduceSumInteger":                 {1, 1, "axes keepdims"},
	"RelativePositionBias":             {3, 1, "is_bidirectional max_distance"},
	"RotaryEmbedding":                  {4, 1, "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
	"SimplifiedLayerNormalization":     {2, 2, "axis epsilon stash_type"},
	"SkipGroupNorm":                    {5, 2, "activation channels_last epsilon groups"},
	"SkipLayerNormalization":           {5, 4, "epsilon"},
	"SkipSimplifiedLayerNormalization": {4, 4, "epsilon"},
	"TorchEmbedding":                   {4, 1, ""},
	"TransposeMatMul":                  {2, 1, "alpha transA transB"},
	"Trilu":                            {2, 1, "upper"},
	"UnfoldTensor":                     {1, 1, "dim size step"},
	"Unique":                           {1, 3, ""},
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
