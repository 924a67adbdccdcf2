package openinference

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strconv"

	"connectrpc.com/connect"

	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/internal/server/openinference/wire"
	"github.com/weft/weft/internal/server/refusal"
)

const (
	grpcService     = "/inference.GRPCInferenceService/"
	grpcContentType = "application/grpc"
)

func (s service) addGRPC() {
	addMethod(s, gate.Route{Pattern: "ServerLive", IsProbe: true}, serverLive)
	addMethod(s, gate.Route{Pattern: "ServerReady", IsProbe: true}, s.serverReady)
	addMethod(s, gate.Route{Pattern: "ModelReady", IsProbe: true}, s.modelReady)
	addMethod(s, gate.Route{Pattern: "ServerMetadata", Name: "grpc_server_metadata"}, s.serverMetadata)
	addMethod(s, gate.Route{Pattern: "ModelMetadata", Name: "grpc_model_metadata"}, modelMetadata)
	addMethod(s, gate.Route{Pattern: "ModelInfer", Name: "grpc_infer"}, modelInfer)
	s.gate.Add(gate.Route{Pattern: grpcService, Name: "unknown", Serve: serveUnknownMethod, Refuse: Refuse})
}

func serveUnknownMethod(c *gate.Call) error {
	return refusal.New(http.StatusNotImplemented, "%.100s is no part of the Open Inference Protocol", c.Request.URL.Path)
}

type callKey struct{}

// addMethod takes a route whose pattern is the name of a method.
func addMethod[Request, Response any](s service, route gate.Route, method func(*gate.Call, *Request) (*Response, error)) {
	procedure := grpcService + route.Pattern
	unary := func(ctx context.Context, request *Request) (*Response, error) {
		c := ctx.Value(callKey{}).(*gate.Call)
		c.Request = c.Request.WithContext(ctx) // It now has the client's deadline too.
		response, err := method(c, request)
		if err != nil {
			return nil, grpcError(c.Fail(err))
		}
		return response, nil
	}
	handler := connect.NewUnaryHandlerSimple(procedure, unary,
		connect.WithReadMaxBytes(s.gate.MaxBodyBytes),
		connect.WithCompression("gzip", nil, nil)) // Clients offer it for answers unasked, and it is slower than a network.

	route.Pattern = "POST " + procedure
	route.Refuse = Refuse
	route.Serve = func(c *gate.Call) error { return serveGRPC(c, handler) }
	s.gate.Add(route)
}

func serveGRPC(c *gate.Call, handler http.Handler) error {
	if kind := c.Request.Header.Get("Content-Type"); kind != grpcContentType && kind != grpcContentType+"+proto" {
		return refusal.New(http.StatusUnsupportedMediaType, "the Content-Type is %.50q, and not %s", kind, grpcContentType)
	}
	body, err := readFrame(c)
	if err != nil {
		return err
	}
	c.Request.Header.Del("Grpc-Encoding")
	request := c.Request.WithContext(context.WithValue(c.Context(), callKey{}, c))
	request.Body = io.NopCloser(bytes.NewReader(body))
	handler.ServeHTTP(c, request)
	// The library answers by itself where it cannot read the message.
	status := c.Header().Get("Grpc-Status") + c.Header().Get(http.TrailerPrefix+"Grpc-Status")
	if code, _ := strconv.Atoi(status); code != 0 {
		return refusal.Invalid("the message cannot be read")
	}
	return nil
}

var grpcCodes = map[int]connect.Code{
	http.StatusBadRequest:            connect.CodeInvalidArgument,
	http.StatusUnauthorized:          connect.CodeUnauthenticated,
	http.StatusForbidden:             connect.CodePermissionDenied,
	http.StatusNotFound:              connect.CodeNotFound,
	http.StatusRequestTimeout:        connect.CodeDeadlineExceeded,
	http.StatusRequestEntityTooLarge: connect.CodeResourceExhausted,
	http.StatusUnsupportedMediaType:  connect.CodeInvalidArgument,
	http.StatusTooManyRequests:       connect.CodeResourceExhausted,
	refusal.StatusClientGone:         connect.CodeCanceled,
	http.StatusInternalServerError:   connect.CodeInternal,
	http.StatusNotImplemented:        connect.CodeUnimplemented,
	http.StatusServiceUnavailable:    connect.CodeUnavailable,
	http.StatusGatewayTimeout:        connect.CodeDeadlineExceeded,
}

func grpcError(err *refusal.Error) error { return connect.NewError(grpcCodes[err.Status], err) }

var errorWriter = connect.NewErrorWriter()

func refuseGRPC(c *gate.Call, err *refusal.Error) {
	_ = errorWriter.Write(c, c.Request, grpcError(err)) // The client may have gone.
}

func serverLive(*gate.Call, *wire.Subject) (*wire.Health, error) {
	return &wire.Health{IsGood: true}, nil
}

func (s service) serverReady(*gate.Call, *wire.Subject) (*wire.Health, error) {
	return &wire.Health{IsGood: s.gate.Models.IsReady()}, nil
}

func (s service) modelReady(_ *gate.Call, r *wire.Subject) (*wire.Health, error) {
	isReady, err := s.isModelReady(r.Name, r.Version)
	return &wire.Health{IsGood: isReady}, err
}

func (s service) serverMetadata(*gate.Call, *wire.Subject) (*wire.ServerMetadata, error) {
	return &wire.ServerMetadata{Name: serverName, Version: s.version, Extensions: extensions}, nil
}

func modelMetadata(c *gate.Call, r *wire.Subject) (*wire.ModelMetadata, error) {
	m, err := findModel(c, r.Name, r.Version)
	if err != nil {
		return nil, err
	}
	metadata := &wire.ModelMetadata{Name: m.Name, Versions: []string{modelVersion}, Platform: platform}
	for _, input := range describePorts(m.ONNX.Inputs()) {
		metadata.Inputs = append(metadata.Inputs, input.toWire())
	}
	for _, output := range describePorts(m.ONNX.Outputs()) {
		metadata.Outputs = append(metadata.Outputs, output.toWire())
	}
	return metadata, nil
}
