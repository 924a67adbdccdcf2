package exec

import (
	"runtime"
	"slices"
	"sync"

	"github.com/weft/weft/internal/runtime/weights"
)

// Shared is the device memory that all the programs of one model have in common. The
// zero value is ready. It needs no closing, as it holds nothing once its programs are closed.
type Shared struct {
	Weights    weights.Store
	workspaces workspaces
}

// mostIdle is how many instances of a segment, and how many workspaces of a model, are kept between runs.
func mostIdle() int { return 2 * runtime.GOMAXPROCS(0) }

// workspaces lends each run the memory for its temporaries. A model thus
// needs one for each run in progress, and not one for each of its programs.
type workspaces struct {
	mu   sync.Mutex
	idle []*workspace
}

// take returns a workspace, which may be empty. It prefers the one that the caller had last, which its recordings name.
func (w *workspaces) take(last *workspace) *workspace {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.idle) == 0 {
		return &workspace{}
	}
	at := slices.Index(w.idle, last)
	if at < 0 {
		at = len(w.idle) - 1
	}
	b := w.idle[at]
	w.idle = slices.Delete(w.idle, at, at+1)
	return b
}

func (w *workspaces) put(b *workspace) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.idle) < mostIdle() {
		w.idle = append(w.idle, b)
	} else {
		b.release()
	}
}

// drain frees the workspaces that no run is using.
func (w *workspaces) drain() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, b := range w.idle {
		b.release()
	}
	w.idle = nil
}
