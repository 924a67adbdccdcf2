package hub

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
)

const (
	maxFailures = 5 // in a row, with no new byte between them
	firstPause  = 100 * time.Millisecond
	maxPause    = time.Minute
)

// download is one file on its way, over as many requests as that takes.
type download struct {
	address  *url.URL
	token    string
	progress io.Writer

	bar      *progressbar.ProgressBar
	received int64
	etag     string // of the first response, so that two versions are never joined
	sha256   string // what the hub says the file hashes to, if it does
}

// transient is a failure that another request may get past.
type transient struct {
	error
	pause time.Duration // what the server asked for, or 0
}

// RoundTrip sees each hop of a redirect, which is where the token is given and the hash is found.
func (d *download) RoundTrip(request *http.Request) (*http.Response, error) {
	own := request.URL.Scheme == d.address.Scheme && request.URL.Host == d.address.Host
	if own && d.token != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+d.token)
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil && own {
		if hash := strings.Trim(response.Header.Get("X-Linked-Etag"), `"`); len(hash) == 2*sha256.Size {
			d.sha256 = hash
		}
	}
	return response, err
}

func (d *download) run(ctx context.Context, file io.Writer) error {
	hash := sha256.New()
	defer func() {
		if d.bar != nil {
			_ = d.bar.Exit() // A bar that cannot be drawn must not fail the download.
		}
	}()
	for failures := 0; ; failures++ {
		before := d.received
		err := d.request(ctx, io.MultiWriter(file, hash))
		if d.received > before {
			failures = 0
		}
		again, isTransient := errors.AsType[transient](err)
		if err == nil {
			break
		} else if !isTransient || failures == maxFailures-1 || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		select {
		case <-time.After(min(max(again.pause, firstPause<<failures), maxPause)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if got := hex.EncodeToString(hash.Sum(nil)); d.sha256 != "" && !strings.EqualFold(got, d.sha256) {
		return fmt.Errorf("the download is damaged: its SHA-256 is %s, and the hub's is %s", got, d.sha256)
	}
	return nil
}

// request writes to w what it can get of the bytes that are still missing.
func (d *download) request(ctx context.Context, w io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.address.String(), nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept-Encoding", "identity")
	if d.received > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", d.received))
	}
	response, err := (&http.Client{Transport: d}).Do(request)
	if err != nil {
		return transient{error: err}
	}
	defer func() { _ = response.Body.Close() }()
	if err := d.accept(response); err != nil {
		return err
	}
	if response.StatusCode == http.StatusOK { // A server without ranges starts again.
		_, err = io.CopyN(io.Discard, response.Body, d.received)
	}
	if err == nil {
		var n int64
		n, err = io.Copy(io.MultiWriter(w, d.progressBar(response.ContentLength)), response.Body)
		d.received += n
	}
	if _, writing := errors.AsType[*fs.PathError](err); err == nil || writing {
		return err
	}
	return transient{error: fmt.Errorf("the connection was cut after %d bytes: %w", d.received, err)}
}

// accept returns an error unless a response's body is the file, or the rest of it.
func (d *download) accept(response *http.Response) error {
	status, header := response.StatusCode, response.Header
	refusal := fmt.Errorf("%s answered %s", response.Request.URL.Host, response.Status)
	switch {
	case status == http.StatusTooManyRequests || status >= 500:
		seconds, _ := strconv.Atoi(header.Get("Retry-After"))
		return transient{refusal, time.Duration(min(seconds, 3600)) * time.Second}
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%w; check the name, and for a private or gated repository set HF_TOKEN", refusal)
	case status == http.StatusNotFound:
		return fmt.Errorf("%w: %w", refusal, fs.ErrNotExist)
	case status != http.StatusOK && !strings.HasPrefix(header.Get("Content-Range"), fmt.Sprintf("bytes %d-", d.received)):
		return refusal
	case strings.HasPrefix(header.Get("Content-Type"), "text/html") && !strings.HasPrefix(path.Ext(d.address.Path), ".htm"):
		return fmt.Errorf("%s answered with a web page, not the file", response.Request.URL.Host)
	case response.ContentLength < 0 && response.TransferEncoding == nil && response.ProtoMajor < 2 && d.sha256 == "":
		return fmt.Errorf("%s gave neither a length nor a hash, so a cut download could not be told from a whole one", response.Request.URL.Host)
	case d.received > 0 && header.Get("ETag") != d.etag:
		return errors.New("the file changed during the download; try again")
	}
	d.etag = header.Get("ETag")
	return nil
}

func (d *download) progressBar(size int64) io.Writer {
	if d.progress == nil || size == 0 {
		return io.Discard
	}
	if d.bar == nil {
		d.bar = progressbar.NewOptions64(size,
			progressbar.OptionSetWriter(d.progress), progressbar.OptionSetDescription(path.Base(d.address.Path)),
			progressbar.OptionShowBytes(true), progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionOnCompletion(func() { _, _ = fmt.Fprintln(d.progress) }))
	}
	return d.bar
}
