package format

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/weft/weft/internal/runtime/snapshot"
)

// files are those that one model has opened: its own, and those of its external data.
type files struct {
	model string
	// load gives the bytes of an open file. It is nil for a model in memory.
	load func(file *os.File, info fs.FileInfo) (snapshot.Contents, error)

	contents map[string]snapshot.Contents // by path
	located  map[string]string            // the real path of each location
}

func (f *files) open(path string) ([]byte, error) {
	if c, ok := f.contents[path]; ok {
		return c.Data, nil
	}
	info, err := os.Stat(path) // before it is opened, which for a pipe would wait
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err = file.Stat()
	if err != nil {
		return nil, err
	}
	c, err := f.load(file, info)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	if f.contents == nil {
		f.contents = map[string]snapshot.Contents{}
		f.located = map[string]string{}
	}
	f.contents[path] = c
	return c.Data, nil
}

func (f *files) close() error {
	var err error
	for _, c := range f.contents {
		err = errors.Join(err, c.Close())
	}
	clear(f.contents)
	return err
}

// external returns the size bytes that a tensor's external-data entries point to.
func (f *files) external(entries map[string]string, size int) ([]byte, error) {
	if f.load == nil {
		return nil, fmt.Errorf("it lies in %q, which a model in memory cannot reach; load the model from its file", entries["location"])
	}
	path, err := f.locate(entries["location"])
	if err != nil {
		return nil, err
	}
	data, err := f.open(path)
	if err != nil {
		return nil, err
	}
	offset := 0
	if text, ok := entries["offset"]; ok {
		if offset, err = strconv.Atoi(text); err != nil || offset < 0 {
			return nil, fmt.Errorf("its offset is %q; it must be a count of bytes", text)
		}
	}
	if text, ok := entries["length"]; ok && text != "0" && text != strconv.Itoa(size) {
		return nil, fmt.Errorf("its length is %q, but its shape takes %d bytes", text, size)
	}
	if offset > len(data)-size {
		return nil, fmt.Errorf("%s is truncated: it has %d bytes, and the tensor takes %d from offset %d", entries["location"], len(data), size, offset)
	}
	return slices.Clip(data[offset : offset+size]), nil
}

// locate returns the real path of a file beside the model. It must lie in the
// model's folder or, when the model is itself a link, in the folder that the
// link points to: Hugging Face's cache links every file into one store.
func (f *files) locate(location string) (string, error) {
	outside := fmt.Errorf("%q lies outside the model's folder", location)
	if !filepath.IsLocal(location) {
		return "", outside
	} else if path, ok := f.located[location]; ok {
		return path, nil
	}
	folder := filepath.Dir(f.model)
	var resolved [3]string
	for i, path := range []string{filepath.Join(folder, location), folder, f.model} {
		absolute, err := filepath.Abs(path)
		if err != nil {
			return "", err
		}
		if resolved[i], err = filepath.EvalSymlinks(absolute); err != nil {
			return "", err
		}
	}
	for _, root := range append(hubStores(resolved[1]), resolved[1], filepath.Dir(resolved[2])) {
		if relative, err := filepath.Rel(root, resolved[0]); err == nil && filepath.IsLocal(relative) {
			f.located[location] = resolved[0]
			return resolved[0], nil
		}
	}
	return "", outside
}
