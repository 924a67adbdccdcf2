package hub_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/weft/weft/hub"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/internal/test/require"
)

// The paths that these tests expect are those that huggingface_hub 2.8 writes.
// python/tests/test_hub.py runs the two against each other.

var older, newer = strings.Repeat("a", 40), strings.Repeat("b", 40)

// repository is a model with external data and a vocabulary, at two commits.
type repository struct {
	head     atomic.Pointer[string]
	files    map[string]map[string][]byte // by commit
	cache    string
	folder   string
	requests *atomic.Int32
}

func startRepository(t *testing.T, namesCommits bool) *repository {
	model := require.Must(os.ReadFile("../cmd/weft/testdata/affine/model.onnx"))
	weights := require.Must(os.ReadFile("../cmd/weft/testdata/affine/weights.bin"))
	const emptyDocString = "\x32\x00"
	r := &repository{files: map[string]map[string][]byte{
		older: {"onnx/model.onnx": model, "onnx/weights.bin": weights, "vocab.txt": []byte("old\n")},
		newer: {
			"onnx/model.onnx":              append(bytes.Clone(model), emptyDocString...),
			"onnx/weights.bin":             make([]byte, len(weights)),
			"vocab.txt":                    []byte("new\n"),
			"model.safetensors.index.json": []byte("\ufeff" + `{"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}`),
			"1.safetensors":                []byte("1"),
			"2.safetensors":                []byte("2"),
			"bad.safetensors.index.json":   []byte(`{"weight_map": {"a": "../../refs/main"}}`),
		},
	}}
	r.head.Store(&older)
	r.cache, r.requests = startHub(t, func(w http.ResponseWriter, request *http.Request) {
		commit, name, _ := strings.Cut(strings.TrimPrefix(request.URL.Path, "/owner/repo/resolve/"), "/")
		if commit == "main" {
			commit = *r.head.Load()
		}
		data, ok := r.files[commit][name]
		if !ok {
			http.NotFound(w, request)
			return
		}
		if namesCommits {
			w.Header().Set("X-Repo-Commit", commit)
			w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
		}
		_, _ = w.Write(data)
	})
	r.folder = filepath.Join(r.cache, "models--owner--repo")
	return r
}

// expect fetches a file, and requires that it and some others beside it are those of a commit.
func (r *repository) expect(t *testing.T, commit, name string, others ...string) string {
	t.Helper()
	path, err := hub.Fetch(t.Context(), "hf://owner/repo/"+name, nil)
	require.NoError(t, err)
	snapshot := strings.TrimSuffix(path, filepath.FromSlash(name))
	for _, name := range append(others, name) {
		if got, err := os.ReadFile(snapshot + name); err != nil || !bytes.Equal(got, r.files[commit][name]) {
			t.Errorf("%s is not that of commit %.1s: %v", name, commit, err)
		}
	}
	return path
}

// move renames the cache, which also makes it one that this process has not seen.
func (r *repository) move(t *testing.T) {
	moved := filepath.Join(t.TempDir(), "moved")
	require.NoError(t, os.Rename(r.cache, moved))
	t.Setenv("HF_HUB_CACHE", moved)
	r.cache = moved
	r.folder = filepath.Join(moved, "models--owner--repo")
}

func TestADeletedModelComesBackWithItsOwnWeights(t *testing.T) {
	for _, namesCommits := range []bool{true, false} {
		r := startRepository(t, namesCommits)
		path := r.expect(t, older, "onnx/model.onnx", "onnx/weights.bin")
		r.head.Store(&newer)
		r.expect(t, older, "onnx/model.onnx", "onnx/weights.bin")
		require.NoError(t, os.Remove(path))
		r.expect(t, newer, "onnx/model.onnx", "onnx/weights.bin")
		r.move(t)
		r.expect(t, newer, "onnx/model.onnx", "onnx/weights.bin")
	}
}

func TestFilesComeFromOneCommitThoughTheBranchMoves(t *testing.T) {
	r := startRepository(t, true)
	path := r.expect(t, older, "onnx/model.onnx")
	r.head.Store(&newer)
	require.NoError(t, os.Remove(filepath.Join(filepath.Dir(path), "weights.bin")))
	r.move(t)
	r.expect(t, older, "onnx/model.onnx", "onnx/weights.bin")
	r.expect(t, older, "vocab.txt")
}

