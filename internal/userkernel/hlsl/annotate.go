package hlsl

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/internal/userkernel"
	"github.com/weft/weft/internal/userkernel/spirvreader"
)

// Options say how a module was compiled.
type Options struct {
	Entry        string
	SixteenBits  bool
	KeepBindings bool // the user's flags chose the bindings' numbers
	PadStructs   bool // the compiler is Slang, and the flags leave the layout to weft
	// Notes is what the flags say. Annotate adds what the source does.
	Notes spirvreader.Notes
}

// firstSpareBinding starts the numbers for resources that have no register, or whose own number is taken.
const firstSpareBinding = 4000

// Annotate returns a compiler's module of the source with the registers that Direct3D
// gives its resources, and with notes of what else the compiler left out.
func (s *Source) Annotate(code []byte, options Options) ([]byte, error) {
	words, err := spirvreader.Words(code)
	if err != nil {
		return nil, err
	}
	instructions, err := spv.Split(words)
	if err != nil {
		return nil, err
	}
	if options.PadStructs && !s.choosesLayouts() {
		padStructs(instructions, len(s.pushTypes) > 0)
	}
	notes := options.Notes
	if notes.WaveSizes, err = s.waveSizes(options.Entry); err != nil {
		return nil, err
	}
	b := binder{Source: s, options: options, variables: variablesOf(instructions), taken: map[place]bool{}}
	if notes.Resources, err = b.bind(); err != nil {
		return nil, err
	}
	if code, err = binary.Append(nil, binary.LittleEndian, words); err != nil {
		return nil, err
	}
	return spirvreader.AddNotes(code, notes)
}

// integers returns the values of an attribute's arguments.
func (s *Source) integers(name string, arguments [][]token) (values []int, err error) {
	for _, argument := range arguments {
		n, ok := evaluate(argument, s.constants)
		if !ok {
			return nil, fmt.Errorf("%w: %s( %s); write its arguments as numbers", errors.ErrUnsupported, name, joined(argument))
		}
		values = append(values, n)
	}
	return values, nil
}

// waveSizes reads [WaveSize(size)] or [WaveSize(least, most, preferred)].
func (s *Source) waveSizes(entry string) ([]int, error) {
	given, err := s.integers("WaveSize", s.functions[entry]["wavesize"])
	if err != nil || len(given) < 2 {
		return given, err
	}
	sizes := given[2:]
	for size := given[1]; size >= max(given[0], 1); size /= 2 {
		sizes = append(sizes, size)
	}
	return sizes, nil
}

// binder gives each resource its register and its binding.
type binder struct {
	*Source
	options   Options
	variables []*variable
	taken     map[place]bool // bindings that cannot move
}

// declared is a declaration with its variable, which is nil if the compiler dropped it.
type declared struct {
	*resource
	variable *variable
	views    []*variable // Slang declares a byte-address buffer again for each type that is loaded from it
}

func (d declared) isNumbered() bool { return d.attributes.has("vk_binding") }

func (d declared) isUsed() bool { return d.variable != nil && d.variable.used }

func (b *binder) bind() (notes []spirvreader.ResourceNote, err error) {
	all := b.match()
	for _, v := range b.variables {
		isFixed := v.declaration == nil && !v.isCounter || v.declaration != nil && v.declaration.attributes.has("vk_binding")
		if v.binding != nil && (isFixed || b.options.KeepBindings) {
			b.taken[v.place()] = true
		}
	}
	b.allocateRegisters(all)
	places := make([]place, len(all))
	for i, d := range all {
		if places[i], err = b.placeOf(d); err != nil {
			return nil, err
		}
	}
	for i, d := range all {
		if d.class != pushClass {
			b.taken[places[i]] = true
		}
		notes = append(notes, b.describe(d, places[i])...)
	}
	return notes, b.placeCounters()
}

// match pairs the declarations with the module's variables, by name.
func (b *binder) match() (all []declared) {
	for _, v := range b.variables {
		// Variables outside any cbuffer make up one more, which comes first.
		if v.name == "$Globals" || v.name == "globalParams" {
			v.declaration = &resource{name: v.name, typeName: "cbuffer", class: "b", register: implicit}
			all = append(all, declared{resource: v.declaration, variable: v})
		}
	}
	for _, r := range b.resources {
		// DXC leaves namespaces out of names, and keeps the declarations' order.
		i := slices.IndexFunc(b.variables, func(v *variable) bool {
			return v.declaration == nil && (v.name == r.name || v.name == r.namespace+r.name)
		})
		d := declared{resource: r}
		if i >= 0 {
			d.variable = b.variables[i]
			d.variable.declaration = r
			d.views = b.viewsOf(d.variable)
		} else if r.isMember {
			continue // It may be in the module by another name.
		}
		all = append(all, d)
	}
	return all
}

func (b *binder) viewsOf(first *variable) (views []*variable) {
	for _, v := range b.variables {
		isAlike := v.name == first.name && v.binding != nil && first.binding != nil && v.place() == first.place()
		if v.declaration == nil && isAlike {
			v.declaration = first.declaration
			first.used = first.used || v.used
			views = append(views, v)
		}
	}
	return views
}

