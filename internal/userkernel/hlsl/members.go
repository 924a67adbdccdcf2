package hlsl

import (
	"maps"
	"slices"
)

// Each resource in a struct becomes a variable of its own in the module, such as "material.albedo".
// An array of such structs becomes an array for each member.

// scanStruct notes the resources that a struct holds.
func (s *Source) scanStruct(name string, body []token) {
	inner := &Source{
		aliases: maps.Clone(s.aliases), constants: maps.Clone(s.constants), members: s.members,
		functions: map[string]attributes{}, globals: map[string]bool{},
	}
	inner.scanScope(body, "")
	s.members[name] = inner.resources
}

// membersOf returns the resources in a variable that is a struct, or an array of them.
// They take registers in turn, from the one of their class that the declarator names.
func (s *Source) membersOf(whole *resource, declarator []token) (resources []*resource) {
	members := s.members[whole.typeName]
	inClass := map[string]int{}
	for _, member := range members {
		inClass[member.class]++
	}
	taken := map[string]int{}
	for _, member := range members {
		r := new(*member)
		r.name = whole.name + "." + member.name
		r.namespace = whole.namespace
		r.sizes = slices.Concat(whole.sizes, member.sizes)
		r.isMember = true
		r.interleaved = member.interleaved || whole.sizes != nil && inClass[r.class] > 1
		r.attributes = maps.Clone(member.attributes)
		maps.Copy(r.attributes, whole.attributes)
		r.scanRegister(declarator)
		if r.register != implicit {
			r.register += taken[r.class]
			taken[r.class] += r.registers()
		}
		resources = append(resources, r)
	}
	return resources
}
