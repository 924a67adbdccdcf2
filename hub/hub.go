// Package hub downloads files from the Hugging Face hub.
//
// It shares the cache, the login and the variables of Hugging Face's own tools:
// HF_HOME, HF_HUB_CACHE, HF_HUB_OFFLINE, HF_ENDPOINT, HF_TOKEN, HF_TOKEN_PATH and
// HF_HUB_DOWNLOAD_TIMEOUT. The token goes to the hub's own server alone, never
// to one that it redirects to.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
)

// Fetch returns the path of a file of the hub, and downloads it unless the cache has it.
// The name is hf://OWNER/REPO/PATH, hf://OWNER/REPO@REVISION/PATH, or the file's link as a
// browser shows it. Any other name is a local path, and is returned as it is.
//
// An ONNX model comes with its external data, and a model.safetensors.index.json with its
// shards. They lie beside it as they do on the hub. All the files that a process fetches
// of one revision come from one commit, even if the branch moves meanwhile.
//
// A download draws a bar on progress, which may be nil. It resumes after a cut or
// silent connection, and reaches the cache only once it is whole.
func Fetch(ctx context.Context, name string, progress io.Writer) (string, error) {
	if !isRemote(name) {
		return name, nil
	}
	path, err := fetch(ctx, name, progress)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return path, nil
}

func fetch(ctx context.Context, name string, progress io.Writer) (string, error) {
	settings, err := readSettings()
	if err != nil {
		return "", err
	}
	meanings, err := parse(name, settings.endpoint)
	if err != nil {
		return "", err
	}
	// The cache may settle which of two meanings is meant, with no request.
	if last := meanings[len(meanings)-1]; !isKnown(settings, meanings[0]) && isKnown(settings, last) {
		meanings = []reference{last}
	}
	var first error
	for _, r := range meanings {
		f := &fetcher{settings, r, folderOf(settings.cache, r), progress}
		path, err := f.fetch(ctx)
		if err == nil {
			return path, nil
		}
		first = cmp.Or(first, err)
		if !errors.Is(err, errNoRepository) {
			break
		}
	}
	return "", first
}

func isKnown(s *settings, r reference) bool {
	return folderOf(s.cache, r).snapshotOf(r.revision) != ""
}

// fetcher gets one file and its parts.
type fetcher struct {
	*settings
	reference
	folder   folder
	progress io.Writer
}

func (f *fetcher) fetch(ctx context.Context) (string, error) {
	pin := pinOf(f.folder, f.revision)
	if err := pin.turn.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer pin.turn.Release(1)
	pinned := pin.snapshotFor(f.folder, f.file)
	snapshot := cmp.Or(pinned, f.folder.snapshotOf(f.revision))
	isCached := f.folder.has(snapshot, f.file)
	if !isCached {
		if f.folder.lacks(pinned, f.file) {
			return "", fmt.Errorf("commit %s: %w", pinned, fs.ErrNotExist)
		}
		var err error
		if snapshot, err = f.download(ctx, pinned, f.file); err != nil {
			if errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errNoRepository) && !f.offline {
				f.folder.noteLack(pinned, f.file)
			}
			return "", err
		}
	}
	if err := f.fetchParts(ctx, snapshot); err != nil {
		return "", err
	}
	// The revision moves last, so that a failure leaves the older snapshot in use.
	if !isCached && pinned == "" {
		if err := f.folder.setSnapshotOf(f.revision, snapshot); err != nil {
			return "", err
		}
	}
	pin.note(snapshot, f.file)
	return f.folder.file(snapshot, f.file), nil
}

func (f *fetcher) fetchParts(ctx context.Context, snapshot string) error {
	parts, err := partsOf(f.file, f.folder.file(snapshot, f.file))
	for _, part := range parts {
		if f.folder.has(snapshot, part) {
			continue
		}
		if _, err := f.download(ctx, snapshot, part); err != nil {
			return fmt.Errorf("%s: %w", part, err)
		}
	}
	return err
}

// download puts a file into a snapshot, or for "" into that of the revision's newest commit, and returns which.
func (f *fetcher) download(ctx context.Context, snapshot, file string) (string, error) {
	if f.offline {
		return "", fmt.Errorf("HF_HUB_OFFLINE is set, and %s has no whole copy: %w", f.folder, fs.ErrNotExist)
	}
	token, err := f.token()
	if err != nil {
		return "", err
	}
	r := f.reference
	r.file = file
	if isCommit(snapshot) {
		r.revision = snapshot
	}
	d := &download{address: r.address(f.endpoint), token: token, patience: f.patience, progress: f.progress}
	defer d.close()
	addressAt := func(commit string) *url.URL { return reference{r.kind, r.repo, commit, file}.address(f.endpoint) }
	if err := d.start(ctx, addressAt); err != nil {
		return "", err
	}
	if isCommit(r.revision) && d.commit != "" && d.commit != r.revision {
		return "", fmt.Errorf("the hub was asked for commit %s, and answered with %s", r.revision, d.commit)
	}
	unlock := f.folder.lock(ctx, d.hash, f.progress)
	defer unlock()
	hash := d.hash
	if !f.folder.hasBlob(hash) {
		hash, err = f.folder.addBlob(hash, func(w io.Writer) (string, error) { return d.finish(ctx, w) })
		if err != nil {
			return "", err
		}
	}
	if isCommit(r.revision) {
		snapshot = r.revision
	}
	// A plain file server names no commit, so each of its revisions has one snapshot, which changes.
	snapshot = cmp.Or(snapshot, d.commit, "unversioned-"+url.QueryEscape(f.revision))
	if !isCommit(snapshot) {
		if err := f.dropParts(snapshot, file, hash); err != nil {
			return "", err
		}
	}
	return snapshot, f.folder.link(hash, snapshot, file)
}

// dropParts removes from a snapshot the parts of a new file, which may be those of an older one.
func (f *fetcher) dropParts(snapshot, file, hash string) error {
	parts, err := partsOf(file, f.folder.blob(hash))
	for _, part := range parts {
		if err := os.Remove(f.folder.file(snapshot, part)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return err
}

func notify(progress io.Writer, format string, args ...any) {
	if progress != nil {
		_, _ = fmt.Fprintf(progress, format+"\n", args...) // A note that cannot be shown must not fail the download.
	}
}
