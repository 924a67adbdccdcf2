package importer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/onnx/format"
)

// survey is an import for made-up inputs that goes on past a node that fails. It finds the attributes
// and uses that the importer refuses, even in a model whose structure depends on its inputs.
type survey struct {
	size     int // of every symbolic axis
	refusals []string
	isWhole  bool // no node was passed over for another reason
}

// surveyedSizes are tried in turn: a short text, and an image that outlasts a network's strides.
var surveyedSizes = []int{typicalSize, 256}

// mayBeSetting reports whether an input could be a list of axes or sizes. A survey keeps those short, as real ones are.
func mayBeSetting(port format.Port) bool { return len(port.Dims) == 1 }

// lost stands for a result of a node that has failed.
var lost = &value{name: "lost"}

// errLost fails the readers of such a result.
var errLost = errors.New("an input is lost")

// Refusals lists all that keeps a model from running, whatever its inputs are.
func Refusals(m *format.Model, o Options) []string {
	if list := Unsupported(m); len(list) > 0 {
		return list
	}
	_, err := Import(m, o)
	if list, ok := errors.AsType[refusals](err); ok {
		return list
	} else if err != nil && !errors.Is(err, ErrNeedsInputs) {
		return []string{err.Error()}
	}
	return nil
}

// refusals is an error that lists what a survey has found.
type refusals []string

func (r refusals) Error() string { return fmt.Sprintf("%v: %s", ErrUnsupported, strings.Join(r, "; ")) }
func (r refusals) Unwrap() error { return ErrUnsupported }

// surveyed returns the refusals of a model, or err if it finds none.
func surveyed(m *format.Model, o Options, err error) error {
	for _, size := range surveyedSizes {
		fixed := newRefinement()
		var s *survey
		for {
			b := newBuilder(m, o, fixed)
			s = &survey{size: size, isWhole: true}
			b.survey = s
			more, _ := b.attempt()
			if more == nil || !fixed.add(*more) {
				break
			}
		}
		if len(s.refusals) > 0 {
			return refusals(s.refusals)
		} else if s.isWhole {
			break
		}
	}
	return err
}

// mostRefusals bounds the list, as a model may repeat one fault in each layer.
const mostRefusals = 20

// surveyNode converts a node, or notes why it cannot.
func (s *scope) surveyNode(n *format.Node) {
	failed := catch(s.builder, func(failure) bool { return !s.isPastLimits }, func() { s.convert(n) })
	if failed == nil {
		return
	}
	for _, name := range n.Outputs {
		if name != "" {
			s.values[name] = lost
		}
	}
	text := strings.TrimPrefix(failed.Error(), ErrUnsupported.Error()+": ")
	switch found := &s.survey.refusals; {
	case !errors.Is(failed.error, ErrUnsupported):
		s.survey.isWhole = false
	case len(*found) < mostRefusals && !slices.Contains(*found, text):
		*found = append(*found, text)
	}
}

// failIfLost fails a node that would read a result that the survey lacks.
func failIfLost(values []*value) {
	if slices.Contains(values, lost) {
		panic(failure{errLost})
	}
}

func newRefinement() refinement {
	return refinement{sizes: map[string]bool{}, inputs: map[string]bool{}, found: map[string]int{}}
}

// add takes in another refinement, and reports whether that had anything new.
func (r refinement) add(more refinement) bool {
	before := len(r.sizes) + len(r.inputs) + len(r.found)
	maps.Copy(r.sizes, more.sizes)
	maps.Copy(r.inputs, more.inputs)
	maps.Copy(r.found, more.found)
	return len(r.sizes)+len(r.inputs)+len(r.found) > before
}
