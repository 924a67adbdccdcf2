package nn

import (
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/tensor"
)

// The state of training has names that no layer may use.
const (
	trainingPrefix = "training/"
	// batchesName holds the count of batches, as int64.
	batchesName = trainingPrefix + "batches"
	// progressPrefix and the name of a weight hold, as int64, the fields of its progress.
	progressPrefix = trainingPrefix + "progress/"
	// randomName is the state that dropout draws from.
	randomName = trainingPrefix + "random"
)

// Parameters holds every tensor that training changes, by name, on one device: weights, running
// averages, and the state of the optimiser and of dropout. Several networks may share them.
//
// Parameters and their trainers are for one goroutine at a time.
type Parameters struct {
	device   *weft.Device
	seed     uint64
	tensors  map[string]*tensor.Tensor
	batches  int64               // calls of Step
	progress map[string]progress // by weight
	loaded   string              // the file that they came from, if any
	isInUse  bool                // by a network, which holds on to the tensors
}

// NewParameters returns an empty set. The seed decides the initial weights and the masks of dropout.
func NewParameters(device *weft.Device, seed uint64) *Parameters {
	return &Parameters{device: device, seed: seed, tensors: map[string]*tensor.Tensor{}, progress: map[string]progress{}}
}

// Set gives a parameter a copy of x as its value, in place of what a layer's initialiser would draw.
// It must come before the first network is built.
func (p *Parameters) Set(name string, x *tensor.Tensor) error {
	if p.isInUse {
		return fault.Invalidf("%q was set after a network was built; parameters must be set or loaded first", name)
	}
	if name == batchesName {
		return readCounts(name, x, &p.batches)
	}
	if weight, isProgress := strings.CutPrefix(name, progressPrefix); isProgress {
		var done progress
		err := readCounts(name, x, &done.updates, &done.pending)
		p.progress[weight] = done
		return err
	}
	return p.upload(name, x)
}

func readCounts(name string, x *tensor.Tensor, into ...*int64) error {
	counts, err := tensor.Values[int64](x)
	if err != nil || len(counts) != len(into) || slices.Min(counts) < 0 {
		return fault.Invalidf("%q must be of type int64 and length %d, and not negative", name, len(into))
	}
	for i, count := range counts {
		*into[i] = count
	}
	return nil
}

func (p *Parameters) upload(name string, x *tensor.Tensor) error {
	uploaded, err := p.device.Upload(x)
	if err != nil {
		return fmt.Errorf("parameter %q: %w", name, err)
	}
	if old := p.tensors[name]; old != nil {
		err = old.Close()
	}
	p.tensors[name] = uploaded
	return err
}

// Weights returns the weights and running averages, without the state of training, as
// [tensor.SaveSafetensors] takes them. The tensors are on the device, and stay p's own.
func (p *Parameters) Weights() map[string]*tensor.Tensor {
	weights := maps.Clone(p.tensors)
	maps.DeleteFunc(weights, func(name string, _ *tensor.Tensor) bool { return strings.HasPrefix(name, trainingPrefix) })
	return weights
}

// Batches returns how many calls of [Trainer.Step] the parameters have seen, those before a checkpoint included.
func (p *Parameters) Batches() int { return int(p.batches) }

// Save writes a checkpoint as a safetensors file, with metadata that may be nil. It replaces the
// file atomically, so a crash never costs the last checkpoint.
func (p *Parameters) Save(path string, metadata map[string]string) error {
	tensors := maps.Clone(p.tensors)
	tensors[batchesName] = tensor.Vector(p.batches)
	for weight, done := range p.progress {
		tensors[progressPrefix+weight] = tensor.Vector(done.updates, done.pending)
	}
	return tensor.SaveSafetensors(path, tensors, metadata)
}

// Load reads a checkpoint, or a safetensors file of weights alone, and returns its metadata. It must come before
// the first network is built. From a checkpoint, training goes on to the same bits as if it had never stopped.
//
// A network that then asks for a weight which the file lacks fails. To start only some weights from a file, use Set.
func (p *Parameters) Load(path string) (metadata map[string]string, err error) {
	if p.isInUse {
		return nil, fault.Invalidf("%s was loaded after a network was built; parameters must be set or loaded first", path)
	}
	tensors, metadata, err := tensor.LoadSafetensors(path)
	if err != nil {
		return nil, err
	}
	for name, x := range tensors {
		if err := p.Set(name, x); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	p.loaded = path
	return metadata, nil
}

// get returns the tensor of a name, which must be like desc. If there is none yet, it is what initial gives.
func (p *Parameters) get(name string, desc tensor.Desc, initial func() (*tensor.Tensor, error)) (*tensor.Tensor, error) {
	if x := p.tensors[name]; x != nil {
		if x.DType() != desc.Type || !slices.Equal(x.Shape(), desc.Sizes) {
			return nil, fault.Invalidf("parameter %q is %v; the network needs %v", name, x.Desc(), desc)
		}
		return x, nil
	}
	if p.loaded != "" && !strings.HasPrefix(name, trainingPrefix) {
		return nil, fault.Invalidf("%s is of another network: it lacks %q", p.loaded, name)
	}
	host, err := initial()
	if err != nil {
		return nil, fmt.Errorf("parameter %q: %w", name, err)
	}
	if err := p.upload(name, host); err != nil {
		return nil, err
	}
	return p.tensors[name], nil
}

// draw returns a new parameter's values. Each name has a stream of its own, so that they
// do not depend on what other layers there are.
func (p *Parameters) draw(name string, initialiser Initialiser, sizes []int) (*tensor.Tensor, error) {
	count := 1
	for _, size := range sizes {
		count *= size
	}
	// Go cannot recover from an allocation that is too large, so the device is asked first.
	room, err := p.device.NewTensor(tensor.Float32, sizes...)
	if err != nil {
		return nil, err
	}
	if err := room.Close(); err != nil {
		return nil, err
	}
	stream := fnv.New64a()
	_, _ = stream.Write([]byte(name)) // A hash takes every write.
	values := make([]float32, count)
	initialiser(values, sizes, rand.New(rand.NewPCG(p.seed, stream.Sum64())))
	return tensor.FromSlice(values, sizes...)
}

// Close frees the tensors. Programs and trainers that use them then fail.
func (p *Parameters) Close() error {
	var errs []error
	for _, x := range p.tensors {
		errs = append(errs, x.Close())
	}
	return errors.Join(errs...)
}
