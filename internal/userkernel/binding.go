package userkernel

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/userkernel/spirvreader"
)

// HLSL has a series of registers for each class of resource, and SPIR-V one series
// of bindings. Package shader has the compilers move t and u registers up by these.
const (
	TextureShift   = 1000
	UnorderedShift = 2000
	SamplerShift   = 3000
)

// Binding is a resource, with the keys that it answers to.
type Binding struct {
	spirvreader.Resource
	Register string // such as "u0" or "t1,space2"; none for counters and push constants
	Format   string // of a texture, if the source gives one
	Index    int    // its place among the module's resources
}

// pushKey is a key of the push constants, beside their name.
const pushKey = "push"

var registerClasses = map[spirvreader.Kind]string{
	spirvreader.ConstantBuffer: "b", spirvreader.Sampler: "s",
	spirvreader.Buffer: "t", spirvreader.Texture: "t",
	spirvreader.RWBuffer: "u", spirvreader.RWTexture: "u",
}

// Shifts holds the number of the binding for register 0 of each class.
var Shifts = map[string]int{"b": 0, "t": TextureShift, "u": UnorderedShift, "s": SamplerShift}

// shiftRegister returns the register of an element, given that of its array.
func shiftRegister(register string, element int) string {
	digits := strings.TrimSuffix(strings.SplitAfter(register[1:], ",")[0], ",")
	first, err := strconv.Atoi(digits)
	if err != nil {
		return register
	}
	return strings.Replace(register, digits, strconv.Itoa(first+element), 1)
}

func describe(r spirvreader.Resource) Binding {
	b := Binding{Resource: r}
	if r.NotedRegister == spirvreader.NoRegister {
		return b
	} else if r.NotedRegister != "" {
		b.Register = shiftRegister(r.NotedRegister, r.Element)
		return b
	}
	if class := registerClasses[r.Kind]; class != "" {
		b.Register = fmt.Sprint(class, b.unshifted()+r.Element)
		if r.Set != 0 {
			b.Register += fmt.Sprint(",space", r.Set)
		}
	}
	return b
}

func (b Binding) unshifted() int {
	if shift := Shifts[registerClasses[b.Kind]]; b.Binding/1000*1000 == shift {
		return b.Binding - shift
	}
	return b.Binding
}

func (b Binding) number(n int) string {
	text := fmt.Sprint(n)
	if b.Set != 0 {
		text = fmt.Sprint(b.Set, ".", n)
	}
	if b.Array != "" {
		text += fmt.Sprintf("[%d]", b.Element)
	}
	return text
}

// isCompanion reports whether b may share its number with the resource that it belongs to.
func (b Binding) isCompanion() bool {
	return b.Kind == spirvreader.Counter || b.Kind == spirvreader.Sampler && b.Register == ""
}

func (b Binding) String() string {
	switch {
	case b.Kind == spirvreader.PushConstants:
		return fmt.Sprintf("%q (%s)", b.Name, pushKey)
	case b.Register == "":
		return fmt.Sprintf("%q (binding %s)", b.Name, b.number(b.Binding))
	}
	return fmt.Sprintf("%q (%s, binding %s)", b.Name, b.Register, b.number(b.Binding))
}

// Used reports whether the entry point touches the binding.
func (b Binding) Used() bool { return b.Slot != 0 || b.Consulted }

// rank says how well a key names b: the lower the better, and 0 for not at all.
func (b Binding) rank(key string) int {
	numbered := b.Kind != spirvreader.PushConstants
	switch number := strings.TrimPrefix(key, "0."); {
	case key == "":
	case key == b.Name:
		return 1
	case strings.TrimSuffix(strings.ReplaceAll(key, " ", ""), ",space0") == b.Register, !numbered && key == pushKey:
		return 2
	case numbered && number == b.number(b.Binding) && !b.isCompanion():
		return 3
	case numbered && number == b.number(b.Binding):
		return 4
	case numbered && number == b.number(b.unshifted()):
		return 5
	}
	return 0
}

// Find returns the bindings that a key names: a resource's name, a register, or
// a binding's number, as "3" or, in set 1, "1.3". Variables that are views of
// one binding are found together.
func Find(bindings []Binding, key string) (found []int, err error) {
	best := 0
	for i, b := range bindings {
		switch rank := b.rank(key); {
		case rank == 0:
		case best == 0 || rank < best:
			best, found = rank, []int{i}
		case rank == best:
			found = append(found, i)
		}
	}
	if best == 0 {
		return nil, fmt.Errorf("%q is no binding of the kernel, which has %v", key, bindings)
	}
	for _, i := range found {
		if a, b := bindings[found[0]], bindings[i]; !a.isViewLike(b) {
			return nil, fmt.Errorf("%q could mean %v or %v; use a name or a register", key, a, b)
		}
	}
	return found, nil
}

