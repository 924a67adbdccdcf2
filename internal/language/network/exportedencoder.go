package network

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

// ExportedEncoder is an encoder of any architecture in an ONNX file, with the names that Hugging Face's exporters give.
// Its methods are those of [Encoder].
type ExportedEncoder struct {
	model     *onnx.Model
	output    string
	axes      int // of the output
	takesMany bool
}

// exportedInputs gives each input's value at a token.
var exportedInputs = map[string]func(s Sequence, i int) int{
	"input_ids":      func(s Sequence, i int) int { return s.IDs[i] },
	"token_type_ids": func(s Sequence, i int) int { return s.TypeIDs[i] },
	"attention_mask": func(Sequence, int) int { return 1 },
}

// LoadExportedEncoder loads the file at path.
func LoadExportedEncoder(device *weft.Device, c *Config, path string) (*ExportedEncoder, error) {
	model, err := onnx.Load(device, path)
	if err != nil {
		return nil, err
	}
	e := &ExportedEncoder{model: model, axes: 3, takesMany: true}
	for _, port := range model.Inputs() {
		if exportedInputs[port.Name] == nil && !port.Optional {
			return nil, errors.Join(unsupported("an ONNX encoder with the input %q", port.Name), model.Close())
		}
		if sizes := port.Desc.Sizes; len(sizes) > 0 && sizes[0] != tensor.Dynamic && !port.Optional {
			e.takesMany = false
		}
	}
	names := []string{"last_hidden_state", "token_embeddings"}
	if c.Classifies() {
		names = []string{"logits"}
		e.axes = 2
	}
	found := slices.IndexFunc(model.Outputs(), func(port onnx.Port) bool { return slices.Contains(names, port.Name) })
	if found < 0 {
		return nil, errors.Join(unsupported("an ONNX encoder with none of the outputs %q", names), model.Close())
	}
	e.output = model.Outputs()[found].Name
	return e, nil
}

// Check finds nothing: the model checks its own indices as it runs.
func (e *ExportedEncoder) Check(Sequence) error { return nil }

// Takes batches only texts of one length, since every layer would compute on padding.
func (e *ExportedEncoder) Takes(texts, tokens, longest int) bool {
	return e.takesMany && tokens == texts*longest
}

// Run is [Encoder.Run] for texts of one length.
func (e *ExportedEncoder) Run(ctx context.Context, batch []Sequence) ([][]float32, error) {
	inputs := map[string]*tensor.Tensor{}
	for _, port := range e.model.Inputs() {
		valueAt := exportedInputs[port.Name]
		if valueAt == nil {
			continue
		}
		var values []int64
		for _, s := range batch {
			for i := range s.IDs {
				values = append(values, int64(valueAt(s, i)))
			}
		}
		x, err := tensor.FromSlice(values, len(batch), len(batch[0].IDs))
		if err == nil {
			inputs[port.Name], err = x.Convert(port.Desc.Type)
		}
		if err != nil {
			return nil, err
		}
	}
	outputs, err := e.model.Run(ctx, inputs)
	if err != nil {
		return nil, err
	}
	output, err := outputs[e.output].Convert(tensor.Float32)
	if err != nil {
		return nil, err
	}
	leading := []int{len(batch), len(batch[0].IDs)}[:e.axes-1]
	if shape := output.Shape(); len(shape) != e.axes || output.Len() == 0 || !slices.Equal(shape[:e.axes-1], leading) {
		return nil, fmt.Errorf("the output %q has the shape %v; it must be %v and a width", e.output, shape, leading)
	}
	values, err := tensor.Values[float32](output)
	return slices.Collect(slices.Chunk(values, output.Len()/len(batch))), err
}

// Close frees the model.
func (e *ExportedEncoder) Close() error { return e.model.Close() }
