package server

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"

	"github.com/weft/weft/internal/server/openinference/wire"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/tensor"
)

const grpcInfer = "/inference.GRPCInferenceService/ModelInfer"

func wireRequest() *wire.InferRequest {
	return &wire.InferRequest{ModelName: "affine", Inputs: []*wire.Tensor{
		{Name: "a", Datatype: "FP32", Shape: []int64{1, 2}, Contents: &wire.Contents{Fp32Contents: []float32{1, 2}}},
		{Name: "a=b/ü: 1", Datatype: "INT64", Shape: []int64{1, 1}, Contents: &wire.Contents{Int64Contents: []int64{3}}},
	}}
}

// wireFaults spoil a request. Each is named by words of its error.
var wireFaults = map[string]func(*wire.InferRequest){
	"has 4 elements, but the data has 2": func(r *wire.InferRequest) { r.Inputs[0].Shape[0] = 2 },
	"belong in fp64_contents":            func(r *wire.InferRequest) { r.Inputs[0].Datatype = "FP64" },
	"FP16 must be given as raw":          func(r *wire.InferRequest) { r.Inputs[0].Datatype = "FP16" },
	"but 1 raw_input_contents":           func(r *wire.InferRequest) { r.RawInputContents = [][]byte{{1}} },
	"both contents and raw":              func(r *wire.InferRequest) { r.RawInputContents = [][]byte{{1}, {2}} },
	"not_found":                          func(r *wire.InferRequest) { r.ModelVersion = "2" },
	`"sequence_id" is not supported`:     func(r *wire.InferRequest) { r.Parameters = map[string][]byte{"sequence_id": nil} },
	"takes 8 bytes, but the data has 1": func(r *wire.InferRequest) {
		r.Inputs[0].Contents = nil
		r.RawInputContents = [][]byte{{1}, {2}}
	},
	"too many tensors":   func(r *wire.InferRequest) { r.Inputs = slices.Repeat([]*wire.Tensor{{}}, 100_000) },
	"resource_exhausted": func(r *wire.InferRequest) { r.RawInputContents = [][]byte{make([]byte, 1<<20)} },
}

func http2Client(t *testing.T) *http.Client {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func (r *running) inferByGRPC(request *wire.InferRequest, options ...connect.ClientOption) (*wire.InferResponse, error) {
	client := connect.NewClient[wire.InferRequest, wire.InferResponse](
		http2Client(r.T), "http://"+r.address+grpcInfer, append(options, connect.WithGRPC())...)
	response, err := client.CallUnary(r.Context(), connect.NewRequest(request))
	if err != nil {
		return nil, err
	}
	return response.Msg, nil
}

// probeByGRPC asks whether the server is live, in a message with some padding.
func (r *running) probeByGRPC(padding string) error {
	client := connect.NewClient[wire.Subject, wire.Health](
		http2Client(r.T), "http://"+r.address+"/inference.GRPCInferenceService/ServerLive", connect.WithGRPC())
	_, err := client.CallUnary(r.Context(), connect.NewRequest(&wire.Subject{Name: padding}))
	return err
}

func TestGRPC(t *testing.T) {
	t.Parallel()
	r := start(t, configOf(affine))
	response, err := r.inferByGRPC(wireRequest())
	if err != nil || !slices.Equal(response.RawOutputContents[0], tensor.Vector[float32](13, 26).Bytes()) {
		t.Fatalf("got %v and %v", response, err)
	}
	for words, spoil := range wireFaults {
		request := wireRequest()
		spoil(request)
		_, err := r.inferByGRPC(request)
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v; want %s", err, words)
		}
	}
	r.await("/metrics", `weft_requests_total{model="",route="grpc_infer",status="400"} 1`)
}

func TestACompressedMessageMayBeAsLargeAsAnother(t *testing.T) {
	t.Parallel()
	c := configOf(affine)
	c.Limits.MaxBodyBytes = 1000
	r := start(t, c)
	request := wireRequest()
	for len(request.Id) < 700 {
		request.Id += fmt.Sprintf("%x", sha256.Sum256([]byte(request.Id))) // It shrinks only by half.
	}
	_, err := r.inferByGRPC(request, connect.WithSendGzip())
	require.NoError(t, err)
	request.Id = strings.Repeat("a", 1000)
	_, err = r.inferByGRPC(request, connect.WithSendGzip())
	wefttest.Refused(t, err, nil, "limit of 1000 bytes")
}
