// Package metrics keeps a server's figures for Prometheus. No label takes its value from a request.
package metrics

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weft/weft"
)

var (
	secondsBuckets = prometheus.ExponentialBuckets(0.0005, 2, 20) // up to 262 s
	batchBuckets   = prometheus.ExponentialBuckets(1, 2, 11)
)

// Metrics is those of one server.
type Metrics struct {
	// BodyBytes is the size of all the requests that the server holds.
	BodyBytes prometheus.Gauge

	registry *prometheus.Registry
	requests *prometheus.CounterVec
	latency  *prometheus.HistogramVec
}

// New returns the metrics of a server on a device.
func New(device *weft.Device) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector())
	m.registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(m.registry)
	m.requests = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "weft_requests_total",
		Help: "Requests that have ended, by their status in HTTP's numbers.",
	}, []string{"route", "model", "status"})
	m.latency = factory.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "weft_request_duration_seconds",
		Help:    "Time from the headers of a request that succeeded to the end of its answer.",
		Buckets: secondsBuckets,
	}, []string{"route", "model"})
	m.BodyBytes = factory.NewGauge(prometheus.GaugeOpts{
		Name: "weft_body_bytes",
		Help: "The bodies of all requests in progress, and the numbers decoded from them.",
	})
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "weft_device_memory_bytes",
		Help: "The device's own memory, or 0 if it has none.",
	}, func() float64 { return float64(device.Adapter().MemoryBytes) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "weft_device_memory_free_bytes",
		Help: "What is left of the device's memory or of its budget, or 0 if that is not known.",
	}, func() float64 {
		free, _ := device.FreeBytes() // It is 0 after a failure.
		return float64(free)
	})
	return m
}

// Handler serves the metrics in Prometheus's format.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// ObserveRequest counts a request that has ended. Refusals are quick, and would hide the latency of the others.
func (m *Metrics) ObserveRequest(route, model string, status int, took time.Duration) {
	m.requests.WithLabelValues(route, model, strconv.Itoa(status)).Inc()
	if status == http.StatusOK {
		m.latency.WithLabelValues(route, model).Observe(took.Seconds())
	}
}

// Model is the metrics of one model.
type Model struct {
	Queue, QueueLimit, Waiting prometheus.Gauge
	BatchSize, FirstToken      prometheus.Histogram
	InputTokens, OutputTokens  prometheus.Counter
}

// NewModel adds the metrics of a model, whose name must be new.
func (m *Metrics) NewModel(name string) *Model {
	factory := promauto.With(prometheus.WrapRegistererWith(prometheus.Labels{"model": name}, m.registry))
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		return factory.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	return &Model{
		Queue:        gauge("weft_queue_length", "Places taken by requests that wait or run."),
		QueueLimit:   gauge("weft_queue_limit", "The length of the queue at which requests are refused."),
		Waiting:      gauge("weft_waiting", "Texts, generations or requests that the latest run left for a later one."),
		BatchSize:    histogram("weft_batch_size", "Texts, generations or requests in one run of the model.", batchBuckets),
		FirstToken:   histogram("weft_first_token_seconds", "Time from a request to its first token.", secondsBuckets),
		InputTokens:  counter("weft_input_tokens_total", "Tokens of texts and prompts."),
		OutputTokens: counter("weft_output_tokens_total", "Tokens that generations have made."),
	}
}
