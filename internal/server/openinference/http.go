package openinference

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/internal/server/models"
	"github.com/weft/weft/internal/server/refusal"
	"github.com/weft/weft/tensor"
)

// jsonLengthHeader says where a body's JSON ends, and its tensors' bytes begin.
const jsonLengthHeader = "Inference-Header-Content-Length"

func (s service) addHTTP() {
	routes := []gate.Route{
		{Pattern: "GET /v2", Name: "server_metadata", Serve: s.serveServerMetadata},
		{Pattern: "GET /v2/health/live", IsProbe: true, Serve: serveLive},
		{Pattern: "GET /v2/health/ready", IsProbe: true, Serve: s.serveReady},
	}
	for _, model := range []string{"/v2/models/{name}", "/v2/models/{name}/versions/{version}"} {
		routes = append(routes,
			gate.Route{Pattern: "GET " + model, Name: "model_metadata", Serve: serveModelMetadata},
			gate.Route{Pattern: "GET " + model + "/ready", IsProbe: true, Serve: s.serveModelReady},
			gate.Route{Pattern: "POST " + model + "/infer", Name: "infer", Serve: serveInfer})
	}
	for _, route := range routes {
		route.Refuse = Refuse
		s.gate.Add(route)
	}
}

func (s service) serveServerMetadata(c *gate.Call) error {
	return c.WriteJSON(http.StatusOK, map[string]any{"name": serverName, "version": s.version, "extensions": extensions})
}

func serveLive(c *gate.Call) error { return c.WriteJSON(http.StatusOK, map[string]bool{"live": true}) }

func statusOf(isReady bool) int {
	if isReady {
		return http.StatusOK
	}
	return http.StatusServiceUnavailable
}

func (s service) serveReady(c *gate.Call) error {
	isReady := s.gate.Models.IsReady()
	return c.WriteJSON(statusOf(isReady), map[string]bool{"ready": isReady})
}

func (s service) serveModelReady(c *gate.Call) error {
	name := c.Request.PathValue("name")
	isReady, err := s.isModelReady(name, c.Request.PathValue("version"))
	if err != nil {
		return err
	}
	return c.WriteJSON(statusOf(isReady), map[string]any{"name": name, "ready": isReady})
}

func serveModelMetadata(c *gate.Call) error {
	m, err := findModel(c, c.Request.PathValue("name"), c.Request.PathValue("version"))
	if err != nil {
		return err
	}
	return c.WriteJSON(http.StatusOK, map[string]any{
		"name":     m.Name,
		"versions": []string{modelVersion},
		"platform": platform,
		"inputs":   describePorts(m.ONNX.Inputs()),
		"outputs":  describePorts(m.ONNX.Outputs()),
	})
}

type parameters map[string]jsontext.Value

// read leaves target as it is if there is no such parameter.
func (p parameters) read(name string, target any) error {
	if p[name] == nil {
		return nil
	}
	return gate.DecodeJSON(p[name], name, target)
}

type inferRequest struct {
	ID         string            `json:"id"`
	ModelName  string            `json:"model_name"` // KServe's client repeats the path's.
	Parameters parameters        `json:"parameters"`
	Inputs     []requestInput    `json:"inputs"`
	Outputs    []requestedOutput `json:"outputs"`
}

type requestInput struct {
	description
	Parameters parameters     `json:"parameters"`
	Data       jsontext.Value `json:"data"`
}

type requestedOutput struct {
	Name       string     `json:"name"`
	Parameters parameters `json:"parameters"`
}

type inferResponse struct {
	ModelName    string           `json:"model_name"`
	ModelVersion string           `json:"model_version"`
	ID           string           `json:"id"`
	Outputs      []responseOutput `json:"outputs"`
}

type responseOutput struct {
	description
	Parameters map[string]int `json:"parameters,omitzero"`
	Data       any            `json:"data,omitzero"`
}

func serveInfer(c *gate.Call) error {
	m, err := findModel(c, c.Request.PathValue("name"), c.Request.PathValue("version"))
	if err != nil {
		return err
	}
	// A place is taken only for a whole body, or slow clients could fill the queue.
	body, err := c.ReadBody()
	if err != nil {
		return err
	}
	if err := c.Enter(1); err != nil {
		return err
	}
	head, binary, err := splitBody(body, c.Request.Header.Get(jsonLengthHeader))
	if err != nil {
		return err
	}
	if err := c.ReserveJSON(head); err != nil {
		return err
	}
	r, inputs, err := decodeInfer(head, binary)
	if err != nil {
		return err
	}
	if r.ModelName != "" && r.ModelName != m.Name {
		return refusal.Field("model_name", "is %.100q, but the path names %q", r.ModelName, m.Name)
	}
	wanted, isBinary, err := r.wantedOutputs()
	if err != nil {
		return err
	}
	outputs, err := infer(c, m, inputs, wanted)
	if err != nil {
		return err
	}
	return writeOutputs(c, inferResponse{ModelName: m.Name, ModelVersion: modelVersion, ID: r.ID}, outputs, isBinary)
}

