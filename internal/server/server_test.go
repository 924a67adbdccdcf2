package server

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/drivers"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/runtime/lifetime"
	"github.com/weft/weft/internal/server/models"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
)

const inferLoop = "/v2/models/loop/infer"

func TestAFullQueueRefusesAndAClientThatLeavesEndsItsRun(t *testing.T) {
	t.Parallel()
	c := configOf(loop, affine)
	c.Loading.MaxQueue = 1
	r := start(t, c)
	ctx, leave := context.WithCancel(t.Context())
	go r.send(ctx, inferLoop, endlessLoop)
	r.await("/metrics", `weft_queue_length{model="loop"} 1`)
	r.expect(429, "the queue of loop is full", inferLoop, endlessLoop)
	r.expect(200, `"data":[13,26]`, "/v2/models/affine/infer", "{"+affineInputs+"}")
	leave()
	r.await("/metrics", `weft_queue_length{model="loop"} 0`)
	r.await("/metrics", `weft_requests_total{model="loop",route="infer",status="499"} 1`)
}

func TestAClientThatLeavesAStreamEndsItsGenerations(t *testing.T) {
	t.Parallel()
	r := start(t, configOf(llama))
	const body = `{"model":"org/llama","prompt":"the cat","n":128,"max_tokens":50,"stream":true}`
	connection := r.begin("/v1/completions", len(body), body)
	answerOn(connection)
	require.NoError(t, connection.Close())
	r.await("/metrics", `weft_requests_total{model="org/llama",route="completions",status="499"} 1`)
	r.await("/metrics", `weft_queue_length{model="org/llama"} 0`)
}

func TestARequestHasATimeLimit(t *testing.T) {
	t.Parallel()
	c := configOf(loop)
	c.Limits.ClientTimeout = time.Second // The wait for the model does not count against that.
	c.Limits.RequestTimeout = 1500 * time.Millisecond
	r := start(t, c)
	var clients sync.WaitGroup
	clients.Go(func() { r.expect(504, "time limit", inferLoop, endlessLoop) })
	overHTTP2 := &running{T: t, address: r.address, client: http2Client(t)}
	overHTTP2.expect(504, "time limit", inferLoop, endlessLoop)
	clients.Wait()
}

// begin sends the headers of a request, and the start of its body.
func (r *running) begin(path string, length int, start string, headers ...string) net.Conn {
	connection := require.Must(net.Dial("tcp", r.address))
	r.Cleanup(func() { _ = connection.Close() })
	headers = append(headers, "Host: weft", fmt.Sprint("Content-Length: ", length))
	require.Must(fmt.Fprintf(connection, "POST %s HTTP/1.1\r\n%s\r\n\r\n%s", path, strings.Join(headers, "\r\n"), start))
	return connection
}

func answerOn(connection net.Conn) *http.Response {
	return require.Must(http.ReadResponse(bufio.NewReader(connection), nil))
}

func TestASlowClientIsCutOff(t *testing.T) {
	t.Parallel()
	c := configOf(loop, affine)
	c.Limits.ClientTimeout = 2 * time.Second
	c.Limits.MaxBodyBytes = 32 << 20
	r := start(t, c)
	silent := require.Must(net.Dial("tcp", r.address))
	defer silent.Close()

	// This client never reads its answer, which is more than a socket holds.
	const rows = 1 << 20
	head := fmt.Sprintf(`{"parameters":{"binary_data_output":true},"inputs":[`+
		`{"name":"a","datatype":"FP32","shape":[%[1]d,2],"parameters":{"binary_data_size":%[2]d}},`+
		`{"name":"a=b/ü: 1","datatype":"INT64","shape":[%[1]d,1],"parameters":{"binary_data_size":%[2]d}}]}`, rows, 8*rows)
	body := head + strings.Repeat("\x00", 16*rows)
	r.begin("/v2/models/affine/infer", len(body), body, fmt.Sprint("Inference-Header-Content-Length: ", len(head)))
	defer r.await("/metrics", `weft_requests_total{model="affine",route="infer",status="499"} 1`)

	if status := answerOn(r.begin(inferLoop, 100, "{")).StatusCode; status != 408 {
		t.Errorf("got %d", status)
	}
	require.NoError(t, silent.SetDeadline(time.Now().Add(time.Minute)))
	if _, err := io.ReadAll(silent); err != nil {
		t.Errorf("a connection that said nothing stayed open: %v", err)
	}
}

