package d3d12

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/d3d12/com"
	"github.com/weft/weft/internal/runtime/backend/pacing"
	"github.com/weft/weft/internal/target/dxbc"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
)

// The root parameters of weft's kernels. The buffers follow one another.
const (
	gridParameter = iota
	firstBufferParameter
)

// pipeline is a loaded kernel.
type pipeline struct {
	device    *device
	name      string
	code      []byte // its container
	signature *com.RootSignature
	state     *com.Pipeline
	pace      *pacing.Pace

	writes     []bool // for each buffer
	reportsCut bool   // as dxbc.Shader has it

	isForeign bool // it is from LoadContainer, and owns its signature
	bindings  []backend.ContainerBinding
}

func (p *pipeline) Code() string { return bytecode.Disassemble(p.code) }

func (p *pipeline) Release() {
	p.device.release(func() {
		com.Release(p.state)
		if p.isForeign {
			com.Release(p.signature)
		}
	})
}

func (d *device) Load(sources []*ir.Kernel) ([]backend.Kernel, error) {
	if err := d.Lost(); err != nil {
		return nil, err
	}
	atOnce := runtime.GOMAXPROCS(0)
	if d.adapter.OverVulkan { // On NVIDIA's driver, kernels that take under a second alone have stalled for 20 together.
		atOnce = 1
	}
	return backend.LoadEach(sources, atOnce, func(source *ir.Kernel) (backend.Kernel, error) {
		return d.load(source, d.target)
	})
}

func (d *device) load(source *ir.Kernel, target dxbc.Target) (*pipeline, error) {
	if most := d.adapter.Caps.MaxBuffers; len(source.Buffers) > most {
		return nil, fmt.Errorf("%d buffers are %w: %s allows %d", len(source.Buffers), backend.ErrUnsupported, d.adapter.Name, most)
	}
	shader, err := dxbc.Compile(source, target)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, fmt.Errorf("%w on d3d12: %w", backend.ErrUnsupported, err)
	} else if err != nil {
		return nil, err
	}
	p := &pipeline{device: d, name: source.Name, code: shader.Bytes(), reportsCut: shader.ReportsCut}
	if err := dump(p.code); err != nil {
		return nil, err
	}
	p.pace = pacing.NewPace(source, d.adapter)
	for _, m := range shader.Buffers {
		p.writes = append(p.writes, !m.ReadOnly)
	}
	if p.signature, err = d.signatureFor(len(p.writes)); err != nil {
		return nil, err
	}
	var result com.Result
	p.state, result = d.api.CreatePipeline(p.signature, p.code)
	return p, d.check(result, "compiling DXBC")
}

// signatureFor returns the root signature of kernels with so many buffers, which lasts as long as the device.
func (d *device) signatureFor(buffers int) (*com.RootSignature, error) {
	s := &d.signatures
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if signature := s.byCount[buffers]; signature != nil {
		return signature, nil
	}
	parameters := []com.RootParameter{gridParameter: com.RootConstants(0, dxbc.GridWords)}
	for register := range buffers {
		parameters = append(parameters, com.RootUAV(register))
	}
	signature, err := d.newSignature(parameters)
	if err != nil {
		return nil, err
	}
	if s.byCount == nil {
		s.byCount = map[int]*com.RootSignature{}
	}
	s.byCount[buffers] = signature
	return signature, nil
}

func (d *device) newSignature(parameters []com.RootParameter) (signature *com.RootSignature, err error) {
	blob, result := d.library.SerializeRootSignature(parameters)
	if !result.Failed() {
		signature, result = d.api.CreateRootSignature(blob)
	}
	return signature, d.check(result, "making a root signature")
}

const dumpVariable = "WEFT_D3D12_DUMP"

// dump writes a container to the folder where the user wants each kernel that is compiled, if there is one.
func dump(code []byte) error {
	folder := os.Getenv(dumpVariable)
	if folder == "" {
		return nil
	}
	sum := sha256.Sum256(code)
	path := filepath.Join(folder, fmt.Sprintf("%x.cso", sum[:8]))
	if err := errors.Join(os.MkdirAll(folder, 0o777), os.WriteFile(path, code, 0o666)); err != nil {
		return fmt.Errorf("%s: %w", dumpVariable, err)
	}
	return nil
}
