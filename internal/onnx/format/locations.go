package format

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/edsrzf/mmap-go"
	"google.golang.org/protobuf/encoding/protowire"
)

// towardsTensors lists the fields of onnx.proto that lead from each message to a tensor's external data.
var towardsTensors = map[string]map[protowire.Number]string{
	"Model":        {7: "Graph", 25: "Function"},
	"Function":     {7: "Node", 11: "Attribute"},
	"Graph":        {1: "Node", 5: "Tensor", 15: "SparseTensor"},
	"Node":         {5: "Attribute"},
	"Attribute":    {5: "Tensor", 6: "Graph", 22: "SparseTensor"},
	"SparseTensor": {1: "Tensor", 2: "Tensor"},
	"Tensor":       {13: "ExternalEntry"},
}

// ExternalFiles returns the locations of a model's external data as the file gives them. It reads no
// weight, and the files need not exist. Of a file that is no model it returns none; Open says why.
func ExternalFiles(path string) []string {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, err := mmap.Map(file, mmap.RDONLY, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = data.Unmap() }()
	d := &decoder{}
	found := map[string]bool{}
	d.findLocations("Model", data, 0, found)
	if d.err != nil {
		return nil
	}
	return slices.Sorted(maps.Keys(found))
}

func (d *decoder) findLocations(kind string, message []byte, depth int, found map[string]bool) {
	const messagesPerGraph = 3 // a graph, its node, and the attribute that holds the next graph
	if depth > messagesPerGraph*(maxNesting+2) {
		d.fail("its graphs are nested too deeply")
	}
	if kind == "ExternalEntry" {
		const key, value = 1, 2
		entry := map[protowire.Number]string{}
		for id, f := range d.fields(message) {
			entry[id] = f.text()
		}
		if entry[key] == "location" {
			found[entry[value]] = true
		}
		return
	}
	for id, f := range d.fields(message) {
		if inner, ok := towardsTensors[kind][id]; ok {
			d.findLocations(inner, f.bytes, depth+1, found)
		}
	}
}

// hubStores returns the folders that Hugging Face's cache links files into, if folder lies in one of
// its snapshots: the repository's own, and the one that all repositories share.
func hubStores(folder string) []string {
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		repository := filepath.Dir(folder)
		if filepath.Base(folder) == "snapshots" && strings.Contains(filepath.Base(repository), "--") {
			return []string{filepath.Join(repository, "blobs"), filepath.Join(filepath.Dir(repository), "blobs")}
		}
	}
	return nil
}