func TestAFailedUpdateKeepsTheOlderSnapshot(t *testing.T) {
	r := startRepository(t, true)
	r.expect(t, older, "vocab.txt")
	delete(r.files[newer], "onnx/weights.bin")
	r.head.Store(&newer)
	r.move(t)
	if _, err := hub.Fetch(t.Context(), "hf://owner/repo/onnx/model.onnx", nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	r.expect(t, older, "vocab.txt")
}

func TestAnIndexComesWithItsShards(t *testing.T) {
	r := startRepository(t, true)
	r.head.Store(&newer)
	r.expect(t, newer, "model.safetensors.index.json", "1.safetensors", "2.safetensors")
	expectRefusal(t, "hf://owner/repo/bad.safetensors.index.json", "outside its folder")
}

func TestLayout(t *testing.T) {
	const hashByGit = "ce013625030ba8dba906f756967f9e9ca394464a" // echo hello | git hash-object --stdin
	cache, _ := startHub(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Repo-Commit", older)
		w.Header().Set("ETag", `W/"`+hashByGit+`"`)
		_, _ = w.Write([]byte("hello\n"))
	})
	require.Must(hub.Fetch(t.Context(), "hf://owner/repo@refs/pr/1/a/b.txt", nil))
	for path, want := range map[string]string{
		"refs/refs/pr/1":                  older,
		"blobs/" + hashByGit:              "hello\n",
		"snapshots/" + older + "/a/b.txt": "hello\n",
	} {
		if got, err := os.ReadFile(filepath.Join(cache, "models--owner--repo", path)); string(got) != want {
			t.Errorf("%s holds %q, %v", path, got, err)
		}
	}
}

func TestAMirrorThatNamesTheCommitOnlyToHEAD(t *testing.T) {
	cache := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodHead {
			w.Header().Set("X-Repo-Commit", newer)
		} else if strings.Contains(r.URL.Path, newer) {
			serveFile(w, r)
		}
	})
	expectFile(t, "hf://owner/repo/file")
	require.Must(os.Stat(filepath.Join(cache, "models--owner--repo", "snapshots", newer, "file")))
}

func write(t *testing.T, path string, data []byte) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600))
}

func link(t *testing.T, target, path string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	if err := os.Symlink(filepath.FromSlash(target), path); err != nil {
		t.Skipf("needs symbolic links: %v", err)
	}
}

func TestUsesWhatOtherToolsDownloaded(t *testing.T) {
	r := startRepository(t, true)
	write(t, r.folder+"/refs/main", []byte(older))
	write(t, r.folder+"/snapshots/"+older+"/vocab.txt", r.files[older]["vocab.txt"]) // as on Windows
	for i, name := range []string{"onnx/model.onnx", "onnx/weights.bin"} {
		// Files that came by Xet lie in a store that all repositories share.
		shared := fmt.Sprintf("blobs/0%d/0%[1]d%062d", i, 0)
		blob := fmt.Sprintf("blobs/%x", sha256.Sum256(r.files[older][name]))
		write(t, filepath.Join(r.cache, shared), r.files[older][name])
		link(t, "../../"+shared, filepath.Join(r.folder, blob))
		link(t, "../../../"+blob, filepath.Join(r.folder, "snapshots", older, name))
	}
	r.expect(t, older, "vocab.txt")
	model, err := format.Open(r.expect(t, older, "onnx/model.onnx", "onnx/weights.bin"))
	require.NoError(t, err)
	require.NoError(t, model.Close())
	if r.requests.Load() != 0 {
		t.Errorf("made %d requests", r.requests.Load())
	}
}

func TestACopiedRepositoryWorksOffline(t *testing.T) {
	r := startRepository(t, true)
	r.expect(t, older, "onnx/model.onnx")
	copied := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(copied, "models--owner--repo"), os.DirFS(r.folder)))
	require.NoError(t, os.RemoveAll(r.cache))
	t.Setenv("HF_HUB_CACHE", copied)
	t.Setenv("HF_HUB_OFFLINE", "yes")
	r.requests.Store(0)
	r.expect(t, older, "onnx/model.onnx", "onnx/weights.bin")
	expectRefusal(t, "hf://owner/repo/vocab.txt", "HF_HUB_OFFLINE")
	if r.requests.Load() != 0 {
		t.Errorf("made %d requests", r.requests.Load())
	}
}

