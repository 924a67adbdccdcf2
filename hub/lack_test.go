package hub_test

import (
	"errors"
	"io/fs"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weft/weft/hub"
)

func TestAMissingFileIsAskedForOnce(t *testing.T) {
	var requests atomic.Int32
	startServer(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		w.Header().Set("X-Repo-Commit", strings.Repeat("a", 40))
		if strings.HasSuffix(r.URL.Path, "optional.json") {
			w.WriteHeader(http.StatusNotFound)
		} else {
			serveFile(w, r)
		}
	})
	expectFile(t, name)
	var counts [2]int32
	for i := range counts {
		if _, err := hub.Fetch(t.Context(), "hf://owner/repo/optional.json", nil); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v, want fs.ErrNotExist", err)
		}
		counts[i] = requests.Load()
	}
	if counts[0] != counts[1] {
		t.Errorf("asking again made %d requests", counts[1]-counts[0])
	}
}
