package importer

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/tensor"
)

// Package onnx tests what the graphs compute. These tests are about their form.
const testdata = "../../../onnx/testdata/"

func open(t *testing.T, name string) *format.Model {
	m, err := format.Open(testdata + name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.Close() })
	return m
}

func importNamed(t *testing.T, name string) *Result {
	r, err := Import(open(t, "models/"+name+"/model.onnx"), Options{})
	if err != nil {
		t.Fatal(name, err)
	}
	return r
}

func TestRewrites(t *testing.T) {
	for name, want := range map[string]map[string]int{
		"attention_masked_whole":       {"Attention": 1, "Softmax": 0, "Gemm": 0},
		"attention_causal_exported":    {"Attention": 1, "MaskSummary": 1},
		"attention_finite_band":        {"Attention": 1, "MaskSummary": 1},
		"attention_lookalikes":         {"Attention": 0, "Softmax": 2},
		"layer_norm_written_out":       {"MeanVarianceNormalization": 1, "Reduce": 0},
		"layer_norm_lookalike":         {"Reduce": 1},
		"rms_norm_written_out":         {"MeanVarianceNormalization": 1, "Reduce": 0},
		"gelu_written_out":             {"Gelu": 1, "Erf": 0},
		"gelu_lookalike":               {"Gelu": 0, "Erf": 1},
		"batch_norm_after_convolution": {"BatchNormalization": 0, "Fitted": 1},
		"decoder_group_query":          {"Attention": 1, "Measure": 0},
		"bert_torchscript":             {"Attention": 1, "Gelu": 1, "MeanVarianceNormalization": 3, "Measure": 0},
		"bert_dynamo":                  {"Attention": 1, "Gelu": 1, "MeanVarianceNormalization": 3, "Measure": 0},
		"sizes_from_data":              {"Measure": 1},
	} {
		got := map[string]int{}
		for _, n := range importNamed(t, name).Graph.Nodes {
			got[lower.OperatorName(n.Op)]++
		}
		for operator, count := range want {
			if got[operator] != count {
				t.Errorf("%s has %d of %s, want %d: %v", name, got[operator], operator, count, got)
			}
		}
	}
}

func TestOneGraphServesEverySize(t *testing.T) {
	for _, name := range []string{"bert_torchscript", "bert_dynamo"} {
		r := importNamed(t, name)
		for _, shape := range [][]int{{1, 1}, {1, 12}, {5, 2}, {100, 7}, {1, 13}} {
			x := devicetensor.New(tensor.Int64, shape, nil)
			if got, want := r.Serves(map[string]*tensor.Tensor{"ids": x, "mask": x}), shape[1] <= 12; got != want {
				t.Errorf("%s serves %v: %v, want %v", name, shape, got, want)
			}
		}
	}
}

// A damaged model may be refused, but with a reason and not by a panic.
func FuzzImport(f *testing.F) {
	seeds, _ := filepath.Glob(testdata + "*/*/model.onnx")
	for _, path := range seeds {
		if data, err := os.ReadFile(path); err == nil && len(data) < 1<<12 {
			f.Add(data)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := format.Parse("model.onnx", data)
		if err != nil {
			return
		}
		if _, err := Import(m, Options{}); errors.Is(err, fault.ErrInternal) {
			t.Error(err)
		}
	})
}

func TestEveryMicrosoftOperatorHasASignature(t *testing.T) {
	for name := range converters {
		if operator, ok := strings.CutPrefix(name, "com.microsoft."); ok && microsoftSignatures[operator] == (signature{}) {
			t.Errorf("%s has none", name)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for name, want := range map[string]string{
		"unknown_attribute": "not supported: attribute novelty of com.microsoft.Gelu",
		"mixed_types":       "its offsets are uint8",
		"future_function":   "not supported: opset 99",
	} {
		if _, err := Import(open(t, "refused/"+name+".onnx"), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", name, err, want)
		}
	}
}
