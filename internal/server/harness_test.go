package server

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/internal/server/models"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
)

var (
	// affine gives a*counts + [10 20], and loop takes as many turns as it is told.
	affine     = models.Spec{Name: "affine", Source: "../../cmd/weft/testdata/affine", BatchRows: 4}
	loop       = models.Spec{Name: "loop", Source: "../test/reliability/testdata/loop.onnx"}
	bert       = models.Spec{Name: "bert", Source: "../../text/testdata/bert"}
	reranker   = models.Spec{Name: "reranker", Source: "../../text/testdata/bert-reranker"}
	classifier = models.Spec{Name: "classifier", Source: "../../text/testdata/distilbert-classifier"}
	llama      = models.Spec{Name: "org/llama", Source: "../../text/testdata/llama"}
)

const (
	counts       = `{"name":"a=b/ü: 1","datatype":"INT64","shape":[1,1],"data":[3]}`
	affineInputs = `"inputs":[{"name":"a","datatype":"FP32","shape":[1,2],"data":[1,2]},` + counts + `]`
	endlessLoop  = `{"inputs":[{"name":"turns","datatype":"INT64","shape":[],"data":[4000000000000000000]}]}`
)

func configOf(specs ...models.Spec) Config {
	return Config{
		Models:       specs,
		Loading:      models.Options{MaxQueue: 256, CacheBytes: 64 << 10},
		Limits:       gate.Options{MaxBodyBytes: 1 << 20, ClientTimeout: time.Minute, RequestTimeout: time.Minute},
		DrainTimeout: time.Minute,
		Log:          slog.New(slog.DiscardHandler),
	}
}

// running is a server on a loopback port.
type running struct {
	*testing.T
	address string
	client  *http.Client
	drain   chan struct{}
	wait    func() error // for Run to return
	log     lockedBuffer
}

type lockedBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(data)
}

func (b *lockedBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.text.String()
}

// start returns once the server is ready.
func start(t *testing.T, c Config) *running {
	r := startOn(t, wefttest.Open(t, "cpu"), c)
	r.await("/v2/health/ready", "true")
	return r
}

func startOn(t *testing.T, device *weft.Device, c Config) *running {
	listener := require.Must(net.Listen("tcp", "127.0.0.1:0"))
	r := &running{T: t, address: listener.Addr().String(), drain: make(chan struct{})}
	r.client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	c.Log = slog.New(slog.NewJSONHandler(&r.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	ended := make(chan error, 1)
	go func() { ended <- Run(t.Context(), device, listener, r.drain, c) }()
	r.wait = sync.OnceValue(func() error { return <-ended })
	t.Cleanup(func() { _ = r.wait() })
	return r
}

// send gets a path if there is no body. Headers are names and values in turn. A failure has the status 0.
func (r *running) send(ctx context.Context, path, body string, headers ...string) (status int, answer string) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request := require.Must(http.NewRequestWithContext(ctx, method, "http://"+r.address+path, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := r.client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(data)
}

func (r *running) expect(status int, words, path, body string, headers ...string) {
	r.Helper()
	if got, answer := r.send(r.Context(), path, body, headers...); got != status || !strings.Contains(answer, words) {
		r.Errorf("%s with %.300s\n got %d %.500s\nwant %d and %s", path, body, got, answer, status, words)
	}
}

// await gets a path until the answer has some words.
func (r *running) await(path, words string) {
	r.Helper()
	answer := ""
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if _, answer = r.send(r.Context(), path, ""); strings.Contains(answer, words) {
			return
		}
	}
	r.Fatalf("%s never had %s:\n%s\n%s", path, words, answer, &r.log)
}
