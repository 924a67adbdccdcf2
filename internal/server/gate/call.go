package gate

import (
	"context"
	"net/http"
	"time"

	"github.com/weft/weft/internal/server/models"
	"github.com/weft/weft/internal/server/refusal"
)

// Call is a request in progress, and the [http.ResponseWriter] of its answer. It is for one goroutine.
type Call struct {
	Request *http.Request
	Start   time.Time

	gate      *Gate
	writer    http.ResponseWriter
	isProbe   bool
	hasHeader bool
	failure   *refusal.Error
	model     *models.Model
	places    int   // in the model's queue
	share     int64 // of the gate's budget, in bytes

	inputTokens, outputTokens int
}

// Context ends when the client goes away, or the request's time is up.
func (c *Call) Context() context.Context { return c.Request.Context() }

// Model returns the model with a name, if it is ready, and counts the request as that model's.
func (c *Call) Model(name string) (*models.Model, error) {
	m, err := c.gate.Models.Find(name)
	if err != nil {
		return nil, err
	}
	c.model = m
	if !m.IsReady() {
		return nil, refusal.New(http.StatusServiceUnavailable, "the model %s is still loading", m.Name)
	}
	return m, nil
}

// Enter takes places in the queue of the call's model, until the answer is written.
func (c *Call) Enter(places int) error {
	if err := c.model.Enter(places); err != nil {
		return err
	}
	c.places += places
	return nil
}

func (c *Call) release() {
	if c.places > 0 {
		c.model.Leave(c.places)
	}
	c.releaseShare()
}

// CountTokens adds to the tokens that the call's model has read and made.
func (c *Call) CountTokens(input, output int) {
	c.inputTokens += input
	c.outputTokens += output
	c.model.Metrics.InputTokens.Add(float64(input))
	c.model.Metrics.OutputTokens.Add(float64(output))
}

// Fail records why the request has failed, unless that is known, and returns what to tell the client.
func (c *Call) Fail(err error) *refusal.Error {
	if c.failure == nil {
		c.failure = refusal.Of(err)
	}
	return c.failure
}

// HasHeader reports whether the answer has begun, so that its status cannot change.
func (c *Call) HasHeader() bool { return c.hasHeader }

// Header returns the answer's.
func (c *Call) Header() http.Header { return c.writer.Header() }

// WriteHeader begins the answer. During a drain it asks the client to take its next request elsewhere.
func (c *Call) WriteHeader(status int) {
	if c.hasHeader {
		return
	}
	c.hasHeader = true
	if c.gate.Models.IsDraining() {
		c.Header().Set("Connection", "close") // HTTP/2 sends GOAWAY for this.
	}
	c.setDeadline(time.Now().Add(c.gate.ClientTimeout))
	c.writer.WriteHeader(status)
}

// Write adds to the answer. It fails if the client is too slow to take it.
func (c *Call) Write(data []byte) (written int, err error) {
	const partBytes = 1 << 20
	c.WriteHeader(http.StatusOK)
	for written < len(data) && err == nil {
		c.setDeadline(time.Now().Add(c.gate.ClientTimeout))
		var n int
		n, err = c.writer.Write(data[written:min(written+partBytes, len(data))])
		written += n
	}
	return written, c.failIfGone(err)
}

// Flush sends what has been written. The wait for the next part is the model's, and does not count against the client.
func (c *Call) Flush() {
	c.WriteHeader(http.StatusOK)
	if c.failIfGone(http.NewResponseController(c.writer).Flush()) == nil {
		c.setDeadline(time.Time{})
	}
}

func (c *Call) setDeadline(deadline time.Time) {
	_ = http.NewResponseController(c.writer).SetWriteDeadline(deadline) // If the connection is broken, the write says so.
}

func (c *Call) failIfGone(err error) error {
	if err == nil {
		return nil
	}
	return c.Fail(refusal.New(refusal.StatusClientGone, "the client did not take the answer"))
}
