package tensor

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
)

// shardsOf returns the file of each tensor if text is the index of a sharded checkpoint, and otherwise nil.
func shardsOf(text []byte) map[string]string {
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	const byteOrderMark = "\xef\xbb\xbf"
	if json.Unmarshal(bytes.TrimPrefix(text, []byte(byteOrderMark)), &index) != nil {
		return nil
	}
	return index.Shards
}

// loadShards reads the tensors that the index at path lists, each from the shard that it names.
func loadShards(path string, shardOf map[string]string, read fileReader) (map[string]*Tensor, map[string]string, error) {
	shards := map[string]map[string]*Tensor{}
	tensors := map[string]*Tensor{}
	metadata := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(shardOf)) {
		shard := shardOf[name]
		if !filepath.IsLocal(shard) {
			return nil, nil, fmt.Errorf("%s: the shard %q lies outside its folder", path, shard)
		}
		if shards[shard] == nil {
			held, notes, err := loadOneFile(filepath.Join(filepath.Dir(path), shard), read)
			if err != nil {
				return nil, nil, fmt.Errorf("a shard of %s: %w", path, err)
			}
			shards[shard] = held
			maps.Copy(metadata, notes)
		}
		tensors[name] = shards[shard][name]
		if tensors[name] == nil {
			return nil, nil, fmt.Errorf("%s: it puts %q in %s, which does not hold it", path, name, shard)
		}
	}
	return tensors, metadata, nil
}
