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
	nests       []*loop.Nest
	points      []sym.Expr // of each nest
	temporaries []compiler.Lifetime

	mu       sync.Mutex
	variants [][]*variant // of each nest
}

// variant is a nest's kernels for one class of sizes.
type variant struct {
	guards   *sym.Guards
	launches []*emit.Launch
	kernels  []*kernel
	scratch  []*loop.Tensor
}

func newRoutine(d *Device, scheduler schedule.Scheduler, plan *compiler.Plan, steps []compiler.Step) *routine {
	r := &routine{device: d, scheduler: scheduler, homes: plan.Homes, steps: steps, nests: compiler.Nests(steps), temporaries: plan.Temporaries(steps)}
	r.variants = make([][]*variant, len(r.nests))
	for _, n := range r.nests {
		r.points = append(r.points, sym.Count(n.Points()))
	}
	return r
}

// choose returns each nest's variant for the given sizes, or nil where it has
// nothing to do. It makes those that are missing.
func (r *routine) choose(sizes sym.Values) ([]*variant, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	chosen := make([]*variant, len(r.nests))
	var missing []int
	for i, variants := range r.variants {
		if sizes.Of(r.points[i]) <= 0 {
			continue
		}
		if at := slices.IndexFunc(variants, func(v *variant) bool { return v.guards.Hold(sizes) }); at >= 0 {
			chosen[i] = variants[at]
		} else {
			missing = append(missing, i)
		}
	}
	if len(missing) == 0 {
		return chosen, nil
	}
	keys := make([][]kernelKey, len(r.nests))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, i := range missing {
		group.Go(func() (err error) {
			chosen[i], keys[i], err = r.schedule(r.nests[i], sizes)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var sources []*ir.Kernel
	for _, i := range missing {
		for _, launch := range chosen[i].launches {
			sources, launch.Kernel = append(sources, launch.Kernel), nil // The IR is large, and no longer needed.
		}
	}
	kernels, err := r.device.acquire(sources, slices.Concat(keys...))
	if err != nil {
		return nil, err
	}
	for _, i := range missing {
		n := len(chosen[i].launches)
		chosen[i].kernels, kernels = kernels[:n:n], kernels[n:]
		r.variants[i] = append(r.variants[i], chosen[i])
	}
	return chosen, nil
}

func (r *routine) schedule(n *loop.Nest, sizes sym.Values) (v *variant, keys []kernelKey, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error in the schedule of %q: %v\n%v", n.Name, cause, n)
		}
	}()
	v = &variant{guards: sym.NewGuards(sizes)}
	if e := n.External; e != nil {
		groups := [3]sym.Expr(sym.Consts(e.Groups[:]...))
		v.launches = []*emit.Launch{{Kernel: e.Kernel, Buffers: e.Operands, ParamsAt: -1, StatusAt: -1, Groups: groups, ItemCost: sym.Const(e.ItemCost)}}
	} else {
		v.launches = r.scheduler.Schedule(n, v.guards)
	}
	named := n.Buffers()
	for _, launch := range v.launches {
		keys = append(keys, keyOf(launch.Kernel))
		for _, buffer := range launch.Buffers {
			if buffer != nil && !slices.Contains(named, buffer) && !slices.Contains(v.scratch, buffer) {
				v.scratch = append(v.scratch, buffer)
			}
		}
	}
	return v, keys, nil
}

// unload gives up the kernels. They are made again when they are next needed.
func (r *routine) unload() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, variants := range r.variants {
		for _, v := range variants {
			r.device.release(v.kernels)
		}
		r.variants[i] = nil
	}
}
