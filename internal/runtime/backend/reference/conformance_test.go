package reference_test

import (
	"testing"

	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/test/backendtest"
)

func TestConformanceAsGPU(t *testing.T) { backendtest.Run(t, reference.New(reference.GPU())) }
func TestConformanceAsCPU(t *testing.T) { backendtest.Run(t, reference.New(reference.CPU())) }
