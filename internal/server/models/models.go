// Package models loads and warms the models of a server, and keeps a bounded queue for each.
// Which models there are is settled before the server listens, and no request changes that.
package models

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/server/metrics"
	"github.com/weft/weft/internal/server/refusal"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/text"
)

// Spec is a model to serve.
type Spec struct {
	// Name is what clients call it, and Source is its file, folder or place on the hub.
	Name, Source string
	// BatchRows is the most rows that an ONNX model takes from several requests at once. With 0 each runs alone.
	BatchRows int
}

// Options hold for all the models of a server.
type Options struct {
	// MaxQueue is the number of places in each model's queue.
	MaxQueue int
	// WarmUp bounds the time in which a model is run on ever larger batches, after its first run.
	WarmUp time.Duration
	// Dims are the symbolic sizes for which ONNX models are warmed. Others are 1.
	Dims      map[string]int
	Precision weft.Precision
	// Truncates and CacheBytes are as in package text, whose own size holds for 0.
	Truncates  bool
	CacheBytes int
}

// Model is one of a server's models.
type Model struct {
	Spec
	Metrics *metrics.Model
	// Once it is ready, it is one of these two.
	ONNX *ONNX
	Text *Text

	isReady  atomic.Bool
	maxQueue int
	mutex    sync.Mutex
	queued   int
}

// Set is all the models of a server.
type Set struct {
	options    Options
	models     []*Model
	isDraining atomic.Bool
}

// NewSet returns models that are yet to be loaded. Their names must differ.
func NewSet(specs []Spec, options Options, figures *metrics.Metrics) *Set {
	s := &Set{options: options}
	for _, spec := range specs {
		m := &Model{Spec: spec, Metrics: figures.NewModel(spec.Name), maxQueue: options.MaxQueue}
		m.Metrics.QueueLimit.Set(float64(options.MaxQueue))
		s.models = append(s.models, m)
	}
	return s
}

// Load loads and warms the models in turn. Each takes requests as soon as it is warm.
func (s *Set) Load(ctx context.Context, device *weft.Device, log *slog.Logger) error {
	for _, m := range s.models {
		start := time.Now()
		log := log.With("model", m.Name)
		log.Info("loading", "source", m.Source)
		if err := m.load(ctx, device, s.options, log); err != nil {
			return fmt.Errorf("model %s: %w", m.Name, err)
		}
		m.isReady.Store(true)
		log.Info("loaded", "seconds", time.Since(start).Seconds())
	}
	return s.checkOptionsAreUsed()
}

// checkOptionsAreUsed refuses those for ONNX files that no model has acted on.
func (s *Set) checkOptionsAreUsed() error {
	hasONNX := false
	var symbols []string
	for _, m := range s.models {
		if m.ONNX == nil {
			continue
		}
		hasONNX = true
		for _, port := range m.ONNX.Inputs() {
			symbols = append(symbols, port.Desc.Symbols...)
		}
	}
	for name := range s.options.Dims {
		if !slices.Contains(symbols, name) {
			return fmt.Errorf("--dim %s: no ONNX model's inputs have such a size", name)
		}
	}
	if s.options.Precision != "" && !hasONNX {
		return errors.New("--precision is for ONNX files, and none is served")
	}
	return nil
}

func (m *Model) load(ctx context.Context, device *weft.Device, options Options, log *slog.Logger) error {
	source, isONNX, err := resolve(ctx, m.Source)
	if err != nil {
		return err
	}
	if isONNX {
		model, err := onnx.Load(device, source, onnx.WithPrecision(options.Precision))
		if err != nil {
			return err
		}
		m.ONNX = startONNX(model, m, source, log)
		return m.ONNX.warm(ctx, options, log)
	}
	if m.BatchRows > 0 {
		return errors.New("--batch is for ONNX files; a text model always runs in batches")
	}
	textOptions := []text.Option{text.WithObserver(func(b text.Batch) { m.observeRun(b.Sequences, b.Waiting) })}
	if options.Truncates {
		textOptions = append(textOptions, text.WithTruncation())
	}
	if options.CacheBytes > 0 {
		textOptions = append(textOptions, text.WithCacheBytes(options.CacheBytes))
	}
	model, err := text.Open(ctx, device, source, textOptions...)
	if err != nil {
		return err
	}
	m.Text = &Text{Model: model, Truncates: options.Truncates}
	return m.Text.warm(ctx, options.WarmUp)
}

// observeRun leaves out the runs that warm the model.
func (m *Model) observeRun(size, waiting int) {
	if m.IsReady() {
		m.Metrics.BatchSize.Observe(float64(size))
		m.Metrics.Waiting.Set(float64(waiting))
	}
}

// Close frees the models. Load must have returned.
func (s *Set) Close() (err error) {
	for _, m := range s.models {
		if m.ONNX != nil {
			err = errors.Join(err, m.ONNX.close())
		}
		if m.Text != nil {
			err = errors.Join(err, m.Text.Close())
		}
	}
	return err
}

// All returns the models in the order that they were given.
func (s *Set) All() []*Model { return s.models }

// Find returns the model with a name, which need not be ready.
func (s *Set) Find(name string) (*Model, error) {
	var names []string
	for _, m := range s.models {
		if m.Name == name {
			return m, nil
		}
		names = append(names, m.Name)
	}
	err := refusal.New(http.StatusNotFound, "there is no model %.100q; the models are %q", name, names)
	err.Field = "model"
	err.Code = "model_not_found"
	return nil, err
}

// Drain makes the set say that it is not ready, so that balancers turn away. It still takes requests.
func (s *Set) Drain() { s.isDraining.Store(true) }

// IsDraining reports whether Drain has been called.
func (s *Set) IsDraining() bool { return s.isDraining.Load() }

// IsReady reports whether a balancer should send requests here.
func (s *Set) IsReady() bool {
	for _, m := range s.models {
		if !m.IsReady() {
			return false
		}
	}
	return !s.IsDraining()
}

// IsReady reports whether the model is loaded and warm.
func (m *Model) IsReady() bool { return m.isReady.Load() }

// Enter takes places in the queue, until Leave. A request gets in while any place is free, so that small ones
// cannot starve a large one.
func (m *Model) Enter(places int) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.queued >= m.maxQueue {
		err := refusal.New(http.StatusTooManyRequests, "the queue of %s is full, at %d; try again", m.Name, m.maxQueue)
		err.Code = "rate_limit_exceeded"
		return err
	}
	m.queued += places
	m.Metrics.Queue.Set(float64(m.queued))
	return nil
}

// Leave gives back the places of Enter.
func (m *Model) Leave(places int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.queued -= places
	m.Metrics.Queue.Set(float64(m.queued))
	if m.queued == 0 {
		m.Metrics.Waiting.Set(0)
	}
}
