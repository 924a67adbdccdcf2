package onnx

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/compiler/precision"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/internal/onnx/importer"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/runtime/jit"
	"github.com/weft/weft/internal/runtime/lifetime"
	"github.com/weft/weft/tensor"
)

// maxVariants bounds the programs that a model keeps. They share its weights, but each has its own kernels.
const maxVariants = 8

// programs holds a model's compiled variants. Most models have one. More arise
// where the graph's structure depends on a size or on a small input.
type programs struct {
	device    *exec.Device
	file      *format.Model
	options   importer.Options
	shared    exec.Shared
	precision precision.Level
	// importModel is importer.Import, unless a test stalls it.
	importModel func(*format.Model, importer.Options) (*importer.Result, error)

	importing jit.Lock       // so that runs which need the same new variant import it once
	closing   errgroup.Group // the variants that are being closed
	mu        sync.Mutex
	variants  []*variant // the most recently used last
}

type variant struct {
	*importer.Result
	owner   *programs
	cached  map[string]string
	program *exec.Program
	users   atomic.Int32 // runs, and the list of variants
}

func newPrograms(device *exec.Device, file *format.Model, options importer.Options) *programs {
	p := &programs{device: device, file: file, options: options, importModel: importer.Import, importing: jit.NewLock()}
	p.shared.Weights.Spent = file.Release
	return p
}

// importFirst makes the variant that the file alone decides, if there is one, so that a bad model fails to load.
func (p *programs) importFirst() error {
	_, err := p.add(p.options)
	if errors.Is(err, importer.ErrNeedsInputs) {
		return nil
	}
	return err
}

// maxAttempts bounds the variants that one run tries. Each finds at least one more answer than the last.
const maxAttempts = 1 << 13

// attempt calls run with a variant that serves the inputs. If the run fails
// what that variant assumes of the sizes that it computes, it starts again with another.
func (p *programs) attempt(ctx context.Context, request importer.Options, run func(*variant) error) (err error) {
	for range maxAttempts {
		v, importErr := p.acquire(ctx, request)
		if importErr != nil {
			return importErr
		}
		err = func() error {
			defer v.release()
			return run(v)
		}()
		misfit, ok := errors.AsType[*exec.SizeError](err)
		if !ok {
			break
		}
		request.Findings, ok = v.Revise(request.Findings, misfit.Sizes)
		if !ok {
			break
		}
	}
	return err
}

// acquire returns a variant that serves a request's example, links and findings, and that stays open until release.
// If ctx ends while it imports one, the import goes on, for later runs.
func (p *programs) acquire(ctx context.Context, request importer.Options) (*variant, error) {
	if v := p.find(request); v != nil {
		return v, nil
	}
	options := p.options
	options.Example = request.Example
	options.Cached = request.Cached
	options.Findings = request.Findings
	options, err := options.Detach()
	if err != nil {
		return nil, err
	}

	for {
		if err := p.importing.LockContext(ctx); err != nil {
			return nil, err
		}
		if v := p.find(request); v != nil {
			p.importing.Unlock()
			return v, nil
		}
		var added *variant
		err := p.importing.UnlockAfter(ctx, func() (err error) {
			added, err = p.add(options)
			return err
		})
		if err != nil {
			return nil, err
		}
		// Other runs' imports may have pushed it out already.
		if v := p.use(func(v *variant) bool { return v == added }); v != nil {
			return v, nil
		}
	}
}

func (p *programs) find(request importer.Options) *variant {
	return p.use(func(v *variant) bool {
		return maps.Equal(v.cached, request.Cached) && v.Agrees(request.Findings) && v.Serves(request.Example)
	})
}

// use counts a user of the most recently used variant that is wanted, and returns it, or nil.
func (p *programs) use(wanted func(*variant) bool) *variant {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, v := range slices.Backward(p.variants) {
		if wanted(v) {
			p.variants = append(slices.Delete(p.variants, i, i+1), v)
			v.users.Add(1)
			return v
		}
	}
	return nil
}

// add imports a variant, and drops the least recently used one if there are too many.
func (p *programs) add(options importer.Options) (*variant, error) {
	result, err := p.importModel(p.file, options)
	if err != nil {
		return nil, err
	}
	v := &variant{Result: result, owner: p, cached: options.Cached}
	v.program = exec.Deferred(p.device, result.Graph, exec.Options{Shared: &p.shared, Precision: p.precision})
	v.users.Store(1)

	p.mu.Lock()
	defer p.mu.Unlock()
	p.variants = append(p.variants, v)
	if len(p.variants) > maxVariants {
		p.variants[0].release()
		p.variants = slices.Delete(p.variants, 0, 1)
	}
	return v, nil
}

// close waits for any import or compilation that a cancelled run has left behind, since those read the file.
func (p *programs) close() error {
	p.importing.Lock()
	defer p.importing.Unlock()
	for _, v := range p.variants {
		v.release()
	}
	err := p.closing.Wait()
	return errors.Join(err, p.file.Close())
}

func (v *variant) release() {
	if v.users.Add(-1) > 0 {
		return
	}
	// Closing may wait for a compilation, which must not hold up a run.
	v.owner.closing.Go(func() error {
		return fault.Guard(func() error {
			v.program.Close()
			return nil
		})
	})
}

func (v *variant) run(ctx context.Context, owner *lifetime.Object, inputs map[string]*tensor.Tensor, options weft.RunOptions, stepsAhead int) ([]*tensor.Tensor, error) {
	run := exec.RunOptions{Into: options.Into, OnDevice: options.OnDevice, Profile: lifetime.Profile(options.Profile), StepsAhead: stepsAhead}
	if v.IsProbe() {
		run.Into = nil
	}
	return owner.Run(ctx, v.Arguments(inputs), run, func(inputs []*tensor.Tensor, o exec.RunOptions) ([]*tensor.Tensor, error) {
		return v.program.Run(ctx, inputs, o)
	})
}
