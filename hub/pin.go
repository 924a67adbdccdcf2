package hub

import (
	"os"
	"sync"

	"golang.org/x/sync/semaphore"
)

// A pin holds this process to one snapshot of a revision, so that a model and its
// vocabulary agree though they are fetched one after the other.
type pin struct {
	turn     *semaphore.Weighted // guards the rest, and is held for a whole Fetch
	snapshot string              // "" until the first file
	given    map[string]bool     // the files that were returned from it
}

var pins sync.Map // *pin by folder and revision

func pinOf(f folder, revision string) *pin {
	p, _ := pins.LoadOrStore([2]string{string(f), revision}, &pin{turn: semaphore.NewWeighted(1)})
	return p.(*pin)
}

// snapshotFor returns the snapshot that a file must come from, or "" for any.
// Deleting a file that was returned before asks for a newer one, and so ends the pin.
func (p *pin) snapshotFor(f folder, file string) string {
	if _, err := os.Stat(f.file(p.snapshot, file)); err != nil && p.given[file] {
		return ""
	}
	return p.snapshot
}

func (p *pin) note(snapshot, file string) {
	if snapshot != p.snapshot {
		p.snapshot = snapshot
		p.given = map[string]bool{}
	}
	p.given[file] = true
}