func TestBodiesAreBounded(t *testing.T) {
	t.Parallel()
	c := configOf(loop)
	c.Limits.MaxBodyBytes = 1000
	r := start(t, c)
	promise := r.begin(inferLoop, 1<<40, "")
	if status := answerOn(promise).StatusCode; status != 413 {
		t.Errorf("a promise of a terabyte got %d", status)
	}
	require.NoError(t, promise.Close())
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	require.Must(packer.Write(make([]byte, 100_000)))
	require.NoError(t, packer.Close())
	r.expect(413, "limit of 1000 bytes", inferLoop, packed.String(), "Content-Encoding", "gzip")

	r.await("/metrics", "weft_body_bytes 0")
	var holders []net.Conn
	for range 16 {
		holders = append(holders, r.begin(inferLoop, 1000, strings.Repeat(" ", 999)))
	}
	r.await("/metrics", "weft_body_bytes 15984")
	r.expect(429, "limit of 16000 bytes", inferLoop, strings.Repeat(" ", 17))
	if err := r.probeByGRPC(strings.Repeat("a", 17)); err != nil {
		t.Errorf("a full server failed its probe: %v", err)
	}
	require.NoError(t, holders[0].Close())
	r.await("/metrics", "weft_body_bytes 14985")
	r.await("/metrics", `weft_requests_total{model="loop",route="infer",status="499"} 1`)
	// These bodies fit, but their numbers would not.
	ones := strings.Repeat("1,", 199) + "1"
	r.expect(429, "limit of 16000 bytes", inferLoop, `{"inputs":[{"data":[`+ones+`]}]}`)
	r.expect(429, "limit of 16000 bytes", "/v1/completions", `{"prompt":[`+ones+`]}`)
	request := wireRequest()
	request.Inputs[1].Contents.Int64Contents = make([]int64, 200)
	_, err := r.inferByGRPC(request)
	wefttest.Refused(t, err, nil, "limit of 16000 bytes")
	r.expect(400, "JSON", inferLoop, strings.Repeat(" ", 17))
	for _, holder := range holders[1:] {
		require.NoError(t, holder.Close())
	}
}

func TestADrainFinishesRequestsAndSaysSo(t *testing.T) {
	t.Parallel()
	c := configOf(affine)
	c.DrainDelay = 2 * time.Second
	r := start(t, c)
	body := "{" + affineInputs + "}"
	unfinished := r.begin("/v2/models/affine/infer", len(body), body[:10])
	close(r.drain)
	r.await("/v2/health/ready", "false")
	r.expect(200, "true", "/v2/health/live", "")
	r.expect(200, `[13,26]`, "/v2/models/affine/infer", body)
	r.await("/v2/health/live", "dial tcp")
	require.Must(io.WriteString(unfinished, body[10:]))
	if response := answerOn(unfinished); response.StatusCode != 200 || !response.Close {
		t.Errorf("got %d, and Connection: close is %t", response.StatusCode, response.Close)
	}
	require.NoError(t, r.wait())
}

func TestADrainHasATimeLimit(t *testing.T) {
	t.Parallel()
	c := configOf(loop)
	c.DrainTimeout = time.Millisecond
	r := start(t, c)
	go r.send(t.Context(), inferLoop, endlessLoop)
	r.await("/metrics", `weft_queue_length{model="loop"} 1`)
	close(r.drain)
	wefttest.Refused(t, r.wait(), nil, "cut off")
}

// pretended is a back end's device that waits to be let before it allocates, and that a test can lose.
type pretended struct {
	backend.Device
	let    chan struct{}
	isLost atomic.Bool
}

func (d *pretended) Allocate(bytes int, place backend.Place) (backend.Memory, error) {
	<-d.let
	return d.Device.Allocate(bytes, place)
}

func (d *pretended) Lost() error {
	if d.isLost.Load() {
		return fmt.Errorf("%w: unplugged", weft.ErrDeviceLost)
	}
	return nil
}

