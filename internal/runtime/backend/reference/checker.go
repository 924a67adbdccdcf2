package reference

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/interp"
)

var errUndefined = errors.New("uninitialised: nothing has written it")

// A stamp says when and by whom an access was made: the machine's epoch, then
// a bit for "other threads too", then the thread. Zero is no access.
type stamp uint64

const (
	threadBits       = 20
	several    stamp = 1 << threadBits
	epochShift       = threadBits + 1
)

func (s stamp) thread() int { return int(s % several) }

// cell is what is known of the accesses to one granule.
type cell struct{ read, write, atomic stamp }

// history holds the cells of a range of memory, in pages that are made when they are first touched.
type history struct {
	granule int
	pages   []*[pageCells]cell
}

const pageCells = 256

func newHistory(size, granule int) *history {
	return &history{granule, make([]*[pageCells]cell, size/granule/pageCells+1)}
}

func (h *history) cell(i uint) *cell {
	page := &h.pages[i/pageCells]
	if *page == nil {
		*page = new([pageCells]cell)
	}
	return &(*page)[i%pageCells]
}

// checker watches one dispatch.
type checker struct {
	kernel     *checkedProgram
	machine    *interp.Machine
	locals     []*watcher
	groupStart stamp // older stamps come from other groups
}

func newChecker(k *checkedProgram, m *interp.Machine, spans []backend.Span) *checker {
	c := &checker{kernel: k, machine: m}
	watchers := make([]*watcher, len(spans))
	for i, span := range spans {
		w := &watcher{checker: c, memory: span.Memory.(*memory).slice(span.Offset, span.Size)}
		if !hasUndefined(w.undefined) {
			w.undefined = nil
		}
		watchers[i] = w
	}
	c.shareHistories(watchers, spans)
	for i, w := range watchers {
		m.Buffers[i] = interp.Memory{Bytes: w.data}
		if w.undefined != nil || w.history != nil {
			m.Buffers[i].Watcher = w
		}
	}
	for i, local := range k.source.Locals {
		data := m.Locals[i].Bytes
		w := &watcher{checker: c, memory: memory{data, make([]byte, len(data))}, local: true}
		if local.Space == ir.Shared && k.source.Model == ir.Threads {
			w.history = newHistory(len(data), k.granule(local))
		}
		m.Locals[i].Watcher = w
		c.locals = append(c.locals, w)
	}
	return c
}

// shareHistories gives the bindings of one allocation one history, if any of them can race.
func (c *checker) shareHistories(watchers []*watcher, spans []backend.Span) {
	buffers := c.kernel.source.Buffers
	granules, histories := map[backend.Memory]int{}, map[backend.Memory]*history{}
	var racing []int
	for i, span := range spans {
		if slices.ContainsFunc(buffers, func(b *ir.Memory) bool { return !b.ReadOnly && span.Overlaps(spans[b.Index]) }) {
			racing = append(racing, i)
			if granule := c.kernel.granule(buffers[i]); granules[span.Memory] == 0 || granule < granules[span.Memory] {
				granules[span.Memory] = granule
			}
		}
	}
	for m, granule := range granules {
		histories[m] = newHistory(m.Size(), granule)
	}
	for _, i := range racing {
		watchers[i].history, watchers[i].base = histories[spans[i].Memory], spans[i].Offset
	}
}

func (c *checker) startGroup() {
	c.groupStart = stamp(c.machine.Epoch()+1) << epochShift
	for _, w := range c.locals {
		markUndefined(w.undefined)
	}
}

func markUndefined(flags []byte) {
	if len(flags) > 0 {
		flags[0] = 0xff
	}
	for done := 1; done < len(flags); {
		done += copy(flags[done:], flags[:done])
	}
}

func hasUndefined(flags []byte) bool { return bytes.IndexByte(flags, 0xff) >= 0 }

// watcher checks the accesses through one memory of a kernel.
type watcher struct {
	*checker
	memory
	history *history // nil if nothing can race
	base    int      // where the memory starts in history
	local   bool
}

