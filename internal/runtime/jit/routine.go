package jit

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
)

// Routine is a list of steps, with the kernels made for them so far. It is safe for concurrent use.
type Routine struct {
	Steps       []compiler.Step
	Nests       []Nest // of the steps, in order
	Homes       map[*loop.Tensor]compiler.Home
	Temporaries []compiler.Lifetime
	// ReadsErrorWords and HasBranches are the plan's.
	ReadsErrorWords, HasBranches bool

	compiler *Compiler
	classes  []*class
	lock     Lock // guards the classes' specialisations
}

// class is the nests that differ only in their buffers, as the layers of a deep model do. They share their kernels.
type class struct {
	first           Nest
	points          sym.Expr
	specialisations []*Specialisation
}

// Nest is one loop nest of a routine.
type Nest struct {
	*loop.Nest
	// Class is where to find the nest's kernels in the result of [Routine.Specialise].
	Class int
	// Position is that of the step which holds the nest.
	Position int
	buffers  []*loop.Tensor // in the same order for every nest of the class
}

// Specialisation is the kernels of a class of nests, for all the sizes that pass its guards.
type Specialisation struct {
	Launches []*emit.Launch
	Kernels  []backend.Kernel // of each launch
	// Scratch lists the buffers that the schedule has added, to pass values between the launches.
	Scratch []*loop.Tensor

	guards  *sym.Guards
	digests []digest
}

// NewRoutine returns the routine of some of a plan's steps. It makes no kernel yet.
func (c *Compiler) NewRoutine(plan *compiler.Plan, steps []compiler.Step) *Routine {
	r := &Routine{Steps: steps, Homes: plan.Homes, Temporaries: plan.Temporaries(steps), compiler: c, lock: NewLock()}
	r.ReadsErrorWords = plan.ReadsErrorWords
	r.HasBranches = plan.HasBranches
	classOf := map[sym.Key]int{}
	for position := range steps {
		for _, n := range compiler.Nests(steps[position : position+1]) {
			key, buffers := n.Fingerprint()
			if _, known := classOf[key]; !known {
				classOf[key] = len(r.classes)
				r.classes = append(r.classes, &class{first: Nest{Nest: n, buffers: buffers}, points: sym.Count(n.Points())})
			}
			r.Nests = append(r.Nests, Nest{Nest: n, Class: classOf[key], Position: position, buffers: buffers})
		}
	}
	return r
}

// MaxAllocation returns the most bytes that the device allocates in one piece, or 0 for no limit.
func (r *Routine) MaxAllocation() int { return r.compiler.maxAllocation }

// Buffer returns n's own counterpart of a buffer in a launch, which names those of the first nest of the class.
func (r *Routine) Buffer(n *Nest, inLaunch *loop.Tensor) *loop.Tensor {
	return n.buffers[slices.Index(r.classes[n.Class].first.buffers, inLaunch)]
}

// Specialise returns each class's kernels for the given sizes, or nil where it has nothing to do.
// It compiles those that are missing.
func (r *Routine) Specialise(ctx context.Context, sizes sym.Values) ([]*Specialisation, error) {
	if err := r.lock.LockContext(ctx); err != nil {
		return nil, err
	}
	chosen, missing := r.find(sizes)
	if len(missing) == 0 {
		r.lock.Unlock()
		return chosen, nil
	}
	err := r.lock.UnlockAfter(ctx, func() error {
		err := r.compile([]sym.Values{sizes})
		chosen, _ = r.find(sizes)
		return err
	})
	if err != nil {
		return nil, err
	}
	return chosen, nil
}

// Prepare compiles all that runs with any of the given sizes lack.
func (r *Routine) Prepare(ctx context.Context, runs []sym.Values) error {
	if err := r.lock.LockContext(ctx); err != nil {
		return err
	}
	return r.lock.UnlockAfter(ctx, func() error { return r.compile(runs) })
}

// find returns the specialisations that serve the given sizes, and the classes that need one and have none.
func (r *Routine) find(sizes sym.Values) (chosen []*Specialisation, missing []*class) {
	chosen = make([]*Specialisation, len(r.classes))
	for i, c := range r.classes {
		if sizes.Of(c.points) <= 0 {
			continue
		}
		at := slices.IndexFunc(c.specialisations, func(s *Specialisation) bool { return s.guards.Hold(sizes) })
		if at >= 0 {
			chosen[i] = c.specialisations[at]
		} else {
			missing = append(missing, c)
		}
	}
	return chosen, missing
}

// compile adds all the specialisations that the runs lack, or none.
func (r *Routine) compile(runs []sym.Values) error {
	defer r.dropUnloaded()
	var made []*Specialisation
	for _, sizes := range runs {
		var group errgroup.Group
		group.SetLimit(runtime.GOMAXPROCS(0))
		_, missing := r.find(sizes)
		for _, c := range missing {
			s := &Specialisation{guards: sym.NewGuards(sizes)}
			c.specialisations = append(c.specialisations, s)
			made = append(made, s)
			group.Go(func() error { return r.schedule(c.first, s) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return r.load(made)
}

// dropUnloaded removes what a failed compilation has left half made.
func (r *Routine) dropUnloaded() {
	for _, c := range r.classes {
		c.specialisations = slices.DeleteFunc(c.specialisations, func(s *Specialisation) bool { return s.Kernels == nil })
	}
}

// schedule gives s its launches, whose kernels are still IR.
func (r *Routine) schedule(n Nest, s *Specialisation) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fault.Internal(fmt.Sprintf("in the schedule of %q: %v\n%v", n.Name, cause, n.Nest))
		}
	}()
	if n.External != nil {
		s.Launches = []*emit.Launch{launchOf(n.External)}
	} else {
		s.Launches = r.compiler.scheduler.Schedule(n.Nest, s.guards)
	}
	for _, launch := range s.Launches {
		s.digests = append(s.digests, digestOf(launch.Kernel))
		for _, buffer := range launch.Buffers {
			if buffer != nil && !slices.Contains(n.buffers, buffer) && !slices.Contains(s.Scratch, buffer) {
				s.Scratch = append(s.Scratch, buffer)
			}
		}
	}
	return nil
}

// launchOf returns the launch of a ready-made kernel, which needs no schedule.
func launchOf(e *loop.External) *emit.Launch {
	return &emit.Launch{
		Kernel:   e.Kernel,
		Buffers:  e.Operands,
		ParamsAt: -1,
		StatusAt: -1,
		Groups:   [3]sym.Expr(sym.Consts(e.Groups[:]...)),
		ItemCost: sym.Const(e.ItemCost),
	}
}

// load turns the IR of all the specialisations into code at once, which a back end does in parallel.
func (r *Routine) load(specialisations []*Specialisation) error {
	var sources []*ir.Kernel
	var digests []digest
	for _, s := range specialisations {
		digests = append(digests, s.digests...)
		for _, launch := range s.Launches {
			sources = append(sources, launch.Kernel)
			launch.Kernel = nil // The IR is large, and no longer needed.
		}
	}
	kernels, err := r.compiler.cache.acquire(sources, digests)
	if err != nil {
		return err
	}
	for _, s := range specialisations {
		count := len(s.Launches)
		s.Kernels = kernels[:count:count]
		kernels = kernels[count:]
	}
	return nil
}

// Unload gives up the kernels. They are made again when they are next needed.
func (r *Routine) Unload() {
	r.lock.Lock()
	defer r.lock.Unlock()
	for _, c := range r.classes {
		for _, s := range c.specialisations {
			r.compiler.cache.release(s.digests)
		}
		c.specialisations = nil
	}
}
