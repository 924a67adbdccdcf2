package gate

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/weft/weft/internal/server/refusal"
)

// largestBodies is how many bodies of the greatest size a server holds at once. Any number of clients thus take
// bounded memory.
const largestBodies = 16

// ReadBody returns the request's body, decompressed.
func (c *Call) ReadBody() ([]byte, error) {
	limit := int64(c.gate.MaxBodyBytes)
	if c.Request.ContentLength > limit {
		return nil, c.tooLarge()
	}
	return c.ReadAll(http.MaxBytesReader(c.writer, c.Request.Body, limit), c.Request.Header.Get("Content-Encoding"))
}

// ReadAll decompresses a part of the request. It counts towards the body's limits until the call ends.
func (c *Call) ReadAll(source io.Reader, encoding string) ([]byte, error) {
	body, err := decompress(encoding, source)
	if err != nil {
		return nil, c.explain(err)
	}
	data, err := io.ReadAll(reservingReader{body, c})
	if err != nil {
		return nil, c.explain(err)
	}
	return data, nil
}

func decompress(encoding string, body io.Reader) (io.Reader, error) {
	switch strings.ToLower(encoding) {
	case "", "identity":
		return body, nil
	case "gzip":
		return gzip.NewReader(body)
	case "deflate":
		return zlib.NewReader(body)
	}
	return nil, refusal.New(http.StatusUnsupportedMediaType, "the compression %.20q is not gzip or deflate", encoding)
}

// reservingReader counts bytes as they come, so that a client cannot hold memory by promising a large body.
type reservingReader struct {
	body io.Reader
	call *Call
}

func (r reservingReader) Read(buffer []byte) (int, error) {
	n, err := r.body.Read(buffer)
	if r.call.bodyBytes+n > r.call.gate.MaxBodyBytes {
		return 0, r.call.tooLarge()
	}
	if err := r.call.reserve(n); err != nil {
		return 0, err
	}
	return n, err
}

// reserve counts bytes among those of all the bodies that the server holds, until the call ends.
func (c *Call) reserve(bytes int) error {
	c.bodyBytes += bytes
	limit := int64(c.gate.MaxBodyBytes) * largestBodies
	if c.gate.holdBytes(bytes) > limit {
		return refusal.New(http.StatusTooManyRequests, "the server holds its limit of %d bytes of requests; try again", limit)
	}
	return nil
}

// holdBytes returns the new total.
func (g *Gate) holdBytes(more int) int64 {
	total := g.bodyBytes.Add(int64(more))
	g.metrics.BodyBytes.Add(float64(more))
	return total
}

func (c *Call) tooLarge() error {
	return refusal.New(http.StatusRequestEntityTooLarge, "the body is larger than the limit of %d bytes", c.gate.MaxBodyBytes)
}

func (c *Call) explain(err error) error {
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		return refused
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return c.tooLarge()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return refusal.New(http.StatusRequestTimeout, "the body did not arrive within %v", c.gate.ClientTimeout)
	}
	return refusal.Invalid("the body cannot be read: %v", err)
}
