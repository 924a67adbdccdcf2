package models

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/weft/weft/hub"
)

func hasExtension(name, extension string) bool {
	name, _, _ = strings.Cut(name, "?") // A link may end with ?download=true.
	return strings.EqualFold(filepath.Ext(name), extension)
}

// resolve returns the path of an ONNX file, or else the name that package text opens.
func resolve(ctx context.Context, source string) (resolved string, isONNX bool, err error) {
	info, err := os.Stat(source)
	switch {
	case err != nil && hasExtension(source, ".onnx"):
		local, err := hub.Fetch(ctx, source, nil)
		return local, true, err
	case err != nil:
		return source, false, nil
	case !info.IsDir():
		return source, !hasExtension(source, ".gguf"), nil
	}
	if _, err := os.Stat(filepath.Join(source, "config.json")); err == nil {
		return source, false, nil
	}
	file, err := onlyModelIn(source)
	return file, hasExtension(file, ".onnx"), err
}

// onlyModelIn finds a model in a folder, which is all that KServe tells a server of the files that it has fetched.
func onlyModelIn(folder string) (string, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return "", err
	}
	var found []string
	for _, entry := range entries {
		isHidden := strings.HasPrefix(entry.Name(), ".")
		if !isHidden && (hasExtension(entry.Name(), ".onnx") || hasExtension(entry.Name(), ".gguf")) {
			found = append(found, entry.Name())
		}
	}
	if len(found) != 1 {
		return "", fmt.Errorf("%s has no config.json, and so must hold one .onnx or .gguf file; it holds %q", folder, found)
	}
	return filepath.Join(folder, found[0]), nil
}
