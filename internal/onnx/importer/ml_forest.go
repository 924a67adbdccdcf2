package importer

import (
	"math"
	"math/bits"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Trees are walked without branches, so that vectors go down many at once: each step reads a slot,
// compares one feature, and moves to one of two slots that lie side by side. A leaf leads to itself.

// plantedForest is a forest that has been walked.
type plantedForest struct {
	*forest
	real   tensor.DType // of features, thresholds and sums
	slots  []int        // the node in each slot
	leaves *value       // [samples, groups, trees]: the slot at which each walk ends
	// isGrouped says that each tree scores one target, and that group n has the trees of target n. Otherwise there is one group.
	isGrouped         bool
	scoresEveryTarget bool
}

// A slot's word has, from its low bit: these flags, the feature, and the slot of the first child.
const (
	missingGoesSecond = 1 << iota // where a NaN goes
	testsEquality                 // the second child is for a feature equal to the threshold, and not one above it
	flagBits          = iota
)

// Trees of like depth are walked side by side, in bands that fill a processor's vectors, for only as many levels as the band has.
const treesPerBand = 16

// Limits, far above what real models reach.
const (
	maxTreeDepth  = 1 << 14
	maxLeafTable  = 1 << 28 // elements
	maxTreeInputs = 1 << 28 // features
)

// treeFacts describes the tree under a node.
type treeFacts struct {
	depth  int
	target int // the only one that its leaves score, or else noTarget or manyTargets
	// fewestWeights is the least number of different targets that one of its leaves scores.
	fewestWeights int
}

const noTarget, manyTargets = -1, -2

func sharedTarget(a, b int) int {
	switch {
	case a == noTarget || a == b:
		return b
	case b == noTarget:
		return a
	}
	return manyTargets
}

// factsOf checks the trees, and returns the facts of each.
func (c *call) factsOf(f *forest) []treeFacts {
	facts := make([]*treeFacts, len(f.nodes))
	var visit func(at, level int) treeFacts
	visit = func(at, level int) treeFacts {
		if facts[at] != nil {
			return *facts[at]
		}
		n := f.nodes[at]
		found := treeFacts{target: noTarget}
		if n.mode == leafNode {
			var targets []int
			for _, w := range n.weights {
				c.check(w.target >= 0 && w.target < f.targets, "a leaf scores a target that does not exist")
				found.target = sharedTarget(found.target, w.target)
				targets = append(targets, w.target)
			}
			slices.Sort(targets)
			found.fewestWeights = len(slices.Compact(targets))
		} else {
			c.check(level < maxTreeDepth, "a tree has a cycle, or more than %d levels", maxTreeDepth)
			c.check(n.feature >= 0 && n.feature < maxTreeInputs, "a node tests a feature that does not exist")
			a, b := visit(n.ifTrue, level+1), visit(n.ifFalse, level+1)
			found = treeFacts{max(a.depth, b.depth) + 1, sharedTarget(a.target, b.target), min(a.fewestWeights, b.fewestWeights)}
		}
		facts[at] = &found
		return found
	}
	trees := make([]treeFacts, len(f.roots))
	for tree, root := range f.roots {
		trees[tree] = visit(root, 0)
	}
	return trees
}

// plant lays out a forest for the device, and walks input 0 down its trees.
func (c *call) plant(f *forest) *plantedForest {
	c.check(len(f.roots) > 0, "it has no trees")
	if f.targets > maxLeafTable/len(f.nodes) {
		c.refuse(ErrUnsupported, "it has %d nodes and %d targets; their product may be %d", len(f.nodes), f.targets, maxLeafTable)
	}
	x := c.asRows(c.realInput(0))
	p := &plantedForest{forest: f, real: x.Elem}
	trees := c.factsOf(f)
	groups := p.group(trees)

	// The roots take the first slots. An empty tree pads the shorter groups.
	f.nodes = append(f.nodes, treeNode{mode: leafNode})
	longest := max(len(slices.MaxFunc(groups, func(a, b []int) int { return len(a) - len(b) })), 1)
	band := min(longest, treesPerBand)
	bands := (longest + band - 1) / band
	width := bands * band
	if width > maxLeafTable/len(groups) {
		c.refuse(ErrUnsupported, "it has %d targets, and %d trees for one of them", len(groups), width)
	}
	p.slots = slices.Repeat([]int{len(f.nodes) - 1}, len(groups)*width)
	depths := make([]int, len(groups)*bands)
	for g, group := range groups {
		slices.SortStableFunc(group, func(a, b int) int { return trees[b].depth - trees[a].depth })
		for i, tree := range group {
			slot := g*width + i
			p.slots[slot] = f.roots[tree]
			depths[slot/band] = max(depths[slot/band], trees[tree].depth)
		}
	}
	w := p.layOut()
	c.atMost(sym.Const(w.features), x.Shape[1], "its trees test %d features, but the input is %v", w.features, x.Type)
	w.depth = slices.Max(depths)
	w.leastDepth = slices.Min(depths)
	shape := []sym.Expr{x.Shape[0], sym.Const(len(depths)), sym.Const(band)}
	leaves := c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return w.walk(shape, in[0], in[1], in[2], in[3])
	}, x, w.words, w.thresholds, vectorOf(tensor.Int32, depths))
	p.leaves = c.reshape(leaves, x.Shape[0], sym.Const(len(groups)), sym.Const(width))
	return p
}

