// Generate writes package vk from vk.xml, whose path is its argument. It binds
// the names that the source in the current and the parent folder mentions, and
// the types that those need.
package main

import (
	"errors"
	"fmt"
	"go/format"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

type generator struct {
	*registry
	declared map[string]string // Go source of each type in use
}

var primitives = map[string]string{
	"uint8_t": "uint8", "uint32_t": "uint32", "uint64_t": "uint64", "int32_t": "int32", "size_t": "uintptr",
	"float": "float32", "char": "byte", "VkBool32": "Bool", "VkResult": "Result",
	"VkPipelineExecutableStatisticValueKHR": "uint64", // a union
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate vk.xml")
	}
	r, err := readRegistry(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	g := generator{r, map[string]string{}}
	constantNames := map[string]string{}
	for name := range r.constants {
		constantNames[strings.ReplaceAll(strings.TrimPrefix(name, "VK_"), "_", "")] = name
	}
	var constants, fields, loads, methods string
	for _, name := range mentioned(`\bvk\.([A-Z]\w+)`) {
		if _, ok := r.types["Vk"+name]; ok {
			g.goType("Vk" + name)
		} else if c, ok := constantNames[strings.ToUpper(name)]; ok {
			constants += fmt.Sprintf("%s = %s // %s\n", name, r.constants[c], c)
		}
	}
	for _, name := range mentioned(`\b(?:api|loader)\.([A-Z]\w+)\(`) {
		if c, ok := r.commands["vk"+name]; ok {
			fields += fmt.Sprintf("vk%s uintptr\n", name)
			loads += fmt.Sprintf("vk%[1]s: find(\"vk%[1]s\"),\n", name)
			methods += g.method(name, c)
		}
	}
	var limits, infos, types string
	for _, name := range slices.Sorted(maps.Keys(g.declared)) {
		if strings.HasPrefix(name, "VkPhysicalDevice") {
			limits += g.declared[name]
		} else if strings.Contains(name, "Info") {
			infos += g.declared[name]
		} else {
			types += g.declared[name]
		}
	}
	const unsafe = "import \"unsafe\"\n\n"
	if err := errors.Join(
		write("constants_gen.go", "// Vulkan's constants.\nconst (\n"+constants+")\n"),
		write("physical_gen.go", unsafe+limits),
		write("infos_gen.go", unsafe+infos),
		write("types_gen.go", unsafe+types),
		write("commands_gen.go", unsafe+"type entryPoints struct {\n"+fields+"}\n\n"+
			"func findEntryPoints(find func(string) uintptr) entryPoints {\nreturn entryPoints{\n"+loads+"}\n}\n"+methods),
	); err != nil {
		log.Fatal(err)
	}
}

// mentioned returns what the pattern's group matches in the source, sorted.
func mentioned(pattern string) (names []string) {
	here, _ := filepath.Glob("*.go")
	above, _ := filepath.Glob("../*.go")
	for _, path := range append(here, above...) {
		source, err := os.ReadFile(path)
		if err != nil {
			log.Fatal(err)
		}
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(source, -1) {
			names = append(names, string(match[1]))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// goType returns the Go type for a C one, and declares it if need be.
func (g generator) goType(name string) string {
	t, short := g.types[name], strings.TrimPrefix(name, "Vk")
	switch {
	case primitives[name] != "":
		return primitives[name]
	case t.Alias != "":
		return g.goType(t.Alias)
	case t.Category == "enum":
		return "uint32"
	case t.Category == "bitmask", t.Category == "basetype":
		return g.goType(t.Base)
	case strings.HasPrefix(name, "PFN_"):
		return "uintptr"
	case g.declared[name] != "":
	case t.Category == "handle":
		g.declared[name] = fmt.Sprintf("\n// %s is %s.\ntype %[1]s uintptr\n", short, name)
	case t.Category == "struct":
		source, method := fmt.Sprintf("\n// %s is %s.\ntype %[1]s struct {\n", short, name), ""
		for _, m := range t.Members {
			if isVulkan(m.API) {
				source += fmt.Sprintf("%s%s %s\n", strings.ToUpper(m.Name[:1]), m.Name[1:], g.declarationType(m))
			}
			if m.Values != "" {
				method = fmt.Sprintf("\nfunc (%s) structureType() uint32 { return %s }\n", short, g.constants[m.Values])
			}
		}
		g.declared[name] = source + "}\n" + method
	default:
		log.Fatalf("cannot bind the type %s", name)
	}
	return short
}

func (g generator) declarationType(d declaration) string {
	pointers, length := g.shape(d)
	if d.Type == "void" {
		return strings.Repeat("*", pointers-1) + "unsafe.Pointer"
	}
	if length != "" {
		length = "[" + length + "]"
	}
	return length + strings.Repeat("*", pointers) + g.goType(d.Type)
}

func (g generator) method(name string, c commandEntry) string {
	params, args := []string{}, []string{strconv.Quote(name), "c.vk" + name}
	for _, p := range c.Params {
		if !isVulkan(p.API) {
			continue
		}
		if p.Type == "VkAllocationCallbacks" {
			args = append(args, "0")
			continue
		}
		typ, arg := g.declarationType(p), p.Name
		if strings.HasPrefix(typ, "*") {
			arg = "unsafe.Pointer(" + arg + ")"
		}
		if typ != "uintptr" {
			arg = "uintptr(" + arg + ")"
		}
		params, args = append(params, p.Name+" "+typ), append(args, arg)
	}
	result, body := "", "c.call("+strings.Join(args, ", ")+")"
	if c.Proto.Type != "void" {
		result = g.goType(c.Proto.Type)
		body = fmt.Sprintf("%s(%s)", result, body)
		if strings.HasPrefix(name, "Create") || name == "AllocateMemory" {
			body = fmt.Sprintf("made(%s, %s)", c.Params[len(c.Params)-1].Name, body)
		}
		body = "return " + body
	}
	return fmt.Sprintf("\n// %s calls vk%[1]s.\nfunc (c *Commands) %[1]s(%s) %s {\n%s\n}\n", name, strings.Join(params, ", "), result, body)
}

func write(name, body string) error {
	source, err := format.Source([]byte("// Code generated from vk.xml by go generate. DO NOT EDIT.\n\npackage vk\n\n" + body))
	if err != nil {
		return err
	}
	return os.WriteFile(name, source, 0o644)
}
