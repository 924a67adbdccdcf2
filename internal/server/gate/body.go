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

// maxProbeBytes bounds the body of a probe, which in gRPC has a model's name.
const maxProbeBytes = 4 << 10

// bodyLimit is the most bytes of the request's body, as it is sent and once it is decompressed.
func (c *Call) bodyLimit() int {
	if c.isProbe {
		return maxProbeBytes
	}
	return c.gate.MaxBodyBytes
}

// ReadBody returns the request's body, decompressed.
func (c *Call) ReadBody() ([]byte, error) {
	limit := int64(c.bodyLimit())
	if c.Request.ContentLength > limit {
		return nil, c.tooLarge()
	}
	return c.ReadAll(http.MaxBytesReader(c.writer, c.Request.Body, limit), c.Request.Header.Get("Content-Encoding"))
}

// ReadAll decompresses a part of the request. The result has the limit of a body, and is reserved like one.
func (c *Call) ReadAll(source io.Reader, encoding string) ([]byte, error) {
	body, err := decompress(encoding, source)
	if err != nil {
		return nil, c.explain(err)
	}
	data, err := io.ReadAll(&reservingReader{body: body, call: c})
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
	body  io.Reader
	call  *Call
	total int
}

func (r *reservingReader) Read(buffer []byte) (int, error) {
	n, err := r.body.Read(buffer)
	r.total += n
	if r.total > r.call.bodyLimit() {
		return 0, r.call.tooLarge()
	}
	if err := r.call.reserve(n); err != nil {
		return 0, err
	}
	return n, err
}

func (c *Call) tooLarge() error {
	return refusal.New(http.StatusRequestEntityTooLarge, "the body is larger than the limit of %d bytes", c.bodyLimit())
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
	if ended := c.Context().Err(); ended != nil {
		return ended
	}
	return refusal.Invalid("the body cannot be read: %v", err)
}