// allocateRegisters gives the lowest free register to each resource that is used and names none, in the order
// of their declarations. As in DXC, a resource that is never used keeps its register only if no other takes it.
func (b *binder) allocateRegisters(all []declared) {
	inUse := map[string]map[place]bool{"b": {}, "t": {}, "u": {}, "s": {}, pushClass: {}}
	reserve := func(d declared) {
		for i := range d.registers() {
			inUse[d.class][place{d.space, d.register + i}] = true
		}
	}
	isFree := func(d declared) bool {
		for i := range d.registers() {
			if inUse[d.class][place{d.space, d.register + i}] {
				return false
			}
		}
		return true
	}
	for _, d := range all {
		if d.register != implicit && d.isUsed() {
			reserve(d)
		} else if d.register == implicit && d.isNumbered() && d.variable != nil && d.class != pushClass {
			inUse[d.class][d.variable.place()] = true // Its number is its register too.
		}
	}
	for _, v := range b.variables {
		for class, shift := range userkernel.Shifts {
			if v.declaration == nil && v.binding != nil && !v.isCounter {
				inUse[class][place{v.place().set, v.place().number - shift}] = true
			}
		}
	}
	for _, d := range all {
		if d.register != implicit || d.isNumbered() || !d.isUsed() {
			continue
		}
		d.register = 0
		for !isFree(d) {
			d.register++
		}
		reserve(d)
	}
	for _, d := range all {
		if d.register != implicit && !d.isUsed() && !isFree(d) {
			d.register = implicit
		}
	}
}

func (b *binder) spare(set int) place {
	p := place{set, firstSpareBinding}
	for b.taken[p] {
		p.number++
	}
	b.taken[p] = true
	return p
}

// placeOf returns a resource's binding, and moves its variable there.
func (b *binder) placeOf(d declared) (place, error) {
	switch {
	case d.class == pushClass || d.variable != nil && d.variable.binding == nil:
		return place{}, nil
	case d.variable != nil && (d.isNumbered() || b.options.KeepBindings):
		return d.variable.place(), nil
	case d.isNumbered():
		numbers, err := b.integers("vk::binding", d.attributes["vk_binding"])
		numbers = append(numbers, 0, 0)
		return place{numbers[1], numbers[0]}, err
	}
	p := place{d.space, userkernel.Shifts[d.class] + d.register}
	if d.register == implicit || b.taken[p] {
		p = b.spare(d.space)
	}
	if d.variable != nil {
		for _, v := range append(d.views, d.variable) {
			*v.set = uint32(p.set)
			*v.binding = uint32(p.number)
		}
	}
	return p, nil
}

// describe returns the notes for a resource.
func (b *binder) describe(d declared, p place) (notes []spirvreader.ResourceNote) {
	var note spirvreader.ResourceNote
	switch {
	case d.class == pushClass:
	case d.interleaved: // A note can give an array only consecutive registers.
		note.Register = spirvreader.NoRegister
	case d.register != implicit && d.space != 0:
		note.Register = fmt.Sprintf("%s%d,space%d", d.class, d.register, d.space)
	case d.register != implicit:
		note.Register = fmt.Sprint(d.class, d.register)
	case !d.isNumbered():
		note.Register = spirvreader.NoRegister
	}
	if d.variable != nil {
		note.Format = b.format(d.resource, b.options.SixteenBits)
		note.Raw = strings.HasSuffix(d.typeName, "ByteAddressBuffer")
		for _, v := range append(d.views, d.variable) {
			note.Variable = v.id
			notes = append(notes, note)
		}
		return notes
	}
	note.Kind = d.kind()
	note.Typed = d.isTyped()
	note.Set, note.Binding = p.set, p.number
	counter := spirvreader.ResourceNote{Kind: spirvreader.Counter, Set: p.set}
	hasCounter := strings.HasPrefix(d.typeName, "Append") || strings.HasPrefix(d.typeName, "Consume")
	if hasCounter {
		counter.Binding = b.spare(p.set).number
	}
	if d.sizes != nil {
		note.Array = d.name
		counter.Array = d.name + ".counter"
	}
	for i, indices := range spirvreader.ElementNames(d.sizes) {
		note.Name, note.Element = d.name+indices, i
		notes = append(notes, note)
		if hasCounter {
			counter.Name, counter.Element = note.Name+".counter", i
			notes = append(notes, counter)
		}
	}
	return notes
}

func (r *resource) kind() spirvreader.Kind {
	isBuffer := strings.HasSuffix(strings.ToLower(r.typeName), "buffer")
	switch {
	case r.class == "t" && !isBuffer:
		return spirvreader.Texture
	case r.class == "u" && !isBuffer:
		return spirvreader.RWTexture
	}
	return map[string]spirvreader.Kind{
		"b": spirvreader.ConstantBuffer, "t": spirvreader.Buffer, "u": spirvreader.RWBuffer,
		"s": spirvreader.Sampler, pushClass: spirvreader.PushConstants,
	}[r.class]
}

// placeCounters honours vk::counter_binding, which Slang ignores, and moves any other counter that is in a buffer's way.
func (b *binder) placeCounters() error {
	for _, v := range b.variables {
		owner := slices.IndexFunc(b.resources, func(r *resource) bool { return r.name+".counter" == v.name })
		if !v.isCounter || owner < 0 || v.binding == nil {
			continue
		}
		attributes := b.resources[owner].attributes
		numbers, err := b.integers("vk::counter_binding", attributes["vk_counter_binding"])
		if err != nil {
			return err
		}
		if len(numbers) > 0 {
			*v.binding = uint32(numbers[0])
		} else if b.taken[v.place()] && !attributes.has("vk_binding") && !b.options.KeepBindings {
			*v.binding = uint32(b.spare(v.place().set).number)
		}
	}
	return nil
}
