package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// mostSharedThreads keeps a thread's position in a shared launch within an int32.
const mostSharedThreads = 1 << 30

// TakesBundles makes the scheduler a schedule.Bundler.
func (scheduler) TakesBundles() {}

// bundle schedules each nest of a bundle by itself.
// Their first launches then become one, their second ones another, and so on.
func (s scheduler) bundle(n *loop.Nest, guards *sym.Guards) (launches []*emit.Launch) {
	var rounds [][]*emit.Launch
	for _, member := range n.Bundle {
		if guards.AtMost(sym.Count(member.Points()), 0) {
			continue
		}
		for i, l := range s.Schedule(member, guards) {
			if i == len(rounds) {
				rounds = append(rounds, nil)
			}
			rounds[i] = append(rounds[i], l)
		}
	}
	j := job{s.caps, guards}
	for _, round := range rounds {
		for _, set := range j.launchSets(round) {
			launches = append(launches, j.shareLaunch(set))
		}
	}
	return launches
}

// launchSets divides independent launches into sets that can each be one.
func (j job) launchSets(launches []*emit.Launch) (sets [][]*emit.Launch) {
	for _, l := range launches {
		at := slices.IndexFunc(sets, func(set []*emit.Launch) bool { return j.fitOneLaunch(append(slices.Clip(set), l)) })
		if at < 0 {
			sets = append(sets, []*emit.Launch{l})
		} else {
			sets[at] = append(sets[at], l)
		}
	}
	return sets
}

// sharedGroupThreads returns the size of a group that suits all the launches, or 0 if there is none.
func sharedGroupThreads(launches []*emit.Launch) int {
	needed, largest := 0, 0
	for _, l := range launches {
		threads := l.Kernel.GroupThreads()
		largest = max(largest, threads)
		if !emit.NeedsItsGroups(l.Kernel) {
			continue
		}
		if needed > 0 && needed != threads {
			return 0
		}
		needed = threads
	}
	if needed == 0 {
		return largest
	}
	if needed < min(largest, usualGroupThreads) { // The others would be slow in such small groups.
		return 0
	}
	return needed
}

// fitOneLaunch reports whether the last of some launches can join the others, which fit.
func (j job) fitOneLaunch(launches []*emit.Launch) bool {
	threads := sharedGroupThreads(launches)
	if threads == 0 || !emit.CanShareLaunch(launches[0]) || !emit.CanShareLaunch(last(launches)) {
		return false
	}
	bound := map[*loop.Tensor]bool{nil: true} // nil stands for the parameters
	var allThreads sym.Expr
	for _, l := range launches {
		allThreads = allThreads.Add(l.Groups[0].MulInt(l.Kernel.GroupThreads())).AddInt(threads)
		for _, buffer := range l.Buffers {
			bound[buffer] = true
		}
	}
	canBind := j.caps.MaxBuffers == 0 || len(bound) <= j.caps.MaxBuffers
	mostThreads := min(j.caps.MaxGroups[0], mostSharedThreads/threads) * threads
	return canBind && emit.SharedBytes(launches) <= j.caps.MaxSharedBytes && j.guards.AtMost(allThreads, mostThreads)
}

func (j job) shareLaunch(set []*emit.Launch) *emit.Launch {
	if len(set) == 1 {
		return set[0]
	}
	l := emit.SideBySide(set, sharedGroupThreads(set), j.caps, j.guards)
	var work sym.Expr
	for _, part := range set {
		work = work.Add(part.ItemCost.Mul(part.Groups[0]))
	}
	l.ItemCost = work.CeilDiv(l.Groups[0])
	if j.caps.Overlap {
		markSettled(l)
	}
	return l
}
