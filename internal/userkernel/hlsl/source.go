package hlsl

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/userkernel/spirvreader"
)

// Source is the declarations of a preprocessed shader.
type Source struct {
	text      string
	tokens    []token
	words     map[string]bool // every token's text
	resources []*resource
	members   map[string][]*resource // the resources in each type of struct
	functions map[string]attributes
	aliases   map[string][]token // what typedefs stand for
	constants map[string]int
	globals   map[string]bool // the names of variables and functions
	// pushTypes holds the type in each declaration of push constants.
	pushTypes [][]token
	numbered  bool   // some declaration has vk::binding
	mends     []edit // see Mend
}

// attributes holds the arguments of each attribute, by a name in lower case such as "vk_binding".
type attributes map[string][][]token

func (a attributes) has(name string) bool {
	_, ok := a[name]
	return ok
}

// resource is the declaration of a buffer, a texture or a sampler.
type resource struct {
	name, namespace string
	typeName        string
	element         []token // the arguments of its type
	attributes      attributes
	class           string // of register: "b", "t", "u" or "s", or pushClass
	register        int    // or implicit
	space           int
	sizes           []int // of an array; 0 for one that is left out, or that cannot be worked out
	isMember        bool  // of a struct
	// interleaved says that it is in an array of structs, where its registers alternate with another member's.
	interleaved bool
}

// registers returns how many a resource takes. An array with no length takes all that it can have.
func (r *resource) registers() int {
	count := 1
	for _, size := range r.sizes {
		count = min(count*cmp.Or(size, spirvreader.MaxElements), spirvreader.MaxElements)
	}
	return count
}

const (
	implicit  = -1
	pushClass = "push"
)

// classOf returns the class of register for a type, or "" if it is no resource.
func classOf(typeName string) string {
	switch {
	case typeName == "cbuffer", typeName == "ConstantBuffer":
		return "b"
	case typeName == "SamplerState", typeName == "SamplerComparisonState":
		return "s"
	case readOnlyType.MatchString(typeName):
		return "t"
	case writableType.MatchString(typeName):
		return "u"
	}
	return ""
}

const shapes = `(Buffer|StructuredBuffer|ByteAddressBuffer|Texture([123]D|Cube)(MS)?(Array)?)`

var (
	readOnlyType = regexp.MustCompile(`^(tbuffer|TextureBuffer|` + shapes + `)$`)
	writableType = regexp.MustCompile(`^(RW|RasterizerOrdered|Append|Consume)` + shapes + `$`)
	ownLayout    = regexp.MustCompile(`\bvk\s*(::|_)\s*offset\b|\b(Std140|Std430|C)DataLayout\b`)
	registerName = regexp.MustCompile(`^(?i)([btus]|space)(\d+)$`)
	modifiers    = strings.Fields("uniform extern const volatile shared precise globallycoherent reordercoherent public export inline")
)

// Scan reads a preprocessed shader.
func Scan(text string) *Source {
	s := &Source{
		text: text, words: map[string]bool{}, functions: map[string]attributes{}, members: map[string][]*resource{},
		aliases: map[string][]token{}, constants: map[string]int{}, globals: map[string]bool{},
	}
	flat := split(text)
	for _, t := range flat {
		s.words[t.text] = true
	}
	s.tokens = nest(flat)
	s.scanScope(s.tokens, "")
	return s
}

// Has reports whether a word occurs in the source.
func (s *Source) Has(word string) bool { return s.words[word] }

// NumbersBindings reports whether any declaration has [[vk::binding]].
func (s *Source) NumbersBindings() bool { return s.numbered }

// choosesLayouts reports whether the source places any data itself, with [[vk::offset]] or one of Slang's layouts.
func (s *Source) choosesLayouts() bool {
	return ownLayout.MatchString(s.text)
}

func (s *Source) scanScope(tokens []token, namespace string) {
	start, initialised := 0, false
	for i, t := range tokens {
		initialised = initialised || t.text == "="
		if t.text == ";" {
			s.scanDeclaration(tokens[start:i], namespace)
		} else if t.text == "{" && !initialised {
			s.scanDeclaration(tokens[start:i+1], namespace)
		} else {
			continue
		}
		start, initialised = i+1, false
	}
}

