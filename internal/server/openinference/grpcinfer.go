package openinference

import (
	"errors"
	"fmt"
	"maps"

	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/internal/server/models"
	"github.com/weft/weft/internal/server/openinference/wire"
	"github.com/weft/weft/internal/server/refusal"
	"github.com/weft/weft/tensor"
)

// modelInfer always answers with raw contents, which are all that Triton's clients read.
func modelInfer(c *gate.Call, r *wire.InferRequest) (*wire.InferResponse, error) {
	m, err := findModel(c, r.ModelName, r.ModelVersion)
	if err != nil {
		return nil, err
	}
	if err := c.Enter(1); err != nil {
		return nil, err
	}
	if err := checkParameters(maps.Keys(r.Parameters), requestParameters); err != nil {
		return nil, err
	}
	inputs, err := inputsFromWire(r)
	if err != nil {
		return nil, err
	}
	var wanted []string
	for _, o := range r.Outputs {
		if err := checkParameters(maps.Keys(o.Parameters), outputParameters); err != nil {
			return nil, about("output", o.Name, err)
		}
		wanted = append(wanted, o.Name)
	}
	outputs, err := infer(c, m, inputs, wanted)
	if err != nil {
		return nil, err
	}
	response := &wire.InferResponse{ModelName: m.Name, ModelVersion: modelVersion, Id: r.Id}
	for _, o := range outputs {
		response.Outputs = append(response.Outputs, o.toWire())
		response.RawOutputContents = append(response.RawOutputContents, o.tensor.Bytes())
	}
	return response, nil
}

func (d description) toWire() *wire.Tensor {
	return &wire.Tensor{Name: d.Name, Datatype: d.Datatype, Shape: convertAll[int64](d.Shape)}
}

func convertAll[To, From int | int64](sizes []From) []To {
	converted := make([]To, len(sizes))
	for i, size := range sizes {
		converted[i] = To(size)
	}
	return converted
}

func inputsFromWire(r *wire.InferRequest) (models.Tensors, error) {
	raw := r.RawInputContents
	if len(raw) > 0 && len(raw) != len(r.Inputs) {
		return nil, refusal.Invalid("the request has %d inputs, but %d raw_input_contents", len(r.Inputs), len(raw))
	}
	inputs := models.Tensors{}
	for i, input := range r.Inputs {
		var own *[]byte
		if len(raw) > 0 {
			own = &raw[i]
		}
		x, err := inputFromWire(input, own)
		if err != nil {
			return nil, about("input", input.Name, err)
		}
		if err := addInput(inputs, input.Name, x); err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

// inputFromWire takes nil if the request has no raw contents.
func inputFromWire(input *wire.Tensor, raw *[]byte) (*tensor.Tensor, error) {
	if err := checkParameters(maps.Keys(input.Parameters), inputParameters); err != nil {
		return nil, err
	}
	l, err := newLayout(input.Datatype, convertAll[int](input.Shape))
	if err != nil {
		return nil, err
	}
	c := input.Contents
	total := len(c.GetBoolContents()) + len(c.GetIntContents()) + len(c.GetInt64Contents()) + len(c.GetUintContents()) +
		len(c.GetUint64Contents()) + len(c.GetFp32Contents()) + len(c.GetFp64Contents())
	if raw != nil && total > 0 {
		return nil, errors.New("it has both contents and raw_input_contents")
	} else if raw != nil {
		return l.fromRaw(*raw)
	}
	switch l.dtype {
	case tensor.Bool:
		return fromContents(l, "bool_contents", c.GetBoolContents(), total)
	case tensor.Int8, tensor.Int16, tensor.Int32:
		return fromContents(l, "int_contents", c.GetIntContents(), total)
	case tensor.Int64:
		return fromContents(l, "int64_contents", c.GetInt64Contents(), total)
	case tensor.Uint8, tensor.Uint16, tensor.Uint32:
		return fromContents(l, "uint_contents", c.GetUintContents(), total)
	case tensor.Uint64:
		return fromContents(l, "uint64_contents", c.GetUint64Contents(), total)
	case tensor.Float32:
		return fromContents(l, "fp32_contents", c.GetFp32Contents(), total)
	case tensor.Float64:
		return fromContents(l, "fp64_contents", c.GetFp64Contents(), total)
	}
	return nil, fmt.Errorf("%s must be given as raw_input_contents", input.Datatype)
}

// fromContents takes one field of an input's contents, and the number of values in all of them.
func fromContents[T tensor.Element](l layout, field string, values []T, total int) (*tensor.Tensor, error) {
	if len(values) != total {
		return nil, fmt.Errorf("the values of %s belong in %s", datatypeOf(l.dtype), field)
	}
	return fromValues(l, values)
}
