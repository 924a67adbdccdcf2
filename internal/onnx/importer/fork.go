package importer

import (
	"errors"
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
)

// An assumption holds for a whole run, so a question within an If or a Loop needs another way. The body of a
// loop forks on a condition: it is built once for each answer, and every turn chooses. Where that cannot
// be done, the If or the Loop is inlined into the region around it.

// maxForks bounds the conditions that one turn of a loop forks on, as each doubles its body.
const maxForks = 4

// A detour is raised as a panic, to build a region in another way.
type detour struct {
	region *region
	// condition is what the region must fork on, or nil if it must be inlined.
	condition *value
}

// path is the state of a loop's body, or of one side of a fork in it.
type path struct {
	body    *region // the whole of it
	answers []bool  // to the first conditions that it settles
	settled int
}

// inline gives up the If or the Loop that r belongs to.
func (r *region) inline() {
	if r.path != nil {
		r = r.path.body
	}
	panic(detour{region: r})
}

// pathAt returns the value of a condition within an If or a Loop.
func (r *region) pathAt(condition *value) bool {
	p := r.path
	if p == nil || p.settled == maxForks {
		r.inline()
	}
	if p.settled == len(p.answers) {
		panic(detour{r, condition})
	}
	p.settled++
	return p.answers[p.settled-1]
}

// catch calls build, and returns the panic of type T that ended it, if that is wanted.
func catch[T any](b *builder, wanted func(T) bool, build func()) (caught *T) {
	current, depth := b.current, b.depth
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		typed, ok := cause.(T)
		if !ok || !wanted(typed) {
			panic(cause)
		}
		b.current = current
		b.depth = depth
		caught = &typed
	}()
	build()
	return nil
}

// mustInline calls build, and reports whether that gave up a region directly within r.
func (r *region) mustInline(build func()) bool {
	return catch(r.builder, func(d detour) bool { return d.condition == nil && d.region.outer == r }, build) != nil
}

// invalidity calls build, and returns the error if that finds the model invalid.
func (b *builder) invalidity(build func()) error {
	if f := catch(b, func(f failure) bool { return !errors.Is(f.error, ErrUnsupported) }, build); f != nil {
		return f.error
	}
	return nil
}

// forking returns the tensors that build gives in c's region, which is the body of a loop or part of one.
// Each side of a fork builds it all again.
func (c *call) forking(body *region, answers []bool, build func(in *call) []*value) (results []*value) {
	c.path = &path{body: body, answers: answers}
	forksHere := func(d detour) bool { return d.condition != nil && d.region == c.region }
	fork := catch(c.builder, forksHere, func() { results = build(c) })
	if fork == nil {
		return results
	}
	var regions [2]*region
	var sides [2][]*value
	for i, truth := range []bool{true, false} {
		in := c.within()
		in.repeats = true
		regions[i] = in.region
		err := c.invalidity(func() { sides[i] = in.forking(body, append(slices.Clip(answers), truth), build) })
		if err != nil { // Only a turn that takes this side fails.
			found := c.readBack(c.cast(fork.condition, sizeType), 0)[0]
			c.agree(found, sym.Const(i), "%v", err)
			return c.forking(body, append(slices.Clip(answers), !truth), build)
		}
	}
	results, ok := c.choose(c.reshape(fork.condition), regions, sides)
	if !ok {
		c.inline()
	}
	return results
}
