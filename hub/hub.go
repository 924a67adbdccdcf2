// Package hub downloads files from the Hugging Face hub into the user's cache.
//
// HF_ENDPOINT chooses another server, and HF_TOKEN opens private and gated
// repositories. The token goes to that server alone, never to one that it
// redirects to. Files are kept under weft/hub in [os.UserCacheDir].
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// Fetch returns the path of the file called hf://OWNER/REPO/PATH, or
// hf://OWNER/REPO@REVISION/PATH, and downloads it unless the cache has it. A name
// without that scheme is a local path, and is returned as it is.
//
// A download draws a bar on progress, which may be nil. It resumes after a cut
// connection, and reaches the cache only once it is whole. A file that has been
// damaged there is downloaded again. Files of one repository lie in the cache as they do on the hub.
func Fetch(ctx context.Context, name string, progress io.Writer) (string, error) {
	rest, remote := strings.CutPrefix(name, "hf://")
	if !remote {
		return name, nil
	}
	path, err := fetch(ctx, rest, progress)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return path, nil
}

func fetch(ctx context.Context, name string, progress io.Writer) (string, error) {
	parts := strings.SplitN(name, "/", 3)
	if len(parts) < 3 {
		return "", errors.New("expected hf://OWNER/REPO/PATH")
	}
	repo, revision, _ := strings.Cut(parts[1], "@")
	owner, revision, file := parts[0], cmp.Or(revision, "main"), parts[2]
	relative, err := filepath.Localize(strings.Join([]string{owner, repo, revision, file}, "/"))
	if err != nil {
		return "", errors.New(`expected hf://OWNER/REPO/PATH, of which no part is empty, "." or ".."`)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	e := entry{filepath.Join(cache, "weft", "hub", relative), filepath.Join(cache, "weft", "hub-checksums", relative)}
	if e.isWhole() {
		return e.file, nil
	}
	endpoint, err := url.Parse(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"))
	if err != nil || endpoint.Host == "" {
		return "", fmt.Errorf("HF_ENDPOINT is %q; expected an address such as https://huggingface.co", os.Getenv("HF_ENDPOINT"))
	}
	address := *endpoint
	address.Path = strings.Join([]string{strings.TrimRight(endpoint.Path, "/"), owner, repo, "resolve", revision, file}, "/")
	d := &download{address: &address, token: strings.TrimSpace(os.Getenv("HF_TOKEN")), progress: progress}
	return e.file, e.write(func(w io.Writer) error { return d.run(ctx, w) })
}