func (w *watcher) now(thread int) stamp {
	return stamp(w.machine.Epoch())<<epochShift | stamp(thread)
}

func (w *watcher) fromOtherGroup(earlier stamp) bool {
	return earlier != 0 && earlier < w.groupStart && !w.local && !w.kernel.fenced
}

// unordered reports whether another thread's access may happen at the same time as this one.
func (w *watcher) unordered(earlier, now stamp) bool {
	return earlier != now && earlier>>epochShift == now>>epochShift || w.fromOtherGroup(earlier)
}

// note adds an access to those of its kind, keeping the one that is most likely to race.
func (w *watcher) note(kind *stamp, now stamp) {
	switch {
	case !w.unordered(*kind, now):
		*kind = now
	case *kind >= w.groupStart:
		*kind |= several
	}
}

func (w *watcher) race(verb string, earlier, now stamp) error {
	switch {
	case earlier < w.groupStart && w.kernel.source.Model == ir.Range:
		return fmt.Errorf("race: another chunk %s it", verb)
	case earlier < w.groupStart:
		return fmt.Errorf("race: thread %v of another group %s it", w.machine.ThreadPosition(earlier.thread()), verb)
	case earlier.thread() == now.thread():
		return fmt.Errorf("race: another thread %s it, with no barrier between", verb)
	}
	return fmt.Errorf("race: thread %v %s it, with no barrier between", w.machine.ThreadPosition(earlier.thread()), verb)
}

// cells returns the range of cells that an access covers.
func (w *watcher) cells(offset, size int) (first, end uint) {
	if w.history == nil {
		return 0, 0
	}
	shift := w.history.granule / 2 // the logarithm of 1, 2 or 4
	return uint(w.base+offset) >> shift, uint(w.base+offset+size-1)>>shift + 1
}

func (w *watcher) checkDefined(offset, size int) error {
	if w.undefined != nil && hasUndefined(w.undefined[offset:offset+size]) {
		return errUndefined
	}
	return nil
}

func (w *watcher) Read(thread, offset, size int) error {
	now := w.now(thread)
	for i, end := w.cells(offset, size); i < end; i++ {
		c := w.history.cell(i)
		if w.unordered(c.write, now) {
			return w.race("writes", c.write, now)
		}
		w.note(&c.read, now)
	}
	return w.checkDefined(offset, size)
}

// Atomic does not race with plain reads, since a compare-and-exchange loop starts with one.
func (w *watcher) Atomic(thread, offset, size int) error {
	now := w.now(thread)
	for i, end := w.cells(offset, size); i < end; i++ {
		c := w.history.cell(i)
		if w.unordered(c.write, now) {
			return w.race("writes", c.write, now)
		}
		w.note(&c.atomic, now)
	}
	return w.checkDefined(offset, size)
}

// Write lets threads race to store what is there already, as when several set one flag.
func (w *watcher) Write(thread, offset int, data []byte) error {
	harmless := w.history == nil || bytes.Equal(data, w.data[offset:offset+len(data)]) && w.checkDefined(offset, len(data)) == nil
	if w.undefined != nil {
		clear(w.undefined[offset : offset+len(data)])
	}
	return w.change(thread, offset, len(data), harmless)
}

func (w *watcher) Invalidate(thread, offset, size int) error {
	if w.undefined != nil {
		markUndefined(w.undefined[offset : offset+size])
	}
	return w.change(thread, offset, size, false)
}

func (w *watcher) change(thread, offset, size int, harmless bool) error {
	now := w.now(thread)
	for i, end := w.cells(offset, size); i < end; i++ {
		c := w.history.cell(i)
		switch {
		case harmless:
		case w.unordered(c.write, now):
			return w.race("writes", c.write, now)
		case w.unordered(c.read, now):
			return w.race("reads", c.read, now)
		case w.unordered(c.atomic, now):
			return w.race("atomically changes", c.atomic, now)
		}
		w.note(&c.write, now)
	}
	return nil
}
