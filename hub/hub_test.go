package hub_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft/hub"
	"github.com/weft/weft/internal/test/require"
)

const name = "hf://owner/repo/onnx/modèle #1.onnx"

var content = bytes.Repeat([]byte("\x00weights"), 20000)

func serveFile(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

func serveHalf(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", fmt.Sprint(len(content)))
	_, _ = w.Write(content[:len(content)/2])
}

func serveStatus(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

// startHub serves the nth request by the nth handler, or the last, and returns an empty cache's folder.
// It is a plain file server that does not know HEAD.
func startHub(t *testing.T, handlers ...http.HandlerFunc) (cache string, requests *atomic.Int32) {
	requests = &atomic.Int32{}
	return startServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodHead {
			w.WriteHeader(http.StatusNotImplemented)
			return
		}
		handlers[min(int(requests.Add(1)), len(handlers))-1](w, r)
	}), requests
}

func startServer(t *testing.T, handler http.HandlerFunc) (cache string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	for _, setting := range os.Environ() {
		variable, _, _ := strings.Cut(setting, "=")
		for _, prefix := range []string{"HF_", "HUGGING", "TRANSFORMERS_", "XDG_"} {
			if strings.HasPrefix(variable, prefix) {
				t.Setenv(variable, "")
			}
		}
	}
	home := t.TempDir()
	cache = filepath.Join(home, "cache")
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	t.Setenv("HF_HUB_CACHE", cache)
	t.Setenv("HF_ENDPOINT", server.URL+"/")
	return cache
}

func expectFile(t *testing.T, name string) {
	t.Helper()
	path, err := hub.Fetch(t.Context(), name, nil)
	if got, _ := os.ReadFile(path); err != nil || !bytes.Equal(got, content) {
		t.Errorf("got %d bytes and %v, want the file's %d", len(got), err, len(content))
	}
}

func expectRefusal(t *testing.T, name, want string) {
	t.Helper()
	if _, err := hub.Fetch(t.Context(), name, nil); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want an error with %q", name, err, want)
	}
}

func TestDownloadsOnceWithProgress(t *testing.T) {
	_, requests := startHub(t, func(w http.ResponseWriter, r *http.Request) {
		if want := "/owner/repo/resolve/main/onnx/modèle #1.onnx"; r.URL.Path != want {
			t.Errorf("asked for %q, want %q", r.URL.Path, want)
		}
		serveFile(w, r)
	})
	var bar bytes.Buffer
	if _, err := hub.Fetch(t.Context(), name, &bar); err != nil || !strings.Contains(bar.String(), "100%") {
		t.Fatalf("got %v and the bar %q", err, &bar)
	}
	if expectFile(t, name); requests.Load() != 1 {
		t.Errorf("made %d requests, want 1", requests.Load())
	}
}

func TestADamagedCacheIsMended(t *testing.T) {
	_, requests := startHub(t, serveFile)
	path := require.Must(hub.Fetch(t.Context(), name, nil))
	if _, err := os.Readlink(path); err != nil {
		t.Skip("needs symbolic links")
	}
	for i, damaged := range [][]byte{nil, content[:100], bytes.Replace(content, []byte("w"), []byte("v"), 1)} {
		require.NoError(t, os.WriteFile(path, damaged, 0o600))
		if expectFile(t, name); int(requests.Load()) != i+2 {
			t.Errorf("damage %d: %d requests", i, requests.Load())
		}
	}
}

// A file in the folder's place stops even root from writing.
func TestAnUnwritableCacheIsNamed(t *testing.T) {
	cache, _ := startHub(t, serveFile)
	require.NoError(t, os.WriteFile(cache, nil, 0o600))
	expectRefusal(t, name, cache)
}

func TestSurvives(t *testing.T) {
	for what, handlers := range map[string][]http.HandlerFunc{
		"a cut connection":            {serveHalf, serveFile},
		"a cut connection, no ranges": {serveHalf, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) }},
		"429 and 503":                 {serveStatus(429), serveStatus(503), serveFile},
	} {
		t.Run(what, func(t *testing.T) {
			startHub(t, handlers...)
			expectFile(t, name)
		})
	}
}

