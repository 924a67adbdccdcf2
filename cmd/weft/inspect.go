package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/internal/onnx/importer"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/runtime/lifetime"
	"github.com/weft/weft/tensor"
)

func newInspectCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "inspect MODEL [--kernels | --dot]",
		Short:   "Show an ONNX model's inputs, outputs and operators, and all that is unsupported",
		Example: "  weft inspect model.onnx --dot | dot -Tsvg > model.svg",
		Args:    takes("one MODEL", 1, 1),
	}
	var device deviceFlags
	var dims dimFlags
	var precision precisionFlag
	device.addTo(command)
	precision.addTo(command)
	dims.addTo(command)
	kernels := command.Flags().Bool("kernels", false, "also show the fused kernels and their code")
	dot := command.Flags().Bool("dot", false, "print only the graph, in Graphviz's language")
	command.MarkFlagsMutuallyExclusive("kernels", "dot")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		path, err := findModel(command, args[0])
		if err != nil {
			return err
		}
		model, err := format.Peek(path)
		if err != nil {
			return err
		}
		defer closeInto(&err, model)
		sizes, err := dims.parse(symbolsOf(model))
		if err != nil {
			return err
		}
		out := command.OutOrStdout()
		if *dot {
			printDOT(out, model.Graph)
			return nil
		}
		if printModel(out, model, sizes); !*kernels {
			return nil
		}
		return printKernels(out, model, sizes, device, exec.Options{Precision: precision.Level})
	}
	return command
}

// symbolsOf returns, for each input, a descriptor that holds only its symbols.
func symbolsOf(model *format.Model) []tensor.Desc {
	descs := make([]tensor.Desc, len(model.Graph.Inputs))
	for i, port := range model.Graph.Inputs {
		for _, dim := range port.Dims {
			descs[i].Symbols = append(descs[i].Symbols, dim.Name)
		}
	}
	return descs
}

func printModel(w io.Writer, model *format.Model, sizes map[string]int) {
	section := func(title string, rows [][]string) {
		if printf(w, "%s\n", title); len(rows) == 0 {
			rows = [][]string{{"", "none"}}
		}
		printTable(w, rows)
	}
	portRows := func(ports []format.Port) (rows [][]string) {
		for _, port := range ports {
			if rows = append(rows, []string{"", port.Name, port.String()}); port.Optional {
				rows[len(rows)-1][2] += ", optional"
			}
		}
		return rows
	}
	var opsets, operators, unsupported [][]string
	for _, domain := range slices.Sorted(maps.Keys(model.Opsets)) {
		opsets = append(opsets, []string{"", cmp.Or(domain, "ai.onnx"), strconv.Itoa(model.Opsets[domain])})
	}
	counts := importer.Operators(model)
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		operators = append(operators, []string{"", name, strconv.Itoa(counts[name])})
	}
	for _, what := range importer.Refusals(model, importer.Options{Sizes: sizes}) {
		unsupported = append(unsupported, []string{"", what})
	}
	inputs, outputs := model.Graph.Ports()
	section("Operator sets", opsets)
	section("Inputs", portRows(inputs))
	section("Outputs", portRows(outputs))
	section("Operators", operators)
	section("Unsupported", unsupported)
}

func printKernels(w io.Writer, model *format.Model, sizes map[string]int, flags deviceFlags, options exec.Options) (err error) {
	device, err := flags.open()
	if err != nil {
		return err
	}
	defer closeInto(&err, device)
	forGPU := (*lifetime.Device)(device).Exec().Adapter().Caps.Model == ir.Threads
	imported, err := importer.Import(model, importer.Options{Sizes: sizes, ForGPU: forGPU})
	if err != nil {
		return err
	}
	program, err := (*lifetime.Device)(device).Compile(imported.Graph, "", options)
	if err != nil {
		return err
	}
	defer closeInto(&err, program)
	kernels, err := program.Kernels(imported.Sizes)
	if err != nil {
		return err
	}
	printf(w, "Kernels on %v: %d\n", device.Adapter(), len(kernels))
	first := map[string]int{}
	for i, k := range kernels {
		code := k.Code()
		if earlier, seen := first[code]; seen {
			code = fmt.Sprint("the code of kernel ", earlier)
		} else {
			first[code] = i
		}
		printf(w, "\nkernel %d: %s\n%s\n\n%s\n", i, printable(k.Name), indent(k.Loops), indent(code))
	}
	return nil
}

func indent(text string) string {
	return "  " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ")
}
