package importer

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// This file reads tree ensembles from their attributes. ml_forest.go computes them.
func init() {
	defineOne(ml+"TreeEnsembleRegressor", func(c *call) *value {
		f := c.listedTrees("target", c.extent("n_targets"))
		scores := c.aggregate(c.plant(f), c.choice("aggregate_function", "SUM", "AVERAGE", "MIN", "MAX"))
		if base := c.floatAttribute(scores.Elem, "base_values"); !base.count().Is(0) {
			scores = c.plus(scores, c.perFeature(base, scores))
		}
		return c.cast(c.transformed(scores, c.postTransform()), tensor.Float32)
	})
	define(ml+"TreeEnsembleClassifier", treeClassifier)
	defineOne(ml+"TreeEnsemble", func(c *call) *value {
		numbered := func(name string, usual int, choices []string) string {
			n := c.int(name, usual)
			c.check(n >= 0 && n < len(choices), "attribute %s is %d; it must lie in [0, %d)", name, n, len(choices))
			return choices[n]
		}
		function := numbered("aggregate_function", 1, []string{"AVERAGE", "SUM", "MIN", "MAX"})
		scores := c.aggregate(c.plant(c.indexedTrees()), function)
		return c.cast(c.transformed(scores, numbered("post_transform", 0, postTransforms)), c.in(0).Elem)
	})
}

// forest is an ensemble of decision trees. Trees may share nodes.
type forest struct {
	nodes   []treeNode
	roots   []int
	targets int
}

// treeNode is a leaf, or a test of one feature.
type treeNode struct {
	mode            treeMode
	feature         int
	threshold       float64
	ifTrue, ifFalse int
	missingIsTrue   bool
	weights         []leafWeight
}

// leafWeight is what a leaf gives to one target or class.
type leafWeight struct {
	target int
	value  float64
}

// treeMode is a node's test, numbered as TreeEnsemble does.
type treeMode int

const (
	branchAtMost treeMode = iota
	branchBelow
	branchAtLeast
	branchAbove
	branchEqual
	branchUnequal
	branchMember
	leafNode
)

var treeModes = map[string]treeMode{
	"BRANCH_LEQ": branchAtMost, "BRANCH_LT": branchBelow, "BRANCH_GTE": branchAtLeast, "BRANCH_GT": branchAbove,
	"BRANCH_EQ": branchEqual, "BRANCH_NEQ": branchUnequal, "LEAF": leafNode,
}

// column returns an attribute that must list count integers.
func (c *call) column(name string, count int) []int {
	list := c.ints(name)
	c.check(len(list) == count, "attribute %s has %d entries; it must have %d", name, len(list), count)
	return list
}

// tests returns the nodes' features and thresholds, which both forms of ensemble list alike.
func (c *call) tests(thresholds []float64) []treeNode {
	features := c.column("nodes_featureids", len(thresholds))
	missing := c.ints("nodes_missing_value_tracks_true")
	nodes := make([]treeNode, len(thresholds))
	for i := range nodes {
		nodes[i] = treeNode{feature: features[i], threshold: thresholds[i], missingIsTrue: entry(missing, i, 0) != 0}
	}
	return nodes
}

// listedTrees reads an ensemble whose nodes are named by tree and number. prefix starts the attributes of its leaves.
func (c *call) listedTrees(prefix string, targets int) *forest {
	f := &forest{nodes: c.tests(c.reals("nodes_values")), targets: targets}
	count := len(f.nodes)
	trees := c.column("nodes_treeids", count)
	ids := c.column("nodes_nodeids", count)
	positions := make(map[[2]int]int, count)
	hasRoot := map[int]bool{}
	for i, tree := range trees {
		positions[[2]int{tree, ids[i]}] = i
		if !hasRoot[tree] {
			hasRoot[tree] = true
			f.roots = append(f.roots, i)
		}
	}
	find := func(tree, id int) int {
		i, ok := positions[[2]int{tree, id}]
		if !ok {
			c.check(false, "tree %d has no node %d", tree, id)
		}
		return i
	}

	modes := c.required("nodes_modes").Texts
	c.check(len(modes) == count, "attribute nodes_modes has %d entries; it must have %d", len(modes), count)
	ifTrue := c.column("nodes_truenodeids", count)
	ifFalse := c.column("nodes_falsenodeids", count)
	for i := range f.nodes {
		n := &f.nodes[i]
		mode, ok := treeModes[modes[i]]
		if !ok {
			c.check(false, "a node has the unknown mode %q", modes[i])
		}
		n.mode = mode
		if mode != leafNode {
			n.ifTrue = find(trees[i], ifTrue[i])
			n.ifFalse = find(trees[i], ifFalse[i])
		}
	}

	weights := c.reals(prefix + "_weights")
	leafTrees := c.column(prefix+"_treeids", len(weights))
	leafIDs := c.column(prefix+"_nodeids", len(weights))
	for i, target := range c.column(prefix+"_ids", len(weights)) {
		leaf := &f.nodes[find(leafTrees[i], leafIDs[i])]
		leaf.weights = append(leaf.weights, leafWeight{target, weights[i]})
	}
	return f
}

