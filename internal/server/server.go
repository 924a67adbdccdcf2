// Package server is weft serve: models behind the Open Inference Protocol and OpenAI's API, on one port.
// A server keeps no state between requests, so any number of replicas can stand behind a balancer.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/internal/server/metrics"
	"github.com/weft/weft/internal/server/models"
)

const (
	maxHeaderBytes = 64 << 10
	// idleTimeout is longer than the usual balancers', so that they are the ones to close an idle connection.
	idleTimeout = 11 * time.Minute
	// deviceInterval is how often the device is asked whether it is lost.
	deviceInterval = 200 * time.Millisecond
	// settleTime is for requests that were sent just before the listener closed. Shutdown drops those that it has not read.
	settleTime = 250 * time.Millisecond
)

// Config is what to serve, and how.
type Config struct {
	Models  []models.Spec
	Loading models.Options
	Limits  gate.Options
	// DrainDelay is how long a drain still takes requests, while balancers learn that the server is not ready.
	// DrainTimeout is how long it then waits for those in progress.
	DrainDelay, DrainTimeout time.Duration
	Version                  string
	Log                      *slog.Logger
}

type server struct {
	Config
	device   *weft.Device
	models   *models.Set
	gate     *gate.Gate
	listener net.Listener
	http     *http.Server
}

// Run serves until drain is closed, the context ends or the device is lost. The context's end is a drain with no delay.
// Run closes the listener, and leaves the device open.
func Run(ctx context.Context, device *weft.Device, listener net.Listener, drain <-chan struct{}, c Config) error {
	s := newServer(device, c)
	s.listener = listener
	s.Log.Info("listening", "address", listener.Addr().String(), "device", device.Adapter().String(), "version", c.Version)
	served := make(chan error, 1)
	go func() { served <- s.http.Serve(listener) }()

	loading, stopLoading := context.WithCancel(ctx)
	loaded := make(chan error, 1)
	go func() {
		defer close(loaded)
		loaded <- s.models.Load(loading, device, s.Log)
	}()

	err := s.watch(ctx, drain, loaded, served)
	stopLoading()
	if err == nil {
		err = s.drain(ctx)
	}
	s.models.Drain()
	_ = s.http.Close() // It fails only for the listener, which a drain has closed.
	s.gate.Wait()
	<-loaded
	return errors.Join(err, s.models.Close())
}

func newServer(device *weft.Device, c Config) *server {
	figures := metrics.New(device)
	s := &server{Config: c, device: device}
	s.models = models.NewSet(c.Models, c.Loading, figures)
	s.gate = gate.New(c.Limits, s.models, figures, c.Log)
	addRoutes(s.gate, figures, c.Version)
	s.http = &http.Server{
		Handler:        s.gate,
		ReadTimeout:    c.Limits.ClientTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		Protocols:      new(http.Protocols),
		HTTP2:          &http.HTTP2Config{WriteByteTimeout: c.Limits.ClientTimeout},
		ErrorLog:       slog.NewLogLogger(connectionErrors{c.Log.Handler()}, slog.LevelDebug),
	}
	s.http.Protocols.SetHTTP1(true)
	s.http.Protocols.SetUnencryptedHTTP2(true) // for gRPC
	return s
}

// connectionErrors logs the messages of net/http without their text, which may quote what a client sent.
type connectionErrors struct{ slog.Handler }

func (h connectionErrors) Handle(ctx context.Context, record slog.Record) error {
	record.Message = "a connection failed"
	return h.Handler.Handle(ctx, record)
}

// watch returns nil when it is time to drain, or else why the server cannot go on.
func (s *server) watch(ctx context.Context, drain <-chan struct{}, loaded, served <-chan error) error {
	ticker := time.NewTicker(deviceInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-drain:
			return nil
		case err := <-served:
			return err
		case err := <-loaded:
			if ctx.Err() != nil {
				return nil
			}
			if err != nil {
				return err
			}
			s.Log.Info("ready")
			loaded = nil
		case <-ticker.C:
			// CUDA recovers only in a new process.
			if err := s.device.RemovedReason(); err != nil {
				s.Log.Error("the device is lost", "error", err)
				return err
			}
		}
	}
}

// drain lets balancers turn away, and the requests in progress finish.
func (s *server) drain(ctx context.Context) error {
	wasReady := s.models.IsReady()
	s.models.Drain()
	s.Log.Info("draining")
	if wasReady {
		select {
		case <-time.After(s.DrainDelay):
		case <-ctx.Done():
		}
	}
	_ = s.listener.Close() // It is only to take no more connections.
	time.Sleep(settleTime)
	limited, cancel := context.WithTimeout(context.Background(), s.DrainTimeout)
	defer cancel()
	if err := s.http.Shutdown(limited); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the drain has cut off the requests that were still in progress after %v", s.DrainTimeout)
	}
	s.Log.Info("drained")
	return nil
}