func (s *Source) scanDeclaration(tokens []token, namespace string) {
	found, isStatic := attributes{}, false
	for ; len(tokens) > 0; tokens = tokens[1:] {
		if first := tokens[0]; first.text == "[" {
			found.add(first.inner)
		} else if first.text == "static" {
			isStatic = true
		} else if !slices.Contains(modifiers, first.text) {
			break
		}
	}
	if len(tokens) < 2 {
		return
	}
	s.numbered = s.numbered || found.has("vk_binding")
	s.globals[declaredName(tokens)] = true
	last, parameters := tokens[len(tokens)-1], index(tokens, "(")
	switch first := tokens[0].text; {
	case first == "namespace":
		s.scanScope(last.inner, namespace+tokens[1].text+".")
	case first == "typedef":
		s.aliases[last.text] = tokens[1 : len(tokens)-1]
	case (first == "using" || first == "typealias") && at(tokens, 2) == "=":
		s.aliases[tokens[1].text] = tokens[3:]
	case (first == "struct" || first == "class") && last.text == "{":
		s.scanStruct(tokens[1].text, last.inner)
	case first == "cbuffer", first == "tbuffer":
		s.scanResources(tokens, found, namespace)
	case last.text == "{" && parameters > 0:
		s.functions[tokens[parameters-1].text] = found
	case isStatic:
		s.scanConstants(tokens[1:])
	default:
		s.scanResources(tokens, found, namespace)
	}
}

// declaredName returns the first name that a declaration gives.
func declaredName(tokens []token) string {
	end := slices.IndexFunc(tokens, func(t token) bool { return strings.Contains("([{=:", t.text) })
	if end < 0 {
		end = len(tokens)
	}
	if end < 2 {
		return ""
	}
	return tokens[end-1].text
}

// add takes what one pair of square brackets holds.
func (a attributes) add(tokens []token) {
	if at(tokens, 0) == "[" {
		tokens = tokens[0].inner
	}
	for _, attribute := range commaSeparated(tokens) {
		var name string
		var arguments [][]token
		for _, t := range attribute {
			if t.text == "(" {
				arguments = commaSeparated(t.inner)
			} else {
				name += strings.ReplaceAll(t.text, "::", "_")
			}
		}
		a[strings.ToLower(name)] = arguments
	}
}

func (s *Source) scanConstants(tokens []token) {
	for _, declarator := range commaSeparated(tokens) {
		if at(declarator, 1) != "=" {
			continue
		}
		if n, ok := evaluate(declarator[2:], s.constants); ok {
			s.constants[declarator[0].text] = n
		}
	}
}

// expand replaces a leading typedef with what it stands for.
func (s *Source) expand(tokens []token) []token {
	for range len(s.aliases) {
		meaning, ok := s.aliases[at(tokens, 0)]
		if !ok {
			break
		}
		tokens = slices.Concat(meaning, tokens[1:])
	}
	return tokens
}

func (s *Source) scanResources(written []token, found attributes, namespace string) {
	tokens := s.expand(written)
	if len(tokens) == 0 {
		return
	}
	typeName := tokens[0].text
	element, declarators := cutArguments(tokens[1:])
	class := classOf(typeName)
	if found.has("vk_push_constant") || found.has("push_constant") {
		class = pushClass
	}
	if class == "" && s.members[typeName] == nil {
		return
	}
	if class == pushClass && typeName != "cbuffer" {
		s.notePushType(written)
	}
	for _, declarator := range commaSeparated(declarators) {
		if len(declarator) == 0 || at(declarator, 1) == "(" {
			continue
		}
		r := &resource{
			name: declarator[0].text, namespace: namespace, typeName: typeName, element: element,
			attributes: found, class: class, register: implicit,
		}
		for i := 1; at(declarator, i) == "["; i++ {
			size, _ := evaluate(declarator[i].inner, s.constants)
			r.sizes = append(r.sizes, max(size, 0))
		}
		if class == "" {
			s.resources = append(s.resources, s.membersOf(r, declarator)...)
			continue
		}
		r.scanRegister(declarator)
		s.resources = append(s.resources, r)
	}
}

// notePushType takes a declaration such as "Settings settings" or "ConstantBuffer<Settings> settings : register(b0)".
func (s *Source) notePushType(tokens []token) {
	if colon := index(tokens, ":"); colon > 0 {
		tokens = tokens[:colon]
	}
	if len(tokens) > 1 {
		s.pushTypes = append(s.pushTypes, tokens[:len(tokens)-1])
	}
}

func (r *resource) scanRegister(declarator []token) {
	for i, t := range declarator {
		if at(declarator, i-1) != "register" {
			continue
		}
		// A struct may name a register of each class.
		first := registerName.FindStringSubmatch(at(t.inner, 0))
		if r.isMember && first != nil && len(first[1]) == 1 && !strings.EqualFold(first[1], r.class) {
			continue
		}
		for _, argument := range t.inner {
			match := registerName.FindStringSubmatch(argument.text)
			if match == nil {
				continue
			}
			number, _ := strconv.Atoi(match[2])
			if len(match[1]) == 1 {
				r.register = number
			} else {
				r.space = number
			}
		}
	}
}
