package onnx

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/internal/onnx/importer"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/runtime/lifetime"
	"github.com/weft/weft/tensor"
)

// maxVariants bounds the programs that a model keeps. Each has its own copy of the weights on the device.
const maxVariants = 8

// programs holds a model's compiled variants. Most models have one. More arise
// where the graph's structure depends on a size or on a small input.
type programs struct {
	device  *exec.Device
	file    *format.Model
	options importer.Options

	importing sync.Mutex // so that runs which need the same new variant import it once
	mu        sync.Mutex
	variants  []*variant // the most recently used last
}

type variant struct {
	*importer.Result
	cached  map[string]string
	program *exec.Program
	users   atomic.Int32 // runs, and the list of variants
}

// importFirst makes the variant that the file alone decides, if there is one, so that a bad model fails to load.
func (p *programs) importFirst() error {
	result, err := importer.Import(p.file, p.options)
	if err == nil {
		p.add(result, nil).release()
	} else if errors.Is(err, importer.ErrNeedsInputs) {
		return nil
	}
	return err
}

// acquire returns a variant that serves the inputs, and that stays open until release.
func (p *programs) acquire(inputs map[string]*tensor.Tensor, cached map[string]string) (*variant, error) {
	if v := p.find(inputs, cached); v != nil {
		return v, nil
	}
	p.importing.Lock()
	defer p.importing.Unlock()
	if v := p.find(inputs, cached); v != nil {
		return v, nil
	}
	options := p.options
	options.Example, options.Cached = inputs, cached
	result, err := importer.Import(p.file, options)
	if err != nil {
		return nil, err
	}
	return p.add(result, cached), nil
}

func (p *programs) find(inputs map[string]*tensor.Tensor, cached map[string]string) *variant {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, v := range slices.Backward(p.variants) {
		if maps.Equal(v.cached, cached) && v.Serves(inputs) {
			p.variants = append(slices.Delete(p.variants, i, i+1), v)
			v.users.Add(1)
			return v
		}
	}
	return nil
}

func (p *programs) add(result *importer.Result, cached map[string]string) *variant {
	v := &variant{Result: result, cached: cached, program: exec.Deferred(p.device, result.Graph, exec.Options{Spent: p.file.Release})}
	v.users.Store(2)
	p.mu.Lock()
	if p.variants = append(p.variants, v); len(p.variants) > maxVariants {
		defer p.variants[0].release() // It may wait for a compilation, which must not hold up other runs.
		p.variants = slices.Delete(p.variants, 0, 1)
	}
	p.mu.Unlock()
	return v
}

func (p *programs) close() error {
	for _, v := range p.variants {
		v.release()
	}
	return p.file.Close()
}

func (v *variant) release() {
	if v.users.Add(-1) == 0 {
		v.program.Close()
	}
}

func (v *variant) run(ctx context.Context, owner *lifetime.Object, inputs map[string]*tensor.Tensor, options weft.RunOptions, stepsAhead int) ([]*tensor.Tensor, error) {
	run := exec.RunOptions{Into: options.Into, OnDevice: options.OnDevice, Profile: lifetime.Profile(options.Profile), StepsAhead: stepsAhead}
	return owner.Run(v.Arguments(inputs), run, func(inputs []*tensor.Tensor, o exec.RunOptions) ([]*tensor.Tensor, error) {
		return v.program.Run(ctx, inputs, o)
	})
}