// indexedTrees reads the attributes of TreeEnsemble, which lists tests and leaves apart.
func (c *call) indexedTrees() *forest {
	f := &forest{nodes: c.tests(c.reals("nodes_splits")), roots: c.ints("tree_roots"), targets: c.extent("n_targets")}
	tests := len(f.nodes)
	weights := c.reals("leaf_weights")
	for i, target := range c.column("leaf_targetids", len(weights)) {
		f.nodes = append(f.nodes, treeNode{mode: leafNode, weights: []leafWeight{{target, weights[i]}}})
	}
	children := func(side string) []int {
		ids := c.column("nodes_"+side+"nodeids", tests)
		for i, isLeaf := range c.column("nodes_"+side+"leafs", tests) {
			first, count := 0, tests
			if isLeaf != 0 {
				first, count = tests, len(weights)
			}
			c.check(ids[i] >= 0 && ids[i] < count, "a node has a child that does not exist")
			ids[i] += first
		}
		return ids
	}
	ifTrue, ifFalse := children("true"), children("false")
	modes := c.reals("nodes_modes")
	c.check(len(modes) == tests, "attribute nodes_modes has %d entries; it must have %d", len(modes), tests)
	c.check(!slices.ContainsFunc(f.roots, func(root int) bool { return root < 0 || root >= tests }), "a root does not exist")

	members := c.reals("membership_values")
	for i, mode := range modes {
		n := &f.nodes[i]
		n.mode = treeMode(mode)
		n.ifTrue = ifTrue[i]
		n.ifFalse = ifFalse[i]
		c.check(n.mode >= branchAtMost && n.mode <= branchMember, "a node has an unknown mode")
		if n.mode == branchMember {
			end := slices.IndexFunc(members, math.IsNaN)
			if end < 0 {
				end = len(members)
			}
			f.testMembers(i, members[:end])
			members = members[min(end+1, len(members)):]
		}
	}
	return f
}

// testMembers replaces a node that tests for any of a set by a chain of tests for each.
func (f *forest) testMembers(at int, members []float64) {
	test := f.nodes[at]
	test.mode = branchEqual
	test.threshold = math.NaN() // Nothing is a member of the empty set.
	for i, member := range members {
		if i > 0 {
			f.nodes = append(f.nodes, test)
			test.ifFalse = len(f.nodes) - 1
		}
		test.threshold = member
	}
	f.nodes[at] = test
}

func treeClassifier(c *call) []*value {
	labels := c.classLabels("classlabels_int64s")
	c.check(labels.count > 0, "it has no class labels")
	f := c.listedTrees("class", labels.count)
	classes := c.ints("class_ids")
	c.check(len(classes) > 0, "it has no weights")
	if labels.count <= 2 && slices.Min(classes) == slices.Max(classes) {
		return c.classifyByOneScore(f, labels, classes[0])
	}
	planted := c.plant(f)
	scores := c.aggregate(planted, "SUM")
	contest := scores
	if base := c.floatAttribute(scores.Elem, "base_values"); !base.count().Is(0) {
		scores = c.plus(scores, c.perFeature(base, scores))
		contest = scores
	} else if isScored := c.scored(planted); isScored != nil {
		contest = c.apply(op.If{}, isScored, scores, scalar(scores.Elem, math.Inf(-1)))
	}
	return []*value{c.labelOf(labels, c.argMax(contest)), c.cast(c.transformed(scores, c.postTransform()), tensor.Float32)}
}

// classifyByOneScore serves two classes where the trees score only one. Even as class 0, its score is the second's.
func (c *call) classifyByOneScore(f *forest, labels classLabels, class int) []*value {
	f.targets = 1
	for _, n := range f.nodes {
		for i := range n.weights {
			n.weights[i].target = 0
		}
	}
	score := c.aggregate(c.plant(f), "SUM")
	score = c.plus(score, scalar(score.Elem, entry(c.reals("base_values"), max(class, 0), 0)))
	transform := c.postTransform()
	if labels.count == 1 {
		first := c.fill(score.Shape[:1], numbers(nil, sym.Expr{}))
		return []*value{c.labelOf(labels, first), c.cast(c.transformed(score, transform), tensor.Float32)}
	}
	// Weights that are never negative are probabilities, as a random forest's are. Boosted trees give margins.
	isProbability := transform != "LOGISTIC" && slices.Min(c.reals("class_weights")) >= 0
	limit := 0.0
	if isProbability {
		limit = 0.5
	}
	scores := c.bothClasses(score, isProbability)
	if class != 0 { // The first class then has no score, which counts as 0.
		scores = c.transformed(c.concat(1, c.fill(score.Shape, scalar(score.Elem, 0)), score), transform)
	}
	return []*value{c.labelOf(labels, c.exceeds(score, limit)), c.cast(scores, tensor.Float32)}
}

// aggregate returns [samples, targets]: the SUM, AVERAGE, MIN or MAX of the weights of the leaves that each sample reaches.
func (c *call) aggregate(p *plantedForest, function string) *value {
	weight := func(w leafWeight) float64 { return w.value }
	switch function {
	case "SUM":
		return c.combineLeaves(p, ir.Add, weight)
	case "AVERAGE":
		sum := c.combineLeaves(p, ir.Add, weight)
		return c.div(sum, scalar(sum.Elem, float64(len(p.roots))))
	}
	extreme := c.combineLeaves(p, map[string]ir.Op{"MIN": ir.Min, "MAX": ir.Max}[function], weight)
	if isScored := c.scored(p); isScored != nil {
		return c.apply(op.If{}, isScored, extreme, scalar(extreme.Elem, 0))
	}
	return extreme
}

// scored returns whether any leaf that a sample reaches has a weight for a target, or nil if that is always so.
func (c *call) scored(p *plantedForest) *value {
	if p.scoresEveryTarget {
		return nil
	}
	return c.cast(c.combineLeaves(p, ir.Add, func(leafWeight) float64 { return 1 }), boolType)
}
