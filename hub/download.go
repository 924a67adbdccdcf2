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
	"maps"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
)

// download is one file on its way, over as many requests as that takes.
type download struct {
	address  *url.URL
	token    string
	patience time.Duration
	progress io.Writer

	identity
	etag string // of the first response, so that two versions are never joined

	response *http.Response // whose body is yet to be read, or nil
	silence  *watchdog      // of that response
	received int64
	bar      *progressbar.ProgressBar
}

// identity is what the hub says of a file.
type identity struct {
	commit string // "" if the server names none
	hash   string // the file's name in the cache; "" if the server gives none
	sha256 string // the hash, where the hub vouches for it
}

// start makes the first request, after which the commit and the hash are known.
func (d *download) start(ctx context.Context, addressAt func(commit string) *url.URL) error {
	if err := d.retry(ctx, func() error { return d.learn(ctx, http.MethodGet) }); err != nil {
		return err
	}
	first := d.response
	d.etag = first.Header.Get("ETag")
	if d.commit == "" {
		// Some mirrors name the commit only in answer to HEAD, which is how huggingface_hub asks.
		// A plain file server names none, and may not know HEAD.
		head := &download{address: d.address, token: d.token, patience: d.patience, progress: d.progress}
		defer head.close()
		if head.retry(ctx, func() error { return head.learn(ctx, http.MethodHead) }) == nil && head.commit != "" {
			d.hangUp() // The branch may have moved between the two.
			d.address = addressAt(head.commit)
			d.identity = head.identity
		}
	}
	if first.ContentLength < 0 && first.TransferEncoding == nil && first.ProtoMajor < 2 && d.sha256 == "" {
		const text = "%s gave neither a length nor a hash, so a cut download could not be told from a whole one"
		return fmt.Errorf(text, first.Request.URL.Host)
	}
	return ctx.Err()
}

// learn makes a request, and notes what the hub says of the file.
func (d *download) learn(ctx context.Context, method string) error {
	said, err := d.request(ctx, method)
	if err != nil {
		return err
	}
	if commit := said.Get("X-Repo-Commit"); isCommit(commit) {
		d.commit = commit
	}
	linked := unquoted(said.Get("X-Linked-Etag"))
	if hash := cmp.Or(linked, unquoted(said.Get("ETag"))); isHash(hash) {
		d.hash = hash
	}
	if len(linked) == 2*sha256.Size {
		d.sha256 = linked
	}
	return nil
}

func unquoted(etag string) string {
	return strings.ToLower(strings.Trim(strings.TrimPrefix(etag, "W/"), `"`))
}

// finish writes the file to w, and returns its SHA-256.
func (d *download) finish(ctx context.Context, w io.Writer) (string, error) {
	sum := sha256.New()
	err := d.retry(ctx, func() error {
		if d.response == nil {
			if _, err := d.request(ctx, http.MethodGet); err != nil {
				return err
			}
		}
		defer d.hangUp()
		if d.response.Header.Get("ETag") != d.etag {
			return errors.New("the file changed during the download; try again")
		}
		return d.receive(io.MultiWriter(w, sum))
	})
	if err != nil {
		return "", err
	}
	got := hex.EncodeToString(sum.Sum(nil))
	if d.sha256 != "" && got != d.sha256 {
		return "", fmt.Errorf("the download is damaged: its SHA-256 is %s, and the hub's is %s", got, d.sha256)
	}
	return got, nil
}

// request asks for the bytes that are still missing, and returns what the hub's own server said.
func (d *download) request(ctx context.Context, method string) (http.Header, error) {
	d.silence = newWatchdog(ctx, d.patience)
	request, err := http.NewRequestWithContext(d.silence.ctx, method, d.address.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept-Encoding", "identity")
	if d.received > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", d.received))
	}
	hops := &hops{hub: d.address, token: d.token, said: http.Header{}}
	err = d.silence.watch(func() (err error) {
		d.response, err = (&http.Client{Transport: hops}).Do(request)
		return err
	})
	if err != nil {
		err = transient{error: err}
	} else {
		err = d.accept(d.response)
	}
	if err != nil {
		d.hangUp()
	}
	return hops.said, err
}

// hops sees each request of a chain of redirects. Only the hub's
// own server gets the token, and is believed about the file.
type hops struct {
	hub   *url.URL
	token string
	said  http.Header
}

func (h *hops) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != h.hub.Scheme || request.URL.Host != h.hub.Host {
		return http.DefaultTransport.RoundTrip(request)
	}
	if h.token != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+h.token)
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil {
		maps.Copy(h.said, response.Header)
	}
	return response, err
}

// errNoRepository is wrapped where the hub may not have the repository at all.
var errNoRepository = errors.New("check the name hf://OWNER/REPO/PATH, " +
	"and for a private or gated repository set HF_TOKEN or run `hf auth login`")

// accept returns an error unless a response's body is the file, or the rest of it.
func (d *download) accept(response *http.Response) error {
	status, header := response.StatusCode, response.Header
	host := response.Request.URL.Host
	refusal := fmt.Errorf("%s answered %s", host, response.Status)
	if why := header.Get("X-Error-Message"); why != "" {
		refusal = fmt.Errorf("%w (%q)", refusal, why)
	}
	isPage := strings.HasPrefix(header.Get("Content-Type"), "text/html")
	switch {
	case status == http.StatusTooManyRequests || status == http.StatusRequestTimeout ||
		status >= 500 && status != http.StatusNotImplemented:
		return transient{refusal, pauseAskedFor(response)}
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%w; %w", refusal, errNoRepository)
	case status == http.StatusNotFound && header.Get("X-Repo-Commit") == "":
		return fmt.Errorf("%w: %w; %w", refusal, fs.ErrNotExist, errNoRepository)
	case status == http.StatusNotFound:
		return fmt.Errorf("%w: %w", refusal, fs.ErrNotExist)
	case status != http.StatusOK && !strings.HasPrefix(header.Get("Content-Range"), fmt.Sprintf("bytes %d-", d.received)):
		return refusal
	case isPage && !strings.HasPrefix(path.Ext(d.address.Path), ".htm"):
		return fmt.Errorf("%s answered with a web page, not the file", host)
	}
	return nil
}

// receive writes to w what it can get of the response's body.
func (d *download) receive(w io.Writer) error {
	body := d.silence.reader(d.response.Body)
	var err error
	if d.response.StatusCode == http.StatusOK { // A server without ranges starts again.
		_, err = io.CopyN(io.Discard, body, d.received)
	}
	if err == nil {
		var n int64
		n, err = io.Copy(io.MultiWriter(w, d.progressBar(d.response.ContentLength)), body)
		d.received += n
	}
	if _, writing := errors.AsType[*fs.PathError](err); err == nil || writing {
		return err
	}
	return transient{error: fmt.Errorf("the connection was cut after %d bytes: %w", d.received, err)}
}

func (d *download) hangUp() {
	if d.response != nil {
		_ = d.response.Body.Close()
		d.response = nil
	}
	if d.silence != nil {
		d.silence.cancel(nil)
	}
}

func (d *download) close() {
	d.hangUp()
	if d.bar != nil {
		_ = d.bar.Exit() // A bar that cannot be drawn must not fail the download.
	}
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
