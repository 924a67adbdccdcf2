package exec

import (
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/loop"
	"github.com/weft/weft/internal/sym"
)

// routine is a list of steps with the kernels made for them so far.
type routine struct {
	device      *Device
	scheduler   schedule.Scheduler
	homes       map[*loop.Tensor]compiler.Home
	steps       []compiler.Step
	members     []member // each nest of the steps, in order
	temporaries []compiler.Lifetime

	mu    sync.Mutex
	forms []*form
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
	r := &routine{device: d, scheduler: scheduler, homes: plan.Homes, steps: steps, temporaries: plan.Temporaries(steps)}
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

// choose makes the variants that runs with any of the given sizes lack. It
// returns each form's variant for the last of them, or nil where it has nothing to do.
func (r *routine) choose(runs ...sym.Values) (chosen []*variant, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	chosen = make([]*variant, len(r.forms))
	var made []*variant
	for _, sizes := range runs {
		var missing []int
		for i, f := range r.forms {
			if chosen[i] = nil; sizes.Of(f.points) <= 0 {
				continue
			}
			if at := slices.IndexFunc(f.variants, func(v *variant) bool { return v.guards.Hold(sizes) }); at >= 0 {
				chosen[i] = f.variants[at]
			} else {
				missing, chosen[i] = append(missing, i), &variant{guards: sym.NewGuards(sizes)}
				made, f.variants = append(made, chosen[i]), append(f.variants, chosen[i])
			}
		}
		if len(missing) == 0 {
			continue
		}
		var group errgroup.Group
		group.SetLimit(runtime.GOMAXPROCS(0))
		for _, i := range missing {
			group.Go(func() error { return r.schedule(r.forms[i], chosen[i]) })
		}
		if err = group.Wait(); err != nil {
			break
		}
	}
	if err == nil && len(made) > 0 {
		err = r.load(made)
	}
	if err != nil {
		for _, f := range r.forms {
			f.variants = slices.DeleteFunc(f.variants, func(v *variant) bool { return slices.Contains(made, v) })
		}
	}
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
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.forms {
		for _, v := range f.variants {
			r.device.release(v.kernels)
		}
		f.variants = nil
	}
}
