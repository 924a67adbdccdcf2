package server

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
)

var fuzzedPaths = []string{
	inferAffine, grpcInfer, "/v1/embeddings", "/v1/rerank", "/v1/classify", "/v1/completions", "/v1/chat/completions",
}

// FuzzRequests gives bodies to every decoder, with real models behind them. No request may be the server's fault.
func FuzzRequests(f *testing.F) {
	add := func(path, jsonLength string, body []byte) {
		const mostBytes = 1000
		if i := slices.Index(fuzzedPaths, path); i >= 0 && len(body) < mostBytes {
			f.Add(uint8(i), jsonLength, body)
		}
	}
	for _, e := range append(tensorExchanges(), textExchanges()...) {
		add(e.path, e.jsonLength, []byte(e.body))
	}
	add(grpcInfer, "", require.Must(proto.Marshal(wireRequest())))
	for _, spoil := range wireFaults {
		request := wireRequest()
		spoil(request)
		add(grpcInfer, "", require.Must(proto.Marshal(request)))
	}

	device := require.Must(weft.Open(weft.WithAdapter("cpu"), weft.WithThreads(1)))
	c := configOf(affine, bert, reranker, classifier, llama)
	var errorLog lockedBuffer
	c.Log = slog.New(slog.NewTextHandler(&errorLog, &slog.HandlerOptions{Level: slog.LevelError}))
	s := newServer(device, c)
	f.Cleanup(func() { require.NoError(f, s.models.Close(), device.Close()) })
	require.NoError(f, s.models.Load(f.Context(), device, c.Log))

	f.Fuzz(func(t *testing.T, route uint8, jsonLength string, body []byte) {
		path := fuzzedPaths[int(route)%len(fuzzedPaths)]
		if path == grpcInfer {
			body = append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body))), body...)
		}
		request := httptest.NewRequest(http.MethodPost, path, bytes.NewReader(body))
		request.Header.Set("Inference-Header-Content-Length", jsonLength)
		if path == grpcInfer {
			request.ProtoMajor = 2
			request.Header.Set("Content-Type", "application/grpc")
		}
		answer := httptest.NewRecorder()
		s.gate.ServeHTTP(answer, request)
		isJSON := answer.Header().Get("Content-Type") == "application/json"
		isExpected := slices.Contains([]int{200, 400, 404, 413}, answer.Code)
		if !isExpected || errorLog.String() != "" || isJSON && !json.Valid(answer.Body.Bytes()) {
			t.Fatalf("%s gave %d: %s\n%s", path, answer.Code, answer.Body, &errorLog)
		}
	})
}
