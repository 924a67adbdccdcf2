package importer

import (
	"errors"
	"strings"
	"testing"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/onnx/format"
)

func convertBadly(c *call) []*value { return []*value{c.inputs[len(c.inputs)]} }

func TestAPanicIsAnInternalError(t *testing.T) {
	right := converters["Erf"]
	defer define("Erf", right)
	define("Erf", convertBadly)
	_, err := Import(open(t, "models/gelu_lookalike/model.onnx"), Options{})
	if !errors.Is(err, fault.ErrInternal) || errors.Is(err, format.ErrInvalid) || !strings.Contains(err.Error(), "convertBadly") {
		t.Errorf("got %v, want an internal error with the stack", err)
	}
}
