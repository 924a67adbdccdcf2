// Package openinference serves ONNX models by the Open Inference Protocol, which is also called KServe V2:
// as HTTP with Triton's extension for binary data, and as gRPC.
package openinference

import (
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/internal/server/models"
	"github.com/weft/weft/internal/server/refusal"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

const (
	serverName = "weft"
	platform   = "onnx_onnxv1" // the protocol's name for ONNX files
	// modelVersion is the only one of every model. Triton's clients often ask for it.
	modelVersion = "1"
)

var extensions = []string{"binary_tensor_data"}

// These parameters are known. They say how tensors travel, or are hints to Triton's scheduler, and change no answer.
var (
	requestParameters = []string{"binary_data_output", "priority", "timeout"}
	inputParameters   = []string{"binary_data_size"}
	outputParameters  = []string{"binary_data"}
)

// service is what HTTP and gRPC share.
type service struct {
	gate    *gate.Gate
	version string
}

// AddRoutes adds the protocol's endpoints to a server of some version.
func AddRoutes(g *gate.Gate, version string) {
	s := service{g, version}
	s.addHTTP()
	s.addGRPC()
}

// Refuse sends an error, as gRPC if the request is that.
func Refuse(c *gate.Call, err *refusal.Error) {
	switch {
	case c.HasHeader():
	case strings.HasPrefix(c.Request.Header.Get("Content-Type"), grpcContentType):
		refuseGRPC(c, err)
	default:
		_ = c.WriteJSON(err.Status, map[string]string{"error": err.Message}) // The client may have gone.
	}
}

func checkVersion(version string) error {
	if version != "" && version != modelVersion {
		return refusal.New(http.StatusNotFound, "there is no version %.20q; every model has only %q", version, modelVersion)
	}
	return nil
}

// isModelReady answers for text models too, so that any model can be probed.
func (s service) isModelReady(name, version string) (bool, error) {
	m, err := s.gate.Models.Find(name)
	if err != nil {
		return false, refusal.New(http.StatusNotFound, "there is no model %.100q", name) // A probe needs no key.
	}
	return m.IsReady() && !s.gate.Models.IsDraining(), checkVersion(version)
}

func findModel(c *gate.Call, name, version string) (*models.Model, error) {
	m, err := c.Model(name)
	if err != nil {
		return nil, err
	}
	if m.ONNX == nil {
		return nil, refusal.Invalid("%s is a text model, which is served under /v1", m.Name)
	}
	return m, checkVersion(version)
}

// description is a tensor with no data.
type description struct {
	Name     string `json:"name"`
	Datatype string `json:"datatype"`
	Shape    []int  `json:"shape"`
}

func describePorts(ports []onnx.Port) (descriptions []description) {
	for _, port := range ports {
		shape := port.Desc.Sizes // tensor.Dynamic is the protocol's -1.
		if port.AnyShape {
			shape = []int{tensor.Dynamic} // The protocol cannot leave the number of axes open.
		}
		descriptions = append(descriptions, description{port.Name, datatypeOf(port.Desc.Type), shape})
	}
	return descriptions
}

func checkParameters(given iter.Seq[string], known []string) error {
	for _, name := range slices.Sorted(given) {
		if !slices.Contains(known, name) {
			return refusal.Invalid("the parameter %.100q is not supported", name)
		}
	}
	return nil
}

// about says which input or output an error concerns.
func about(role, name string, err error) error {
	return refusal.Invalid("%s %.200q: %v", role, name, err)
}

func addInput(inputs models.Tensors, name string, x *tensor.Tensor) error {
	if inputs[name] != nil {
		return refusal.Invalid("input %.200q is given twice", name)
	}
	inputs[name] = x
	return nil
}

type output struct {
	description
	tensor *tensor.Tensor
}

// infer returns the wanted outputs in their order, or all in the model's if none is named.
func infer(c *gate.Call, m *models.Model, inputs models.Tensors, wanted []string) ([]output, error) {
	if err := checkWanted(m.ONNX.Outputs(), wanted); err != nil {
		return nil, err
	}
	results, err := m.ONNX.Infer(c.Context(), inputs)
	if err != nil {
		return nil, err
	}
	if len(wanted) == 0 {
		wanted = m.ONNX.OutputNames(results)
	}
	var outputs []output
	for _, name := range wanted {
		x := results[name]
		if x == nil {
			return nil, refusal.Invalid("the model gave no tensor %.200q for these inputs", name)
		}
		if _, ok := datatypes[x.DType()]; !ok {
			return nil, refusal.Invalid("output %q is %v, which the protocol has no datatype for", name, x.DType())
		}
		outputs = append(outputs, output{description{name, datatypeOf(x.DType()), x.Shape()}, x})
	}
	return outputs, nil
}

func checkWanted(ports []onnx.Port, wanted []string) error {
	seen := map[string]bool{}
	for _, name := range wanted {
		isIt := func(p onnx.Port) bool { return p.Name == name || p.Sequence && strings.HasPrefix(name, p.Name+"[") }
		if !slices.ContainsFunc(ports, isIt) {
			return refusal.Invalid("the model has no output %.200q; it has %v", name, describePorts(ports))
		}
		if seen[name] {
			return refusal.Invalid("output %.200q is asked for twice", name)
		}
		seen[name] = true
	}
	return nil
}