// splitBody returns the JSON, and the tensors' bytes that follow it.
func splitBody(body []byte, jsonLength string) (head, binary []byte, err error) {
	if jsonLength == "" {
		return body, nil, nil
	}
	cut, err := strconv.Atoi(jsonLength)
	if err != nil || cut < 0 || cut > len(body) {
		return nil, nil, refusal.Invalid("%s is %.20q, and the body has %d bytes", jsonLengthHeader, jsonLength, len(body))
	}
	return body[:cut], body[cut:], nil
}

func decodeInfer(head, binary []byte) (r inferRequest, inputs models.Tensors, err error) {
	if err := gate.DecodeJSON(head, "", &r); err != nil {
		return r, nil, err
	}
	if err := checkParameters(maps.Keys(r.Parameters), requestParameters); err != nil {
		return r, nil, err
	}
	inputs = models.Tensors{}
	for _, input := range r.Inputs {
		var x *tensor.Tensor
		if x, binary, err = input.decode(binary); err != nil {
			return r, nil, about("input", input.Name, err)
		}
		if err := addInput(inputs, input.Name, x); err != nil {
			return r, nil, err
		}
	}
	if len(binary) > 0 {
		return r, nil, refusal.Invalid("the body ends with %d bytes that no input's binary_data_size claims", len(binary))
	}
	return r, inputs, nil
}

// decode takes the input's bytes, if it has any, from the start of binary.
func (in requestInput) decode(binary []byte) (x *tensor.Tensor, rest []byte, err error) {
	if err := checkParameters(maps.Keys(in.Parameters), inputParameters); err != nil {
		return nil, nil, err
	}
	if in.Shape == nil {
		return nil, nil, errors.New("it has no shape")
	}
	l, err := newLayout(in.Datatype, in.Shape)
	if err != nil {
		return nil, nil, err
	}
	var size *int
	if err := in.Parameters.read("binary_data_size", &size); err != nil {
		return nil, nil, err
	}
	hasData := in.Data != nil && in.Data.Kind() != 'n'
	switch {
	case hasData == (size != nil):
		return nil, nil, errors.New("it must have either data or a binary_data_size")
	case hasData:
		x, err = l.fromJSON(in.Data)
		return x, binary, err
	case *size < 0 || *size > len(binary):
		return nil, nil, fmt.Errorf("its binary_data_size is %d, but the body has %d bytes left for it", *size, len(binary))
	}
	x, err = l.fromRaw(binary[:*size])
	return x, binary[*size:], err
}

// wantedOutputs returns their names, and a function that says whether an output goes as bytes.
func (r inferRequest) wantedOutputs() (names []string, isBinary func(name string) bool, err error) {
	byDefault := false
	if err := r.Parameters.read("binary_data_output", &byDefault); err != nil {
		return nil, nil, err
	}
	differs := map[string]bool{}
	for _, wanted := range r.Outputs {
		own := byDefault
		err := errors.Join(
			checkParameters(maps.Keys(wanted.Parameters), outputParameters),
			wanted.Parameters.read("binary_data", &own))
		if err != nil {
			return nil, nil, about("output", wanted.Name, err)
		}
		names = append(names, wanted.Name)
		differs[wanted.Name] = own != byDefault
	}
	return names, func(name string) bool { return byDefault != differs[name] }, nil
}

func writeOutputs(c *gate.Call, response inferResponse, outputs []output, isBinary func(name string) bool) error {
	var binary [][]byte
	binaryBytes := 0
	for _, o := range outputs {
		written := responseOutput{description: o.description}
		if isBinary(o.Name) {
			data := o.tensor.Bytes()
			written.Parameters = map[string]int{"binary_data_size": len(data)}
			binary = append(binary, data)
			binaryBytes += len(data)
		} else {
			var err error
			if written.Data, err = toJSON(o.tensor); err != nil {
				return about("output", o.Name, err)
			}
		}
		response.Outputs = append(response.Outputs, written)
	}
	if binary == nil {
		return c.StreamJSON(response)
	}
	head, err := gate.EncodeJSON(response)
	if err != nil {
		return err
	}
	c.Header().Set("Content-Type", "application/octet-stream")
	c.Header().Set("Content-Length", strconv.Itoa(len(head)+binaryBytes))
	c.Header().Set(jsonLengthHeader, strconv.Itoa(len(head)))
	for _, part := range append([][]byte{head}, binary...) {
		if _, err := c.Write(part); err != nil {
			return err
		}
	}
	return nil
}
