// Package repository finds the files of a model, which lie in a folder or in a repository of the hub.
package repository

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/weft/weft/hub"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/tensor"
)

// Repository is a model's files. An error for one that it lacks is [fs.ErrNotExist].
type Repository struct {
	name     string
	isRemote bool
	progress io.Writer
}

// pageOfModel matches a model's address as a browser shows it, with the repository and the revision.
var pageOfModel = regexp.MustCompile(`^https?://(?:www\.)?(?:huggingface|hf)\.co/([^/?#]+(?:/[^/?#]+)?)` +
	`(?:/tree/([^?#]+))?/?(?:[?#].*)?$`)

// IsFile reports whether a model's name is that of one file, here or on the hub, such as a GGUF file.
func IsFile(name string) bool {
	if info, err := os.Stat(name); err == nil {
		return !info.IsDir()
	}
	// The name of a repository may end like that of a file.
	repoParts, isRemote := strings.CutPrefix(name, "hf://")
	extension := strings.ToLower(path.Ext(name))
	return extension == ".json" || extension == ".gguf" && (!isRemote || strings.Count(repoParts, "/") > 1)
}

// Open takes a folder, hf://OWNER/REPO, hf://OWNER/REPO@REVISION, or the address of a model's page.
func Open(name string, progress io.Writer) (*Repository, error) {
	if match := pageOfModel.FindStringSubmatch(name); match != nil {
		name = strings.TrimSuffix("hf://"+match[1]+"@"+match[2], "@")
	}
	if strings.HasPrefix(name, "hf://") {
		return &Repository{strings.TrimRight(name, "/"), true, progress}, nil
	}
	const forms = "a model is a folder or hf://OWNER/REPO"
	if info, err := os.Stat(name); err != nil {
		return nil, fmt.Errorf("%w; %s", err, forms)
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s is a file; %s", name, forms)
	}
	return &Repository{name: name}, nil
}

// Name returns what a file is called in messages.
func (r *Repository) Name(file string) string {
	if r.isRemote {
		return r.name + "/" + file
	}
	return filepath.Join(r.name, file)
}

// First returns the first of some files that exists, and its path on this machine. It is downloaded if need be.
func (r *Repository) First(ctx context.Context, files ...string) (file, local string, err error) {
	var firstErr error
	for _, file := range files {
		local, err := r.find(ctx, file)
		if !errors.Is(err, fs.ErrNotExist) {
			return file, local, err
		} else if firstErr == nil {
			firstErr = err
		}
	}
	if len(files) == 1 {
		return "", "", firstErr
	}
	return "", "", fault.Errorf(fs.ErrNotExist, "found none of %s: %v", strings.Join(files, ", "), firstErr)
}

func (r *Repository) find(ctx context.Context, file string) (string, error) {
	// One of a model's files may name another.
	if !filepath.IsLocal(file) {
		return "", fmt.Errorf("%s: the file %q lies outside it", r.name, file)
	}
	name := r.Name(path.Clean(file))
	if r.isRemote {
		return hub.Fetch(ctx, name, r.progress)
	}
	_, err := os.Stat(name)
	return name, err
}

// ReadFirst returns the first of some text files that exists, and its contents with no byte-order mark.
func (r *Repository) ReadFirst(ctx context.Context, files ...string) (file string, data []byte, err error) {
	file, local, err := r.First(ctx, files...)
	if err != nil {
		return "", nil, err
	}
	data, err = os.ReadFile(local)
	return file, bytes.TrimPrefix(data, byteOrderMark), err
}

// ReadJSON reads a file into target.
func (r *Repository) ReadJSON(ctx context.Context, file string, target any) error {
	_, data, err := r.ReadFirst(ctx, file)
	if err != nil {
		return err
	}
	if err := ParseJSON(data, target); err != nil {
		return fmt.Errorf("%s: %w", r.Name(file), err)
	}
	return nil
}

// FindWeights returns the local path of the safetensors in a folder, which is "" or ends with a slash, or of their index.
func (r *Repository) FindWeights(ctx context.Context, folder string) (string, error) {
	_, local, err := r.First(ctx, folder+"model.safetensors", folder+"model.safetensors.index.json")
	return local, err
}

// Weights reads those into memory.
func (r *Repository) Weights(ctx context.Context, folder string) (map[string]*tensor.Tensor, error) {
	local, err := r.FindWeights(ctx, folder)
	if err != nil {
		return nil, err
	}
	weights, _, err := tensor.LoadSafetensors(local)
	return weights, err
}

var byteOrderMark = []byte("\uFEFF")

// ParseJSON is [json.Unmarshal] for a file as an editor or git may have left it.
func ParseJSON(data []byte, target any) error {
	if bytes.HasPrefix(data, []byte("version https://git-lfs")) {
		return errors.New("it is a pointer of Git LFS; run git lfs pull")
	}
	return json.Unmarshal(bytes.TrimPrefix(data, byteOrderMark), target)
}
