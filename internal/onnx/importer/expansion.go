package importer

import (
	"fmt"

	"github.com/weft/weft/internal/onnx/format"
)

// checkExpansion refuses a model whose functions expand to too many nodes, without expanding them.
func checkExpansion(m *format.Model) error {
	sizes := map[*format.Function]int{}
	var count func(nodes []*format.Node, nesting int) int
	count = func(nodes []*format.Node, nesting int) (total int) {
		for _, n := range nodes {
			f := findFunction(m, n)
			if _, seen := sizes[f]; f != nil && !seen && nesting <= maxNesting {
				sizes[f] = 0 // Recursion, like deep nesting, is refused when it is converted.
				sizes[f] = count(f.Nodes, nesting+1)
			}
			total = min(total+1+sizes[f], maxConversions+1)
			for _, a := range n.Attributes {
				if a.Graph != nil {
					total += count(a.Graph.Nodes, nesting+1)
				}
			}
		}
		return total
	}
	if count(m.Graph.Nodes, 0) > maxConversions {
		return fmt.Errorf("%w: a model may have %d nodes, once its functions are expanded", ErrUnsupported, maxConversions)
	}
	return nil
}
