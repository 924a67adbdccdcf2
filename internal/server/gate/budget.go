package gate

import (
	"bytes"
	"net/http"

	"github.com/weft/weft/internal/server/refusal"
)

const (
	// largestBodies is the budget of all requests together, in bodies of the greatest size.
	largestBodies = 16
	// numberBytes is what a number takes once it is decoded. It may have been sent in one byte.
	numberBytes = 8
)

// ReserveNumbers takes room in the budget for so many numbers, before they are decoded and until the call ends.
func (c *Call) ReserveNumbers(count int) error { return c.reserve(count * numberBytes) }

// ReserveJSON is [Call.ReserveNumbers] for all that a JSON text may hold.
func (c *Call) ReserveJSON(text []byte) error {
	return c.ReserveNumbers(bytes.Count(text, []byte(",")))
}

// reserve takes bytes of the budget until the call ends. A call that finds no room gives up its share in the same step,
// so that large requests which arrive together cannot all refuse each other.
func (c *Call) reserve(size int) error {
	if c.isProbe {
		return nil // A busy server is alive, and clients with no key must not use up the budget.
	}
	g := c.gate
	limit := int64(g.MaxBodyBytes) * largestBodies
	g.budget.Lock()
	defer g.budget.Unlock()
	if g.reserved+int64(size) > limit {
		c.setShare(0)
		return refusal.New(http.StatusTooManyRequests, "the server holds its limit of %d bytes of requests; try again", limit)
	}
	c.setShare(c.share + int64(size))
	return nil
}

func (c *Call) releaseShare() {
	c.gate.budget.Lock()
	defer c.gate.budget.Unlock()
	c.setShare(0)
}

// setShare needs the budget's lock.
func (c *Call) setShare(size int64) {
	c.gate.reserved += size - c.share
	c.share = size
	c.gate.metrics.BodyBytes.Set(float64(c.gate.reserved))
}
