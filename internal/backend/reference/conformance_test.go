package reference_test

import (
	"testing"

	"github.com/weft/weft/internal/backend/backendtest"
	"github.com/weft/weft/internal/backend/reference"
)

func TestConformanceAsGPU(t *testing.T) { backendtest.Run(t, reference.New(reference.GPU())) }
func TestConformanceAsCPU(t *testing.T) { backendtest.Run(t, reference.New(reference.CPU())) }