func TestReadinessFollowsLoadingAndALostDeviceEndsTheServer(t *testing.T) {
	t.Parallel()
	adapter := require.Must(drivers.All().Choose("reference"))
	hardware := &pretended{Device: require.Must(adapter.Open(backend.Options{})), let: make(chan struct{})}
	device := wefttest.Closing(t, (*weft.Device)(lifetime.NewDevice(adapter, exec.NewDevice(hardware), 0, nil)))
	r := startOn(t, device, configOf(affine))
	r.expect(200, "true", "/v2/health/live", "")
	r.expect(503, "false", "/v2/health/ready", "")
	r.expect(503, "false", "/v2/models/affine/ready", "")
	r.expect(503, "still loading", "/v2/models/affine/infer", "{"+affineInputs+"}")
	close(hardware.let)
	r.await("/v2/health/ready", "true")
	hardware.isLost.Store(true)
	wefttest.Refused(t, r.wait(), weft.ErrDeviceLost, "unplugged")
}

func TestAModelThatCannotBeServedEndsTheServer(t *testing.T) {
	t.Parallel()
	for words, spec := range map[string]models.Spec{
		"must hold one .onnx": {Name: "m", Source: "."},
		"first axis":          {Name: "m", Source: loop.Source, BatchRows: 2},
		"is for ONNX files":   {Name: "m", Source: bert.Source, BatchRows: 2},
	} {
		wefttest.Refused(t, startOn(t, wefttest.Open(t, "cpu"), configOf(spec)).wait(), nil, words)
	}
}

func TestAKeyGuardsAllButProbes(t *testing.T) {
	t.Parallel()
	c := configOf(affine)
	c.Limits.Key = "sesame"
	r := start(t, c)
	r.expect(200, "weft_queue_limit", "/metrics", "")
	for _, path := range []string{"/v1/models", "/v2/models/affine", "/v2"} {
		r.expect(401, "API key", path, "")
		r.expect(401, "API key", path, "", "Authorization", "Bearer sesam")
		r.expect(200, "{", path, "", "Authorization", "bearer sesame")
	}
	r.expect(401, "API key", "/v2/models/affine/infer", "{"+affineInputs+"}")
	_, err := r.inferByGRPC(wireRequest())
	wefttest.Refused(t, err, nil, "unauthenticated")
	require.NoError(t, r.probeByGRPC(""))
	wefttest.Refused(t, r.probeByGRPC(strings.Repeat("a", 5000)), nil, "limit of 4096 bytes")
}

func TestLogsAndMetricsHoldNoUsersText(t *testing.T) {
	t.Parallel()
	r := start(t, configOf(bert, affine))
	r.expect(200, "prompt_tokens", "/v1/embeddings", `{"model":"bert","input":"secret","user":"secret"}`)
	r.expect(400, "secret", "/v1/embeddings", `{"model":"bert","input":"a","secret":1}`)
	r.expect(404, "secret", "/v1/embeddings", `{"model":"secret","input":"a"}`)
	r.expect(404, "secret", "/secret?secret", "")
	r.expect(200, "secret", "/v2/models/affine/infer", `{"id":"secret",`+affineInputs+`}`)
	_, figures := r.send(t.Context(), "/metrics", "")
	close(r.drain)
	require.NoError(t, r.wait())
	if all := r.log.String() + figures; strings.Contains(all, "secret") || strings.Count(all, `"msg":"request"`) != 5 {
		t.Error(all)
	}
	for _, line := range []string{`weft_batch_size_count{model="bert"} 1`, `weft_batch_size_count{model="affine"} 1`} {
		if !strings.Contains(figures, line) {
			t.Errorf("the metrics lack %s", line)
		}
	}
}

func TestALargeAnswerIsSentAsItIsWritten(t *testing.T) {
	t.Parallel()
	r := start(t, configOf(affine))
	const rows = 20_000
	body := fmt.Sprintf(`{"inputs":[{"name":"a","datatype":"FP32","shape":[%[1]d,2],"data":[%[2]s1,2]},`+
		`{"name":"a=b/ü: 1","datatype":"INT64","shape":[%[1]d,1],"data":[%[3]s3]}]}`,
		rows, strings.Repeat("1,2,", rows-1), strings.Repeat("3,", rows-1))
	response := answerOn(r.begin(inferAffine, len(body), body))
	answer := string(require.Must(io.ReadAll(response.Body)))
	if response.ContentLength >= 0 || strings.Count(answer, "13,26") != rows {
		t.Errorf("got a Content-Length of %d, and %.200s", response.ContentLength, answer)
	}
}
