package network

import (
	"os"
	"strings"
	"testing"

	"github.com/weft/weft/internal/language/gguf"
	"github.com/weft/weft/internal/test/require"
)

func TestDamagedPartsOfGGUFAreNotTakenForAbsent(t *testing.T) {
	const q80, q80Elements, q80Bytes = 8, 32, 34
	block := gguf.Tensor{Type: q80, Shape: []int{1, q80Elements}, Data: make([]byte, q80Bytes)}
	for name, damaged := range map[string]any{
		"qwen2.rope.freq_base":           uint32(500_000),
		"qwen2.attention.sliding_window": []int32{1, 2},
		"blk.0.attn_q.bias":              block,
		"rope_freqs.weight":              block,
		"output.weight":                  gguf.Tensor{Shape: []int{0, q80Elements}},
	} {
		f := require.Must(gguf.Parse(require.Must(os.ReadFile("../../../text/testdata/qwen2.gguf"))))
		if x, isTensor := damaged.(gguf.Tensor); isTensor {
			f.Tensors[name] = x
		} else {
			f.Metadata[name] = damaged
		}
		if _, err := fromGGUF(f); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
