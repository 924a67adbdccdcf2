// Package gate is what every request passes, whatever its protocol: the key, the limits, the queue, the log and the metrics.
package gate

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/server/metrics"
	"github.com/weft/weft/internal/server/models"
	"github.com/weft/weft/internal/server/refusal"
)

// Options are a server's key and limits.
type Options struct {
	// Key is what clients give as a bearer token. If it is empty, they need none.
	Key string
	// MaxBodyBytes bounds a request's body, both as it is sent and once it is decompressed.
	MaxBodyBytes int
	// ClientTimeout bounds the time to send a request, and to take each part of an answer.
	ClientTimeout time.Duration
	// RequestTimeout bounds a request from its headers to the end of its answer.
	RequestTimeout time.Duration
}

// Gate routes requests to the protocols.
type Gate struct {
	Options
	Models *models.Set

	metrics    *metrics.Metrics
	log        *slog.Logger
	mux        http.ServeMux
	inProgress sync.RWMutex // Each request holds it for reading.

	budget   sync.Mutex
	reserved int64 // bytes, by all requests together
}

// New returns a gate with no routes.
func New(options Options, set *models.Set, figures *metrics.Metrics, log *slog.Logger) *Gate {
	return &Gate{Options: options, Models: set, metrics: figures, log: log}
}

// Route is one endpoint.
type Route struct {
	// Pattern is for [http.ServeMux], and Name for logs and metrics.
	Pattern, Name string
	// IsProbe is for health and metrics, which need no key, and are not logged or counted.
	IsProbe bool
	// Serve answers, or returns an error for Refuse to send.
	Serve  func(*Call) error
	Refuse func(*Call, *refusal.Error)
}

// Add adds a route.
func (g *Gate) Add(route Route) {
	g.mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { g.serve(route, w, r) })
}

// ServeHTTP answers a request.
func (g *Gate) ServeHTTP(w http.ResponseWriter, r *http.Request) { g.mux.ServeHTTP(w, r) }

// Wait returns once no request is in progress.
func (g *Gate) Wait() {
	g.inProgress.Lock()
	defer g.inProgress.Unlock()
}

func (g *Gate) serve(route Route, w http.ResponseWriter, r *http.Request) {
	g.inProgress.RLock()
	defer g.inProgress.RUnlock()
	ctx, cancel := context.WithTimeout(r.Context(), g.RequestTimeout)
	defer cancel()
	c := &Call{Request: r.WithContext(ctx), Start: time.Now(), gate: g, writer: w, isProbe: route.IsProbe}
	err := fault.Guard(func() error {
		if !route.IsProbe {
			if err := g.authorise(r); err != nil {
				return err
			}
		}
		return route.Serve(c)
	})
	c.release()
	if err != nil {
		refuse(route, c, c.Fail(err))
	}
	if !route.IsProbe {
		g.record(route, c)
	}
	if err != nil && r.ProtoMajor == 1 {
		// Most clients read no answer until they have sent their whole body, and would see only a broken connection.
		// The time that a client has for its request bounds this.
		c.Flush()
		if _, err := io.Copy(io.Discard, r.Body); err != nil {
			panic(http.ErrAbortHandler) // It closes the connection, whose next bytes would be no request.
		}
	}
}

func refuse(route Route, c *Call, err *refusal.Error) {
	// Otherwise net/http would wait for the body before it sent the refusal.
	_ = http.NewResponseController(c.writer).EnableFullDuplex()
	switch err.Status {
	case http.StatusUnauthorized:
		c.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusRequestTimeout, http.StatusRequestEntityTooLarge:
		if c.Request.ProtoMajor == 1 {
			c.Header().Set("Connection", "close")
		}
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		c.Header().Set("Retry-After", "1")
	}
	route.Refuse(c, err)
}

func (g *Gate) authorise(r *http.Request) error {
	if g.Key == "" {
		// Any page in the user's browser can post to loopback.
		if new(http.CrossOriginProtection).Check(r) != nil {
			return refusal.New(http.StatusForbidden, "a server with no API key takes no requests from other sites' pages")
		}
		return nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Hashes have one length, so the time tells nothing of the key's.
	given := sha256.Sum256([]byte(strings.TrimSpace(token)))
	wanted := sha256.Sum256([]byte(g.Key))
	if strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(given[:], wanted[:]) == 1 {
		return nil
	}
	err := refusal.New(http.StatusUnauthorized, "the API key is missing or wrong; send the header Authorization: Bearer KEY")
	err.Code = "invalid_api_key"
	return err
}

// record takes nothing from the request itself, since that may hold a user's text.
func (g *Gate) record(route Route, c *Call) {
	took := time.Since(c.Start)
	status := http.StatusOK
	if c.failure != nil {
		status = c.failure.Status
	}
	model := ""
	if c.model != nil {
		model = c.model.Name
	}
	g.metrics.ObserveRequest(route.Name, model, status, took)

	level := slog.LevelInfo
	attributes := []slog.Attr{
		slog.String("route", route.Name), slog.String("model", model),
		slog.Int("status", status), slog.Float64("seconds", took.Seconds()),
	}
	if c.inputTokens > 0 {
		attributes = append(attributes, slog.Int("input_tokens", c.inputTokens), slog.Int("output_tokens", c.outputTokens))
	}
	if c.failure != nil && c.failure.Cause != nil {
		level = slog.LevelError
		attributes = append(attributes, slog.String("error", c.failure.Cause.Error()))
	}
	g.log.LogAttrs(context.Background(), level, "request", attributes...)
}
