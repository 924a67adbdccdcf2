package hub

import (
	"context"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/weft/weft/internal/atomicfile"
)

// folder is one repository in Hugging Face's cache:
//
//	models--OWNER--REPO/blobs/HASH              a file's contents
//	models--OWNER--REPO/snapshots/COMMIT/PATH   a link to a blob
//	models--OWNER--REPO/refs/REVISION           the commit that a branch or tag was last seen at
//	models--OWNER--REPO/.no_exist/COMMIT/PATH   empty; the commit has no such file
//	.locks/models--OWNER--REPO/HASH.lock        held by whoever is downloading a blob
type folder string

func folderOf(cache string, r reference) folder {
	return folder(filepath.Join(cache, r.kind+"--"+strings.ReplaceAll(r.repo, "/", "--")))
}

func (f folder) blob(hash string) string { return filepath.Join(string(f), "blobs", hash) }

func (f folder) file(snapshot, name string) string {
	return filepath.Join(string(f), "snapshots", snapshot, name)
}

var (
	isCommit = regexp.MustCompile(`^[0-9a-f]{40}$`).MatchString
	// The hub names a large file by its SHA-256, and a small one as Git does.
	isHash = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`).MatchString
)

// snapshotOf returns the snapshot that a revision was last seen at, or "".
func (f folder) snapshotOf(revision string) string {
	if isCommit(revision) {
		return revision
	}
	text, _ := os.ReadFile(filepath.Join(string(f), "refs", revision))
	if snapshot := strings.TrimSpace(string(text)); isLocal(snapshot) {
		return snapshot
	}
	return ""
}

func (f folder) setSnapshotOf(revision, snapshot string) error {
	if f.snapshotOf(revision) == snapshot {
		return nil
	}
	path := filepath.Join(string(f), "refs", revision)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := io.WriteString(w, snapshot) // huggingface_hub would take a newline for part of the commit.
		return err
	})
}

// has reports whether a file is in a snapshot, and undamaged. Hashing a large model takes
// seconds, so a blob is checked only if it may have been written since it was linked.
func (f folder) has(snapshot, name string) bool {
	path := f.file(snapshot, name)
	contents, err := os.Stat(path)
	if snapshot == "" || err != nil || !contents.Mode().IsRegular() {
		return false
	}
	target, _ := os.Readlink(path)
	hash := filepath.Base(target)
	link, err := os.Lstat(path)
	if err != nil || !isHash(hash) || contents.ModTime().Before(link.ModTime()) {
		return true
	}
	if hashOf(path, hash) != hash {
		return false
	}
	_ = replaceLink(target, path) // This only saves the next check, and the cache may be read-only.
	return true
}

func (f folder) lackPath(snapshot, name string) string {
	return filepath.Join(string(f), ".no_exist", snapshot, name)
}

// lacks reports whether a commit is known to have no such file. A model's optional files thus need no network.
func (f folder) lacks(snapshot, name string) bool {
	info, err := os.Stat(f.lackPath(snapshot, name))
	return isCommit(snapshot) && err == nil && info.Mode().IsRegular()
}

func (f folder) noteLack(snapshot, name string) {
	if path := f.lackPath(snapshot, name); isCommit(snapshot) && os.MkdirAll(filepath.Dir(path), 0o777) == nil {
		_ = os.WriteFile(path, nil, 0o666) // This only saves a request.
	}
}

// hashOf returns a file's hash of the same kind as another, or "" if it cannot be read.
func hashOf(path, like string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return ""
	}
	sum := sha256.New()
	if len(like) == 2*sha1.Size {
		sum = sha1.New()
		_, _ = fmt.Fprintf(sum, "blob %d\x00", info.Size())
	}
	if _, err := io.Copy(sum, file); err != nil {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// hasBlob reports whether the cache holds contents that the hub has named.
func (f folder) hasBlob(hash string) bool { return isHash(hash) && hashOf(f.blob(hash), hash) == hash }

// addBlob stores what fill writes, and returns its hash. That is the one that
// the hub has named if it is right, and otherwise the SHA-256 that fill returns.
func (f folder) addBlob(named string, fill func(io.Writer) (sha256 string, err error)) (string, error) {
	partial := f.blob(rand.Text() + ".incomplete")
	if err := os.MkdirAll(filepath.Dir(partial), 0o777); err != nil {
		return "", err
	}
	file, err := os.Create(partial)
	if err != nil {
		return "", err
	}
	defer func() { _ = os.Remove(partial) }() // After the rename there is nothing to remove.
	hash, err := fill(file)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", err
	}
	if len(named) == 2*sha1.Size && hashOf(partial, named) == named {
		hash = named
	}
	return hash, os.Rename(partial, f.blob(hash))
}

// link puts a blob into a snapshot.
func (f folder) link(hash, snapshot, name string) error {
	path := f.file(snapshot, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	// A relative link lets the cache be copied.
	target, err := filepath.Rel(filepath.Dir(path), f.blob(hash))
	if err != nil {
		return err
	}
	if replaceLink(target, path) == nil {
		return nil
	}
	// Windows allows symbolic links only in developer mode, and some file systems have no links at all.
	_ = os.Remove(path)
	if os.Link(f.blob(hash), path) == nil {
		return nil
	}
	return os.Rename(f.blob(hash), path)
}

func replaceLink(target, path string) error {
	fresh := filepath.Join(filepath.Dir(path), ".partial-"+rand.Text())
	if err := os.Symlink(target, fresh); err != nil {
		return err
	}
	if err := os.Rename(fresh, path); err != nil {
		return errors.Join(err, os.Remove(fresh))
	}
	return nil
}

const (
	lockPolling = 50 * time.Millisecond
	// longestLock keeps a process that was stopped in a download from holding up the others for ever.
	longestLock = 10 * time.Minute
)

// lock waits until no other program is downloading a blob. The lock only saves a second
// download, as every write is atomic, so the work goes on if it cannot be had.
func (f folder) lock(ctx context.Context, hash string, progress io.Writer) (unlock func()) {
	path := filepath.Join(filepath.Dir(string(f)), ".locks", filepath.Base(string(f)), hash+".lock")
	if !isHash(hash) || os.MkdirAll(filepath.Dir(path), 0o777) != nil {
		return func() {}
	}
	lock := flock.New(path, flock.SetPermissions(0o664))
	if held, err := lock.TryLock(); !held && err == nil {
		notify(progress, "waiting for another download of the same file")
		ctx, cancel := context.WithTimeout(ctx, longestLock)
		defer cancel()
		_, _ = lock.TryLockContext(ctx, lockPolling)
	}
	return func() { _ = lock.Close() }
}
