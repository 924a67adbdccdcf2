package engine

import (
	"container/list"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/weft/weft/internal/language/network"
)

// pageCache says which sequences use which pages of the key-value cache.
//
// A full page is never written again, so every sequence that starts with the same tokens can share it.
// It keeps its contents after its last user has gone, until it is the page that has been idle longest and one is needed.
type pageCache struct {
	idle     list.List // of *page, longest idle first
	byPrefix map[prefixHash]*page
}

// prefixHash stands for all the tokens of a sequence up to the end of a page.
type prefixHash [sha256.Size]byte

type page struct {
	number int
	users  int
	prefix prefixHash    // once it is full
	place  *list.Element // while it is idle
}

func newPageCache(size int) *pageCache {
	c := &pageCache{byPrefix: map[prefixHash]*page{}}
	for number := range size {
		p := &page{number: number}
		p.place = c.idle.PushBack(p)
	}
	return c
}

// extended returns the hash of a prefix and one more page of tokens.
func (h prefixHash) extended(tokens []int) prefixHash {
	data := h[:]
	for _, id := range tokens[:network.PageTokens] {
		data = binary.LittleEndian.AppendUint32(data, uint32(id))
	}
	return sha256.Sum256(data)
}

func (c *pageCache) free() int { return c.idle.Len() }

func (c *pageCache) use(p *page) *page {
	if p.users++; p.users == 1 {
		c.idle.Remove(p.place)
	}
	return p
}

// take returns a page to write to. One must be free.
func (c *pageCache) take() *page {
	p := c.use(c.idle.Front().Value.(*page))
	c.withdraw(p)
	return p
}

// withdraw keeps pages from being shared any further.
func (c *pageCache) withdraw(pages ...*page) {
	for _, p := range pages {
		if c.byPrefix[p.prefix] == p {
			delete(c.byPrefix, p.prefix)
		}
	}
}

// share returns the pages that hold the start of tokens.
func (c *pageCache) share(tokens []int) (pages []*page) {
	var prefix prefixHash
	for ; len(tokens) >= network.PageTokens; tokens = tokens[network.PageTokens:] {
		prefix = prefix.extended(tokens)
		if c.byPrefix[prefix] == nil {
			break
		}
		pages = append(pages, c.use(c.byPrefix[prefix]))
	}
	return pages
}

// publish lets others share the pages that have been filled by the tokens from start on.
func (c *pageCache) publish(pages []*page, tokens []int, start int) {
	for i := start / network.PageTokens; i < len(tokens)/network.PageTokens; i++ {
		var before prefixHash
		if i > 0 {
			before = pages[i-1].prefix
		}
		pages[i].prefix = before.extended(tokens[i*network.PageTokens:])
		c.byPrefix[pages[i].prefix] = pages[i]
	}
}

// release gives up a sequence's pages. Its last are the first to be taken again, as they are of no use without its first.
func (c *pageCache) release(pages []*page) {
	for _, p := range slices.Backward(pages) {
		if p.users--; p.users > 0 {
			continue
		}
		if c.byPrefix[p.prefix] == p {
			p.place = c.idle.PushBack(p)
		} else {
			p.place = c.idle.PushFront(p)
		}
	}
}