// group returns the trees of each group.
func (p *plantedForest) group(trees []treeFacts) [][]int {
	p.isGrouped = !slices.ContainsFunc(trees, func(t treeFacts) bool { return t.target == manyTargets })
	if !p.isGrouped {
		p.scoresEveryTarget = slices.ContainsFunc(trees, func(t treeFacts) bool { return t.fewestWeights == p.targets })
		return [][]int{loop.RowMajor(len(trees))}
	}
	groups := make([][]int, p.targets)
	isScored := make([]bool, p.targets)
	for tree, facts := range trees {
		if facts.target != noTarget {
			groups[facts.target] = append(groups[facts.target], tree)
			isScored[facts.target] = isScored[facts.target] || facts.fewestWeights > 0
		}
	}
	p.scoresEveryTarget = !slices.Contains(isScored, false)
	return groups
}

// treeWalk holds the slots' tables, and what a kernel needs to know of them.
type treeWalk struct {
	words, thresholds *value
	features          int
	featureBits       int
	flags             int // those that any slot has
	depth, leastDepth int // of the deepest band, and of the shallowest
}

// layOut gives two slots to the children of each test, level by level.
func (p *plantedForest) layOut() treeWalk {
	var w treeWalk
	for _, n := range p.nodes {
		if n.mode != leafNode && n.feature < maxTreeInputs {
			w.features = max(w.features, n.feature+1)
		}
	}
	w.featureBits = bits.Len(uint(max(w.features-1, 0)))
	childrenAt := make([]int, len(p.nodes))
	var words []int
	var thresholds []float64
	for slot := 0; slot < len(p.slots); slot++ {
		at := p.slots[slot]
		n := p.nodes[at]
		if n.mode == leafNode {
			words = append(words, slot<<(w.featureBits+flagBits))
			thresholds = append(thresholds, math.Inf(1))
			continue
		}
		threshold, flags, children := n.canonical(p.real)
		if childrenAt[at] == 0 {
			childrenAt[at] = len(p.slots)
			p.slots = append(p.slots, children[:]...)
		}
		words = append(words, (childrenAt[at]<<w.featureBits|n.feature)<<flagBits|flags)
		thresholds = append(thresholds, threshold)
		w.flags |= flags
	}
	wordType := tensor.Int32
	if slices.Max(words) > math.MaxInt32 {
		wordType = tensor.Int64
	}
	w.words = vectorOf(wordType, words)
	w.thresholds = vectorOf(p.real, thresholds)
	return w
}

// canonical restates a test as: the second child if the feature is above the threshold, or with testsEquality, equal to it.
func (n treeNode) canonical(t tensor.DType) (threshold float64, flags int, children [2]int) {
	threshold = n.threshold
	secondIsTrue := n.mode == branchAtLeast || n.mode == branchAbove || n.mode == branchEqual
	switch {
	case n.mode == branchEqual || n.mode == branchUnequal:
		flags = testsEquality
	case math.IsNaN(threshold): // No feature passes.
		threshold = math.Inf(1)
		secondIsTrue = true
	case n.mode == branchAtMost || n.mode == branchAbove:
	case math.IsInf(threshold, -1): // Every feature is at least that.
		threshold = math.Inf(1)
		secondIsTrue = !secondIsTrue
	case t == tensor.Float32:
		threshold = float64(math.Nextafter32(float32(threshold), float32(math.Inf(-1))))
	default:
		threshold = math.Nextafter(threshold, math.Inf(-1))
	}
	if missingIsTrue := n.missingIsTrue || n.mode == branchUnequal; missingIsTrue == secondIsTrue {
		flags |= missingGoesSecond
	}
	if secondIsTrue {
		return threshold, flags, [2]int{n.ifFalse, n.ifTrue}
	}
	return threshold, flags, [2]int{n.ifTrue, n.ifFalse}
}

