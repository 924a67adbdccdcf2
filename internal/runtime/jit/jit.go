// Package jit drives compilation. It plans a graph once, and then makes each
// kernel just in time: when a run first brings sizes that no earlier kernel serves.
package jit

import (
	"slices"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/precision"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/schedule/cpu"
	"github.com/weft/weft/internal/compiler/schedule/gpu"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// Compiler compiles for one device.
type Compiler struct {
	cache     *Cache
	scheduler schedule.Scheduler
	options   compiler.Options

	maxAllocation int
}

// NewCompiler returns a compiler for the device of a cache. If plain, it neither fuses nor uses the tuned schedules.
func NewCompiler(cache *Cache, plain bool, level precision.Level) *Compiler {
	c := &Compiler{cache: cache, options: compiler.Options{Unfused: plain, Precision: level}}
	c.maxAllocation = cache.device.Adapter().MaxAllocation
	caps := cache.device.Adapter().Caps
	switch {
	case plain:
		c.scheduler = schedule.Plain(caps)
	case caps.Model == ir.Range:
		c.scheduler = cpu.New(caps)
	default:
		c.scheduler = gpu.New(caps)
	}
	return c
}

// Plan turns a graph that has no host steps into loop nests.
func (c *Compiler) Plan(g *node.Graph) (*compiler.Plan, error) {
	plan, err := compiler.Compile(g, c.scheduler, c.options)
	if err != nil {
		return nil, err
	}
	// Every layer of a deep model asks the same of the sizes.
	seen := map[sym.Key]bool{}
	plan.Requirements = slices.DeleteFunc(plan.Requirements, func(r lower.Requirement) bool {
		key := r.Low.Key().WithKey(r.High.Key())
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
	return plan, nil
}