func TestWaitsForAnotherProgramsDownload(t *testing.T) {
	hash := fmt.Sprintf("%x", sha256.Sum256(content))
	cache, _ := startHub(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Linked-Etag", hash)
		serveHalf(w, r) // Only the other program can get the whole.
	})
	path := filepath.Join(cache, ".locks", "models--owner--repo", hash+".lock")
	write(t, path, nil)
	other := flock.New(path)
	require.NoError(t, other.Lock())
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	finish := sync.OnceFunc(func() {
		write(t, filepath.Join(cache, "models--owner--repo", "blobs", hash), content)
		require.NoError(t, other.Close())
	})
	path, err := hub.Fetch(ctx, name, onWrite(finish))
	if got, _ := os.ReadFile(path); err != nil || !bytes.Equal(got, content) {
		t.Errorf("got %d bytes and %v", len(got), err)
	}
}

// onWrite is told of progress.
type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestWhereTheCacheLies(t *testing.T) {
	for _, c := range []struct{ variable, value, want string }{
		{"HF_HOME", "", ".cache/huggingface/hub"},
		{"XDG_CACHE_HOME", "~/x", "x/huggingface/hub"},
		{"HF_HOME", "$HOME/h", "h/hub"},
		{"HUGGINGFACE_HUB_CACHE", "~/old", "old"},
		{"HF_HUB_CACHE", "~/new", "new"},
	} {
		startHub(t, serveFile)
		t.Setenv("HF_HUB_CACHE", "")
		t.Setenv(c.variable, c.value)
		want := filepath.Join(os.Getenv("HOME"), c.want, "models--owner--repo", "snapshots")
		if path, err := hub.Fetch(t.Context(), name, nil); !strings.HasPrefix(path, want) {
			t.Errorf("%s=%s: got %s, %v; want it in %s", c.variable, c.value, path, err, want)
		}
	}
}

func TestReferences(t *testing.T) {
	for name, want := range map[string]string{
		"hf://owner/repo@refs/pr/1/a/b":                                   "/owner/repo/resolve/refs%2Fpr%2F1/a/b",
		"hf://owner/repo@refs%2Fpr%2F1/a":                                 "/owner/repo/resolve/refs%2Fpr%2F1/a",
		"hf://owner/repo/a@2x/100%.bin":                                   "/owner/repo/resolve/main/a@2x/100%25.bin",
		"hf://gpt2/config.json":                                           "/gpt2/resolve/main/config.json",
		"hf://gpt2/onnx/config.json":                                      "/gpt2/resolve/main/onnx/config.json",
		"hf://gpt2@v1/onnx/config.json":                                   "/gpt2/resolve/v1/onnx/config.json",
		"hf://models/owner/repo/a":                                        "/owner/repo/resolve/main/a",
		"hf://datasets/owner/repo/a":                                      "/datasets/owner/repo/resolve/main/a",
		"https://huggingface.co/owner/repo/blob/main/a%20b/c":             "/owner/repo/resolve/main/a%20b/c",
		"https://huggingface.co/owner/repo/resolve/main/a?download=true":  "/owner/repo/resolve/main/a",
		"https://huggingface.co/owner/repo/resolve/refs%2Fpr%2F2/a#L1":    "/owner/repo/resolve/refs%2Fpr%2F2/a",
		"https://hf.co/gpt2/blob/main/onnx/a":                             "/gpt2/resolve/main/onnx/a",
		"https://huggingface.co/datasets/owner/repo/blob/refs/pr/3/a.bin": "/datasets/owner/repo/resolve/refs%2Fpr%2F3/a.bin",
	} {
		_, requests := startHub(t, func(w http.ResponseWriter, r *http.Request) {
			if require.Must(url.ParseRequestURI(r.RequestURI)).EscapedPath() != want {
				w.WriteHeader(http.StatusUnauthorized) // The hub's answer for a repository that it lacks.
				return
			}
			serveFile(w, r)
		})
		expectFile(t, name)
		requests.Store(0)
		if expectFile(t, name); requests.Load() != 0 {
			t.Errorf("%s was not found in the cache", name)
		}
	}
}
