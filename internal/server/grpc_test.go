package server

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"

	"github.com/weft/weft/internal/server/openinference/wire"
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

func TestGRPC(t *testing.T) {
	t.Parallel()
	r := start(t, configOf(affine))
	client := connect.NewClient[wire.InferRequest, wire.InferResponse](
		http2Client(t), "http://"+r.address+grpcInfer, connect.WithGRPC())

	response, err := client.CallUnary(t.Context(), connect.NewRequest(wireRequest()))
	if err != nil || !slices.Equal(response.Msg.RawOutputContents[0], tensor.Vector[float32](13, 26).Bytes()) {
		t.Fatalf("got %v and %v", response, err)
	}
	for words, spoil := range wireFaults {
		request := wireRequest()
		spoil(request)
		_, err := client.CallUnary(t.Context(), connect.NewRequest(request))
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v; want %s", err, words)
		}
	}
	r.await("/metrics", `weft_requests_total{model="",route="grpc_infer",status="400"} 1`)
}
