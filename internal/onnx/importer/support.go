package importer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/onnx/format"
)

// The versions of the standard operator set that the importer knows.
const (
	oldestOpset = 6
	newestOpset = 28
)

// walk visits every graph of a model, and every function as a graph, with the operator sets that hold there.
func walk(m *format.Model, visit func(g *format.Graph, opsets map[string]int)) {
	var enter func(g *format.Graph, opsets map[string]int)
	enter = func(g *format.Graph, opsets map[string]int) {
		visit(g, opsets)
		for _, n := range g.Nodes {
			for _, a := range n.Attributes {
				if a.Graph != nil {
					enter(a.Graph, opsets)
				}
			}
		}
	}
	enter(m.Graph, m.Opsets)
	for _, f := range m.Functions {
		if converters[(&format.Node{Domain: f.Domain, Operator: f.Name}).FullName()] == nil {
			enter(&format.Graph{Nodes: f.Nodes}, f.Opsets)
		}
	}
}

// Operators counts a model's nodes by operator.
func Operators(m *format.Model) map[string]int {
	counts := map[string]int{}
	walk(m, func(g *format.Graph, _ map[string]int) {
		for _, n := range g.Nodes {
			counts[n.FullName()]++
		}
	})
	return counts
}

// Unsupported lists every operator, type and operator set of a model that the importer lacks.
func Unsupported(m *format.Model) []string {
	users := map[string][]string{}
	note := func(what, user string) { users[what] = append(users[what], user) }
	noteTensor := func(t *format.Tensor, user string) {
		if t != nil && t.Foreign != "" {
			note("type "+t.Foreign, user)
		}
	}
	for _, port := range slices.Concat(m.Graph.Inputs, m.Graph.Outputs) {
		if port.Foreign != "" {
			note("type "+port.Foreign, fmt.Sprintf("input or output %q", port.Name))
		}
	}
	walk(m, func(g *format.Graph, opsets map[string]int) {
		for _, t := range g.Initializers {
			noteTensor(t, fmt.Sprintf("constant %q", t.Name))
		}
		for _, n := range g.Nodes {
			user := func() string { return fmt.Sprintf("node %q", (&call{node: n}).label()) }
			if converters[n.FullName()] == nil && findFunction(m, n) == nil {
				note("operator "+n.FullName(), user())
			} else if version := opsets[""]; n.Domain == "" && !knowsVersion(n.Operator, version) {
				note(fmt.Sprintf("opset %d, outside %d to %d", version, oldestOpset, newestOpset), user())
			}
			for _, part := range unknownParts(n) {
				note(fmt.Sprintf("%s of %s", part, n.FullName()), user())
			}
			for _, a := range n.Attributes {
				if a.Tensor != nil {
					noteTensor(a.Tensor, user())
				} else if (a.Name == "to" || a.Name == "dtype" || a.Name == "output_dtype" && !slices.Equal(a.Ints, []int{0})) && n.Domain == "" && len(a.Ints) == 1 {
					_, foreign := format.ElementType(a.Ints[0])
					noteTensor(&format.Tensor{Foreign: foreign}, user())
				}
			}
		}
	})
	var list []string
	for _, what := range slices.Sorted(maps.Keys(users)) {
		where := users[what][0]
		if others := len(users[what]) - 1; others > 0 {
			where += fmt.Sprintf(" and %d more", others)
		}
		list = append(list, fmt.Sprintf("%s (%s)", what, where))
	}
	return list
}

// changedBeforeOldest lists the operators whose versions before oldestOpset have a meaning that the importer lacks.
var changedBeforeOldest = []string{"Cast", "Concat", "Pad", "Reshape", "Tile"}

func knowsVersion(operator string, version int) bool {
	return version > 0 && version <= newestOpset && (version >= oldestOpset || !slices.Contains(changedBeforeOldest, operator))
}

func checkSupport(m *format.Model) error {
	if list := Unsupported(m); len(list) > 0 {
		return fmt.Errorf("%w: %s", ErrUnsupported, strings.Join(list, "; "))
	}
	return nil
}
