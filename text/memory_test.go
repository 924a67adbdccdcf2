package text

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/tensor"
)

// paddingBytes makes a tiny checkpoint's file large enough to be mapped, and to stand out on the heap.
const paddingBytes = 32 << 20

// paddedCopy returns the name of a copy of a model, and the file with its weights.
func paddedCopy(t *testing.T, model string) (name, weights string) {
	name = filepath.Join(t.TempDir(), model)
	original := filepath.Join("testdata", model)
	if filepath.Ext(model) == ".gguf" {
		require.NoError(t, os.WriteFile(name, append(require.Must(os.ReadFile(original)), make([]byte, paddingBytes)...), 0o666))
		return name, name
	}
	require.NoError(t, os.CopyFS(name, os.DirFS(original)))
	weights = require.Must(filepath.Glob(filepath.Join(name, "*.safetensors")))[0]
	tensors, metadata, err := tensor.LoadSafetensors(weights)
	require.NoError(t, err)
	tensors["padding"] = require.Must(tensor.Zeros(tensor.Uint8, paddingBytes))
	require.NoError(t, tensor.SaveSafetensors(weights, tensors, metadata))
	return name, weights
}

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestWeightsNeedNeitherTheHeapNorTheirFiles(t *testing.T) {
	dev := wefttest.Open(t, "cpu")
	answer := func(m *Model) any {
		if m.Task() == Embedding {
			return require.Must(m.Embed(t.Context(), "the cat"))[0][0]
		}
		return require.Must(whole(m.Generate(t.Context(), "the cat", Sampling{MaxTokens: 8})))
	}
	for _, model := range []string{"bert", "llama", "llama.gguf"} {
		name, weights := paddedCopy(t, model)
		before := heapBytes()
		padded := open(t, dev, name)
		if grown := heapBytes() - before; grown > paddingBytes/2 {
			t.Errorf("%s: the heap has grown by %d bytes", model, grown)
		}
		require.NoError(t, os.Truncate(weights, 0))
		if got, want := answer(padded), answer(open(t, dev, filepath.Join("testdata", model))); got != want {
			t.Errorf("%s: got %v; want %v", model, got, want)
		}
	}
}