// levelsPerKernel bounds the steps that one kernel spells out.
const levelsPerKernel = 32

// walk returns [samples, bands, trees]: the slot at which each sample leaves each tree. depths has each band's.
func (w treeWalk) walk(shape []sym.Expr, x, words, thresholds, depths *loop.Tensor) *loop.Tensor {
	descend := func(firstLevel sym.Expr, levels int, start func(i ...sym.Expr) *loop.Expr) *loop.Tensor {
		return loop.Map(tensor.Int32, shape, func(i []sym.Expr) *loop.Expr {
			feature := func(number *loop.Expr) *loop.Expr { return x.At(i[0], loop.AsIndex(number, x.Shape[1])) }
			slot := start(i...)
			for level := range levels {
				at := loop.AsIndex(slot, words.Shape[0])
				next := w.step(words.At(at), thresholds.At(at), feature)
				if level < w.leastDepth && firstLevel.Is(0) {
					slot = next
				} else {
					slot = loop.If(loop.Number(tensor.Int32, firstLevel.AddInt(level)).Lt(depths.At(i[1])), next, slot)
				}
			}
			return slot
		})
	}
	root := func(i ...sym.Expr) *loop.Expr { return loop.Number(tensor.Int32, sym.Flatten(i[1:], shape[1:])) }
	if w.depth <= levelsPerKernel {
		return descend(sym.Expr{}, w.depth, root)
	}
	rounds := sym.Const(w.depth).CeilDivInt(levelsPerKernel)
	roots := []*loop.Tensor{descend(sym.Expr{}, 0, root)}
	last, _ := loop.Repeat(rounds, roots, func(round sym.Expr, state []*loop.Tensor) (next, each []*loop.Tensor) {
		return []*loop.Tensor{descend(round.MulInt(levelsPerKernel), levelsPerKernel, state[0].At)}, nil
	})
	return last[0]
}

// step returns the slot after the one with the given word and threshold.
func (w treeWalk) step(word, threshold *loop.Expr, feature func(number *loop.Expr) *loop.Expr) *loop.Expr {
	has := func(flag int) *loop.Expr {
		if w.flags&flag == 0 {
			return loop.Truth(false)
		}
		return word.And(word.Like(float64(flag))).Ne(word.Like(0))
	}
	x := feature(bitField(word, sym.Const(flagBits), w.featureBits).Convert(tensor.Int32))
	goesSecond := loop.Select(has(testsEquality), x.Eq(threshold), x.Gt(threshold))
	goesSecond = goesSecond.Or(has(missingGoesSecond).And(x.Ne(x)))
	first := loop.Apply(ir.Shr, word, word.Like(float64(w.featureBits+flagBits))).Convert(tensor.Int32)
	return first.Add(goesSecond.Convert(tensor.Int32))
}

// combineLeaves returns [samples, targets]: the weights of the leaves that each sample reaches, combined by Add, Min or Max.
func (c *call) combineLeaves(p *plantedForest, combine ir.Op, weight func(leafWeight) float64) *value {
	width := p.targets
	if p.isGrouped {
		width = 1
	}
	table := slices.Repeat([]float64{floatOf(loop.Identity(combine, p.real))}, len(p.slots)*width)
	for slot, at := range p.slots {
		if p.nodes[at].mode != leafNode {
			continue
		}
		for _, w := range p.nodes[at].weights {
			cell := &table[slot*width+w.target%width]
			switch combine {
			case ir.Min:
				*cell = min(*cell, weight(w))
			case ir.Max:
				*cell = max(*cell, weight(w))
			default:
				*cell += weight(w)
			}
		}
	}
	targets := sym.Const(p.targets)
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		leaves, weights := in[0], in[1]
		return loop.Map(weights.Type, []sym.Expr{leaves.Shape[0], targets}, func(i []sym.Expr) *loop.Expr {
			return loop.Reduce(combine, leaves.Shape[2:], func(tree []sym.Expr) *loop.Expr {
				slot := loop.AsIndex(leaves.Broadcast([]sym.Expr{i[0], i[1], tree[0]}), weights.Shape[0])
				return weights.Broadcast([]sym.Expr{slot, i[1]})
			})
		})
	}, p.leaves, tableOf(p.real, table, len(p.slots), width))
}
