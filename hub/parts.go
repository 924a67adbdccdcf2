package hub

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/weft/weft/internal/onnx/format"
)

// partsOf returns the other files of the repository that the file called name, whose contents lie at
// local, cannot be used without. A file that is not what its name says has none; its reader will explain.
func partsOf(name, local string) ([]string, error) {
	var locations []string
	switch lower := strings.ToLower(name); {
	case strings.HasSuffix(lower, ".safetensors.index.json"):
		locations = shardsOf(local)
	case strings.HasSuffix(lower, ".onnx"):
		locations = format.ExternalFiles(local)
	}
	var parts []string
	for _, location := range locations {
		if !isLocal(path.Clean(location)) {
			return nil, fmt.Errorf("it names the file %q, which lies outside its folder", location)
		}
		parts = append(parts, path.Join(path.Dir(name), location))
	}
	slices.Sort(parts)
	return slices.Compact(parts), nil
}

func shardsOf(local string) []string {
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	text, err := os.ReadFile(local)
	text = bytes.TrimPrefix(text, []byte("\ufeff")) // An editor's byte order mark, which tensor.LoadSafetensors takes too.
	if err != nil || json.Unmarshal(text, &index) != nil {
		return nil
	}
	return slices.Collect(maps.Values(index.Shards))
}
