// Generate writes package spv's constants and tables from the grammar files of
// SPIRV-Headers, whose folder is its argument.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"go/format"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

type grammar struct {
	Instructions []struct {
		Name     string `json:"opname"`
		Class    string
		Opcode   int
		Operands []struct{ Kind, Quantifier string }
	}
	Kinds []struct {
		Kind       string
		Enumerants []struct {
			Name  string `json:"enumerant"`
			Value json.RawMessage
		}
	} `json:"operand_kinds"`
}

var (
	// Vendors' extensions, OpenCL and graphics are left out.
	foreignName  = regexp.MustCompile(`(INTEL|ALTERA|NV|NVX|AMD|AMDX|QCOM|ARM|HUAWEI|VALVE)$|Ray|Fragment|Stencil|Interlock|TileImage`)
	foreignClass = []string{"Pipe", "Device-Side_Enqueue", "Reserved", "@exclude", "Derivative", "Primitive", "Group"}

	namedKinds = []string{"Decoration", "BuiltIn", "StorageClass", "ExecutionMode", "ExecutionModel"}
	plainKinds = []string{
		"Capability", "AddressingModel", "MemoryModel", "Scope", "MemorySemantics", "MemoryAccess", "GroupOperation", "Dim",
		"ImageFormat", "LoopControl", "CooperativeMatrixUse", "CooperativeMatrixLayout",
	}
	// The letters are explained at opInfo.
	letters = map[string]string{"IdResultType": "t", "IdResult": "r", "LiteralString": "s", "PairIdRefIdRef": "i"}
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate FOLDER, such as include/spirv/unified1")
	}
	core, glsl := read("spirv.core.grammar.json"), read("extinst.glsl.std.450.grammar.json")
	var ops, infos, enums, names bytes.Buffer
	for _, in := range core.Instructions {
		if foreignName.MatchString(in.Name) || slices.Contains(foreignClass, in.Class) {
			continue
		}
		pattern := ""
		for _, operand := range in.Operands {
			letter := letters[operand.Kind]
			if letter == "" && strings.HasPrefix(operand.Kind, "Id") {
				letter = "i"
			} else if letter == "" {
				letter = "n"
			}
			pattern += letter
		}
		fmt.Fprintf(&ops, "%s Op = %d\n", in.Name, in.Opcode)
		fmt.Fprintf(&infos, "%s: {%q, %q},\n", in.Name, in.Name, pattern)
	}
	ops.WriteString(")\n\n// The instructions of GLSL.std.450.\nconst (\n")
	names.WriteString("var namesOfGLSL = map[GLSL]string{\n")
	for _, in := range glsl.Instructions {
		fmt.Fprintf(&ops, "GLSL%s GLSL = %d\n", in.Name, in.Opcode)
		fmt.Fprintf(&names, "%d: %q,\n", in.Opcode, in.Name)
	}
	names.WriteString("}\n")
	for _, kind := range core.Kinds {
		named := slices.Contains(namedKinds, kind.Kind)
		if !named && !slices.Contains(plainKinds, kind.Kind) {
			continue
		}
		var table bytes.Buffer
		fmt.Fprintf(&enums, "\n// The values of %s.\nconst (\n", kind.Kind)
		for _, e := range kind.Enumerants {
			if !foreignName.MatchString(e.Name) {
				value := bytes.Trim(e.Value, `"`)
				fmt.Fprintf(&enums, "%s%s = %s\n", kind.Kind, e.Name, value)
				fmt.Fprintf(&table, "%s: %q,\n", value, e.Name)
			}
		}
		enums.WriteString(")\n")
		if named {
			fmt.Fprintf(&names, "\n// %[1]sName returns the name of a value of %[1]s.\n", kind.Kind)
			fmt.Fprintf(&names, "func %[1]sName(value uint32) string { return nameIn(namesOf%[1]s, %[1]q, value) }\n", kind.Kind)
			fmt.Fprintf(&names, "\nvar namesOf%s = map[uint32]string{\n%s}\n", kind.Kind, &table)
		}
	}
	if err := errors.Join(
		write("opcodes_gen.go", "// The opcodes.\nconst (\n"+ops.String()+")\n"),
		write("operands_gen.go", "var opInfos = map[Op]opInfo{\n"+infos.String()+"}\n"),
		write("enums_gen.go", enums.String()),
		write("names_gen.go", names.String()),
	); err != nil {
		log.Fatal(err)
	}
}

func read(name string) (g grammar) {
	data, err := os.ReadFile(filepath.Join(os.Args[1], name))
	if err == nil {
		err = json.Unmarshal(data, &g)
	}
	if err != nil {
		log.Fatal(err)
	}
	return g
}

func write(name, body string) error {
	source, err := format.Source([]byte("// Code generated from the SPIR-V grammar by go generate. DO NOT EDIT.\n\npackage spv\n\n" + body))
	if err != nil {
		return err
	}
	return os.WriteFile(name, source, 0o644)
}