// isViewLike reports whether two bindings can be views of one buffer or texture.
func (b Binding) isViewLike(other Binding) bool {
	isBoth := func(kind spirvreader.Kind) bool { return (b.Kind == kind) == (other.Kind == kind) }
	return b.Binding == other.Binding && b.Set == other.Set && b.Element == other.Element &&
		isBoth(spirvreader.ConstantBuffer) && isBoth(spirvreader.Sampler)
}

// Match returns, for each binding, the key of arguments that names it, or "" if none does and it is not used.
func Match[T any](bindings []Binding, arguments map[string]T) ([]string, error) {
	keys := make([]string, len(bindings))
	for _, key := range slices.Sorted(maps.Keys(arguments)) {
		found, err := Find(bindings, key)
		if err != nil {
			return nil, err
		}
		for _, i := range found {
			if keys[i] != "" {
				return nil, fmt.Errorf("%v is bound twice, as %q and as %q", bindings[i], keys[i], key)
			}
			keys[i] = key
		}
	}
	for i, b := range bindings {
		if keys[i] == "" && b.Used() {
			return nil, fmt.Errorf("nothing is bound to %v", b)
		}
	}
	return keys, nil
}

// covers reports whether an entry of a layout stands for b.
func (entry Binding) covers(b Binding) bool {
	switch {
	case (entry.Kind == spirvreader.PushConstants) != (b.Kind == spirvreader.PushConstants), (entry.Kind == spirvreader.Counter) != (b.Kind == spirvreader.Counter):
		return false
	case entry.Register != "":
		return b.rank(entry.Register) == 2
	}
	return entry.Kind == spirvreader.PushConstants || entry.Set == b.Set && entry.Binding == b.Binding && entry.Element == b.Element &&
		(entry.Kind == spirvreader.Sampler) == (b.Kind == spirvreader.Sampler)
}

// allows reports whether an entry of a layout suits a resource of a kind, which need not use its right to write.
func (entry Binding) allows(kind spirvreader.Kind) bool {
	return entry.Kind == kind || entry.Kind == spirvreader.RWBuffer && kind == spirvreader.Buffer ||
		entry.Kind == spirvreader.RWTexture && kind == spirvreader.Texture
}

// formats returns the format that the source gives each resource, or "".
func (s Source) formats(resources []spirvreader.Resource) ([]string, error) {
	bindings, formats := describeAll(resources), make([]string, len(resources))
	for _, key := range slices.Sorted(maps.Keys(s.Formats)) {
		found, err := Find(bindings, key)
		if named := slices.IndexFunc(s.Layout, func(b Binding) bool { return b.Name == key }); named >= 0 {
			found, err = nil, nil
			for i, b := range bindings {
				if s.Layout[named].covers(b) {
					found = append(found, i)
				}
			}
		}
		for i, b := range bindings {
			if b.Array == key && key != "" {
				found, err = append(found, i), nil
			}
		}
		hasFormat := func(i int) bool { return bindings[i].Typed || bindings[i].Kind.IsTexture() }
		if err != nil {
			return nil, fmt.Errorf("the format %s: %w", s.Formats[key], err)
		} else if found != nil && !slices.ContainsFunc(found, hasFormat) {
			return nil, fmt.Errorf("the format %s: %v is no typed buffer or texture", s.Formats[key], bindings[found[0]])
		}
		for _, i := range found {
			formats[i] = s.Formats[key]
		}
	}
	return formats, nil
}

func describeAll(resources []spirvreader.Resource) (bindings []Binding) {
	for i, r := range resources {
		bindings = append(bindings, describe(r))
		bindings[i].Index = i
	}
	return bindings
}

// bindings describes the resources, and holds them to the layout if there is one.
func (s Source) bindings(resources []spirvreader.Resource) ([]Binding, error) {
	bindings := describeAll(resources)
	formats, err := s.formats(resources)
	if err != nil {
		return nil, err
	}
	for i, format := range formats {
		bindings[i].Format = format
	}
	if s.Layout == nil {
		return bindings, nil
	}
	var laid []Binding
	covered := make([]bool, len(bindings))
	for _, entry := range s.Layout {
		before := len(laid)
		for i, b := range bindings {
			switch {
			case !entry.covers(b):
				continue
			case covered[i]:
				return nil, fmt.Errorf("the layout has %v twice", b)
			case !entry.allows(b.Kind):
				return nil, fmt.Errorf("the layout has %v as a %v, and the module as a %v", b, entry.Kind, b.Kind)
			}
			b.Name, covered[i] = cmp.Or(entry.Name, b.Name), true
			laid = append(laid, b)
		}
		if len(laid) == before { // One layout may serve several kernels.
			unused := describe(spirvreader.Resource{Name: entry.Name, Kind: entry.Kind, Set: entry.Set, Binding: entry.Binding})
			unused.Register = cmp.Or(entry.Register, unused.Register)
			laid = append(laid, unused)
		}
	}
	for i, b := range bindings {
		if !covered[i] && b.Used() {
			return nil, fmt.Errorf("the layout lacks %v, a %v", b, b.Kind)
		}
	}
	return laid, nil
}
