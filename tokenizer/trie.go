package tokenizer

import (
	"bytes"
	"maps"
	"slices"
)

// trie finds the keys that a text starts with. Node 0 is the root, and a node's children lie side by side.
type trie struct {
	nodes  []trieNode
	labels []byte // the byte that leads to each node
}

type trieNode struct {
	first, end int32 // the children
	id         int32 // of the key that ends here, or none
}

func newTrie(ids map[string]int) *trie {
	keys := slices.Sorted(maps.Keys(ids))
	// Each node stands for the range of keys that start with its path.
	type keyRange struct{ start, end, depth int32 }
	ranges := []keyRange{{0, int32(len(keys)), 0}}
	t := &trie{labels: []byte{0}}
	for n := 0; n < len(ranges); n++ {
		r := ranges[n]
		node := trieNode{first: int32(len(ranges)), id: none}
		if r.start < r.end && len(keys[r.start]) == int(r.depth) {
			node.id = int32(ids[keys[r.start]])
			r.start++
		}
		for k := r.start; k < r.end; k++ {
			label := keys[k][r.depth]
			if k == r.start || label != keys[k-1][r.depth] {
				ranges = append(ranges, keyRange{k, k, r.depth + 1})
				t.labels = append(t.labels, label)
			}
			ranges[len(ranges)-1].end++
		}
		node.end = int32(len(ranges))
		t.nodes = append(t.nodes, node)
	}
	return t
}

// child returns the node that label leads to from a node, or none.
func (t *trie) child(node int, label byte) int {
	n := t.nodes[node]
	i := bytes.IndexByte(t.labels[n.first:n.end], label)
	if i < 0 {
		return none
	}
	return int(n.first) + i
}

// walk returns the node that text leads to from the root, or none.
func (t *trie) walk(text string) (node int) {
	for i := 0; i < len(text) && node != none; i++ {
		node = t.child(node, text[i])
	}
	return node
}

// longest returns the longest start of text that leads from a node to a key. Its size is 0 if there is none.
func (t *trie) longest(node int, text string) (id, size int) {
	for i := 0; i < len(text) && node != none; i++ {
		node = t.child(node, text[i])
		if node != none && t.nodes[node].id != none {
			id = int(t.nodes[node].id)
			size = i + 1
		}
	}
	return id, size
}
