package weft

import (
	"cmp"
	"fmt"
	"log/slog"

	"github.com/weft/weft/internal/runtime/backend"
)

// Option is a choice that [Open] takes.
type Option func(*settings)

type settings struct {
	backend.Options
	adapter            string
	nativeBackend      string // whose handle Native is
	minLevel, maxLevel FeatureLevel
	budget             int64
	log                *slog.Logger
}

// WithAdapter chooses a back end's fastest adapter, as in "cuda", or one by its
// ID, as in "vulkan:1". An empty name leaves the choice to Open.
func WithAdapter(name string) Option { return func(s *settings) { s.adapter = name } }

// WithThreads sets how many threads compute on the processor. 0 means GOMAXPROCS.
// A device never has more than that, nor more than the process has cores.
func WithThreads(n int) Option { return func(s *settings) { s.Threads = n } }

// WithMinLevel makes Open fail with [ErrUnsupported] unless the device reaches level.
func WithMinLevel(level FeatureLevel) Option { return func(s *settings) { s.minLevel = level } }

// WithMaxLevel caps the device at level. It then refuses a newer operator, type
// or rank with [ErrUnsupported], and names the level that it needs.
func WithMaxLevel(level FeatureLevel) Option { return func(s *settings) { s.maxLevel = level } }

// WithMemoryBudget limits the bytes that the device's buffers, tensors, weights and
// scratch take together. The host tensors that one run makes may take as much again.
// Past either, a call fails with [ErrOutOfMemory]. 0 is no limit.
func WithMemoryBudget(bytes int64) Option { return func(s *settings) { s.budget = bytes } }

// WithDebug turns on the driver's validation and the check for missing barriers,
// and reports to log the objects that were never closed. Nil means slog.Default.
func WithDebug(log *slog.Logger) Option {
	return func(s *settings) { s.Debug, s.log = true, cmp.Or(log, slog.Default()) }
}

// WithCUDAContext opens a CUDA device in the caller's own CUcontext, which must outlive it.
func WithCUDAContext(context uintptr) Option {
	return func(s *settings) {
		s.Native = context
		s.nativeBackend = "cuda"
	}
}

func (s *settings) check() error {
	switch level := cmp.Or(s.maxLevel, latestLevel); {
	case s.Threads < 0:
		return invalid("the number of threads is %d; it must not be negative", s.Threads)
	case s.nativeBackend == "d3d12" && s.Native == 0:
		return invalid("the ID3D12Device is null")
	case s.budget < 0:
		return invalid("the memory budget is %d; it must not be negative", s.budget)
	case !level.exists():
		return invalid("the maximum feature level is %#x; it must be one of the constants Level1_0 to Level6_4", uint16(level))
	case s.minLevel > level:
		return fmt.Errorf("%w: feature level %v was asked for, and the device reaches %v", ErrUnsupported, s.minLevel, level)
	}
	return nil
}