func TestTokenStaysWithTheHub(t *testing.T) {
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Authorization"); got != "" {
			t.Errorf("the redirect's target got %q", got)
		}
		serveFile(w, r)
	}))
	defer storage.Close()
	startHub(t, func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Authorization"); got != "Bearer made-up" || !strings.Contains(r.URL.Path, "/resolve/v2/") {
			t.Errorf("the hub got %q for %s", got, r.URL.Path)
		}
		w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		http.Redirect(w, r, storage.URL, http.StatusFound)
	})
	t.Setenv("HF_TOKEN", "made-up")
	expectFile(t, "hf://owner/repo@v2/model.onnx")
}

func TestBrokenDownloadsAreNotKept(t *testing.T) {
	withHeader := func(key, value string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { w.Header().Set(key, value); serveFile(w, r) }
	}
	for want, handlers := range map[string][]http.HandlerFunc{
		"connection was cut": {serveHalf},
		"SHA-256":            {withHeader("X-Linked-Etag", strings.Repeat("0", 64))},
		"web page":           {withHeader("Content-Type", "text/html")},
		"changed":            {serveHalf, withHeader("ETag", `"new"`)},
		"HF_TOKEN":           {serveStatus(401)},
		"404":                {serveStatus(404)},
	} {
		t.Run(want, func(t *testing.T) {
			cache, _ := startHub(t, handlers...)
			expectRefusal(t, name, want)
			if err := filepath.WalkDir(filepath.Dir(cache), func(path string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() && filepath.Ext(path) != ".lock" {
					return fmt.Errorf("%s was left behind", path)
				}
				return err
			}); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestCancelEndsAPause(t *testing.T) {
	startHub(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "60")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := hub.Fetch(ctx, name, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestASilentConnectionIsGivenUp(t *testing.T) {
	neverAnswer := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	stopHalfWay := func(w http.ResponseWriter, r *http.Request) {
		serveHalf(w, r)
		_ = http.NewResponseController(w).Flush()
		neverAnswer(w, r)
	}
	startHub(t, neverAnswer, stopHalfWay, serveFile)
	t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.2")
	expectFile(t, name)

	startHub(t, neverAnswer)
	t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.01")
	expectRefusal(t, name, "silent for 10ms")
}

func TestRateLimitSetsThePause(t *testing.T) {
	limited := func(seconds int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("RateLimit", fmt.Sprintf(`"resolvers";r=0;t=%d`, seconds))
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}
	startHub(t, limited(0), serveFile)
	start := time.Now()
	if expectFile(t, name); time.Since(start) < time.Second {
		t.Errorf("asked again after %v", time.Since(start))
	}
	startHub(t, limited(3599))
	expectRefusal(t, name, "try again in 1h")
}

func TestTheTokenOfALoginIsUsed(t *testing.T) {
	for variable, want := range map[string]string{
		"HF_UNRELATED":                  "Bearer from-the-file",
		"HF_TOKEN":                      "Bearer 1",
		"HF_TOKEN_PATH":                 "",
		"HF_HUB_DISABLE_IMPLICIT_TOKEN": "",
	} {
		startHub(t, func(w http.ResponseWriter, r *http.Request) {
			if got := r.Header.Get("Authorization"); got != want {
				t.Errorf("with %s: got %q, want %q", variable, got, want)
			}
			serveFile(w, r)
		})
		write(t, filepath.Join(os.Getenv("HOME"), ".cache", "huggingface", "token"), []byte("from-the-file\r\n"))
		t.Setenv(variable, "1")
		expectFile(t, name)
	}
}

func TestTwoAtOnce(t *testing.T) {
	startHub(t, serveFile)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() { expectFile(t, name) })
	}
	group.Wait()
}

func TestNames(t *testing.T) {
	_, requests := startHub(t, serveFile)
	for _, bad := range []string{
		"hf://owner", "hf://owner//file", "hf://owner/repo/../../../../file", "hf://owner/repo/", "hf://owner/repo@../file",
		"hf://owner/repo@..%2F..%2Fx/file", "hf://a--b/file", "https://huggingface.co/owner/repo/blob/main/%2E%2E/file",
	} {
		expectRefusal(t, bad, "hf://OWNER/REPO/PATH")
	}
	expectRefusal(t, "https://huggingface.co/owner/repo/tree/main", "the link of one file")
	expectRefusal(t, "https://example.invalid/owner/repo/blob/main/file", "neither huggingface.co nor")
	if path, err := hub.Fetch(t.Context(), "local/model.onnx", nil); path != "local/model.onnx" || err != nil || requests.Load() != 0 {
		t.Errorf("got %q, %v after %d requests", path, err, requests.Load())
	}
}
