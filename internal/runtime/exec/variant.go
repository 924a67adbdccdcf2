package exec

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// routine is a list of steps with the kernels made for them so far.
type routine struct {
	device      *Device
	scheduler   schedule.Scheduler
	homes       map[*loop.Tensor]compiler.Home
	steps       []compiler.Step
	members     []member // each nest of the steps, in order
	temporaries []compiler.Lifetime

	forms    []*form
	choosing gate // guards their variants
}

// form is the nests that differ only in their buffers, and so share their variants.
type form struct {
	nest     *loop.Nest // the first of them
	buffers  []*loop.Tensor
	points   sym.Expr
	variants []*variant
}

// member is one nest of a form.
type member struct {
	nest    *loop.Nest
	form    int
	buffers []*loop.Tensor // in the order of the form's
}

// variant is a form's kernels for one class of sizes.
type variant struct {
	guards   *sym.Guards
	launches []*emit.Launch
	keys     []kernelKey
	kernels  []*kernel
	scratch  []*loop.Tensor
}

func newRoutine(d *Device, scheduler schedule.Scheduler, plan *compiler.Plan, steps []compiler.Step) *routine {
	r := &routine{device: d, scheduler: scheduler, homes: plan.Homes, steps: steps, temporaries: plan.Temporaries(steps), choosing: newGate()}
	known := map[sym.Key]int{}
	for _, n := range compiler.Nests(steps) {
		key, buffers := n.Fingerprint()
		if _, ok := known[key]; !ok {
			known[key], r.forms = len(r.forms), append(r.forms, &form{nest: n, buffers: buffers, points: sym.Count(n.Points())})
		}
		r.members = append(r.members, member{n, known[key], buffers})
	}
	return r
}

// choose returns each form's variant for the given sizes, or nil where it has nothing to do.
func (r *routine) choose(ctx context.Context, sizes sym.Values) ([]*variant, error) {
	if err := r.choosing.lockUnlessDone(ctx); err != nil {
		return nil, err
	}
	chosen, missing := r.find(sizes)
	if len(missing) == 0 {
		r.choosing.unlock()
		return chosen, nil
	}
	if err := r.choosing.unlockAfter(ctx, func() (err error) { chosen, err = r.makeVariants(sizes); return err }); err != nil {
		return nil, err
	}
	return chosen, nil
}

// prepare makes the variants that runs with any of the given sizes lack.
func (r *routine) prepare(ctx context.Context, runs []sym.Values) error {
	if err := r.choosing.lockUnlessDone(ctx); err != nil {
		return err
	}
	return r.choosing.unlockAfter(ctx, func() error { _, err := r.makeVariants(runs...); return err })
}

// find returns the variants that serve the given sizes, and the forms that need one and have none.
func (r *routine) find(sizes sym.Values) (chosen []*variant, missing []int) {
	chosen = make([]*variant, len(r.forms))
	for i, f := range r.forms {
		if sizes.Of(f.points) <= 0 {
			continue
		}
		if at := slices.IndexFunc(f.variants, func(v *variant) bool { return v.guards.Hold(sizes) }); at >= 0 {
			chosen[i] = f.variants[at]
		} else {
			missing = append(missing, i)
		}
	}
	return chosen, missing
}

// makeVariants adds all that the runs lack, or none, and returns those of the last run.
func (r *routine) makeVariants(runs ...sym.Values) (chosen []*variant, err error) {
	var made []*variant
	loaded := false
	defer func() {
		for i := 0; i < len(r.forms) && !loaded; i++ {
			r.forms[i].variants = slices.DeleteFunc(r.forms[i].variants, func(v *variant) bool { return slices.Contains(made, v) })
		}
	}()
	for i := 0; i < len(runs) && err == nil; i++ {
		var missing []int
		chosen, missing = r.find(runs[i])
		var group errgroup.Group
		group.SetLimit(runtime.GOMAXPROCS(0))
		for _, at := range missing {
			f, v := r.forms[at], &variant{guards: sym.NewGuards(runs[i])}
			chosen[at], made, f.variants = v, append(made, v), append(f.variants, v)
			group.Go(func() error { return r.schedule(f, v) })
		}
		err = group.Wait()
	}
	if err == nil && len(made) > 0 {
		err = r.load(made)
	}
	loaded = err == nil
	return chosen, err
}

// load compiles the kernels of variants, all together.
func (r *routine) load(variants []*variant) error {
	var sources []*ir.Kernel
	var keys []kernelKey
	for _, v := range variants {
		keys = append(keys, v.keys...)
		for _, launch := range v.launches {
			sources, launch.Kernel = append(sources, launch.Kernel), nil // The IR is large, and no longer needed.
		}
	}
	kernels, err := r.device.acquire(sources, keys)
	if err != nil {
		return err
	}
	for _, v := range variants {
		n := len(v.launches)
		v.kernels, kernels = kernels[:n:n], kernels[n:]
	}
	return nil
}

func (r *routine) schedule(f *form, v *variant) (err error) {
	n := f.nest
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error in the schedule of %q: %v\n%v", n.Name, cause, n)
		}
	}()
	if e := n.External; e != nil {
		groups := [3]sym.Expr(sym.Consts(e.Groups[:]...))
		v.launches = []*emit.Launch{{Kernel: e.Kernel, Buffers: e.Operands, ParamsAt: -1, StatusAt: -1, Groups: groups, ItemCost: sym.Const(e.ItemCost)}}
	} else {
		v.launches = r.scheduler.Schedule(n, v.guards)
	}
	for _, launch := range v.launches {
		v.keys = append(v.keys, keyOf(launch.Kernel))
		for _, buffer := range launch.Buffers {
			if buffer != nil && !slices.Contains(f.buffers, buffer) && !slices.Contains(v.scratch, buffer) {
				v.scratch = append(v.scratch, buffer)
			}
		}
	}
	return nil
}

// unload gives up the kernels. They are made again when they are next needed.
func (r *routine) unload() {
	r.choosing.lock()
	defer r.choosing.unlock()
	for _, f := range r.forms {
		for _, v := range f.variants {
			r.device.release(v.kernels)
		}
		f.variants = nil
	}
}
