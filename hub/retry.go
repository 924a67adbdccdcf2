package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

const (
	maxFailures = 5 // in a row, with no new byte between them
	firstPause  = 100 * time.Millisecond
	// maxPause is twice the window of the hub's rate limits. A longer wait is reported, not sat out.
	maxPause = 10 * time.Minute
)

// transient is a failure that another request may get past.
type transient struct {
	error
	pause time.Duration // what the server asked for, or 0
}

// retry calls attempt until it succeeds, fails for good, or keeps failing with no new byte.
func (d *download) retry(ctx context.Context, attempt func() error) error {
	for failures := 0; ; failures++ {
		before := d.received
		err := attempt()
		if err == nil {
			return nil
		}
		if d.received > before {
			failures = 0
		}
		again, isTransient := errors.AsType[transient](err)
		if !isTransient || failures == maxFailures-1 || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		if again.pause > maxPause {
			return fmt.Errorf("%w; try again in %v", err, again.pause)
		} else if again.pause > 0 {
			notify(d.progress, "%v; waiting %v", err, again.pause)
		}
		select {
		case <-time.After(max(again.pause, firstPause<<failures)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// spentQuota matches a RateLimit header (draft-ietf-httpapi-ratelimit-headers) with no request
// left, such as "resolvers";r=0;t=55, where t is the seconds until there are more.
var spentQuota = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

func pauseAskedFor(response *http.Response) time.Duration {
	if match := spentQuota.FindStringSubmatch(response.Header.Get("RateLimit")); match != nil {
		return seconds(match[1]) + time.Second // The server rounds down.
	}
	after := response.Header.Get("Retry-After")
	if date, err := http.ParseTime(after); err == nil {
		return time.Until(date).Round(time.Second)
	}
	return seconds(after)
}

func seconds(text string) time.Duration {
	n, _ := strconv.ParseInt(text, 10, 32) // It gives the largest for too many, and 0 for no number.
	return time.Duration(n) * time.Second
}

// watchdog cancels a request whose server stays silent. A slow one may take as long as it needs.
type watchdog struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	patience time.Duration
}

func newWatchdog(ctx context.Context, patience time.Duration) *watchdog {
	ctx, cancel := context.WithCancelCause(ctx)
	return &watchdog{ctx, cancel, patience}
}

// watch runs one wait for the server.
func (w *watchdog) watch(wait func() error) error {
	timer := time.AfterFunc(w.patience, func() {
		w.cancel(fmt.Errorf("the server was silent for %v (HF_HUB_DOWNLOAD_TIMEOUT)", w.patience))
	})
	defer timer.Stop()
	err := wait()
	if err != nil && w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	return err
}

func (w *watchdog) reader(body io.Reader) io.Reader { return watchedReader{w, body} }

type watchedReader struct {
	*watchdog
	body io.Reader
}

func (r watchedReader) Read(p []byte) (n int, err error) {
	err = r.watch(func() error {
		n, err = r.body.Read(p)
		return err
	})
	return n, err
}
