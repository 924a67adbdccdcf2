package openinference

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strconv"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/internal/server/openinference/wire"
	"github.com/weft/weft/internal/server/refusal"
)

const (
	grpcService     = "/inference.GRPCInferenceService/"
	grpcContentType = "application/grpc"
	// prefixBytes come before a message: 1 if it is compressed, and its length in four bytes.
	prefixBytes = 5
	// maxFields bounds a request's tensors and parameters. Two bytes of a message may take a hundred in memory.
	maxFields = 1 << 16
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
		connect.WithCodec(boundedCodec{}),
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
	body, err := c.ReadBody()
	if err != nil {
		return err
	}
	// The gate decompresses, since it bounds the memory of all requests together.
	if len(body) >= prefixBytes && body[0] == 1 {
		message, err := c.ReadAll(bytes.NewReader(body[prefixBytes:]), c.Request.Header.Get("Grpc-Encoding"))
		if err != nil {
			return err
		}
		body = append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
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

// boundedCodec is protobuf, for requests with no more than maxFields.
type boundedCodec struct{}

func (boundedCodec) Name() string { return "proto" }

func (boundedCodec) Marshal(message any) ([]byte, error) {
	return proto.Marshal(message.(proto.Message))
}

func (boundedCodec) Unmarshal(data []byte, message any) error {
	if countFields(data, true) > maxFields {
		return errors.New("the request has too many tensors and parameters")
	}
	return proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, message.(proto.Message))
}

// countFields counts those of a message, and of a request's inputs and outputs. It leaves damage for the decoder to name.
func countFields(data []byte, isRequest bool) (count int) {
	const inputs, outputs = 5, 6 // in wire.InferRequest
	for ; len(data) > 0; count++ {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		if isRequest && kind == protowire.BytesType && (number == inputs || number == outputs) {
			_, _, tagSize := protowire.ConsumeTag(data)
			inner, _ := protowire.ConsumeBytes(data[tagSize:])
			count += countFields(inner, false)
		}
		data = data[size:]
	}
	return count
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
