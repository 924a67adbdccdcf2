// Package ptxtest checks kernels with NVIDIA's assembler, which needs no GPU.
package ptxtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/require"
)

// Capabilities returns those of a typical card of an architecture.
func Capabilities(arch ptx.Arch) ir.Capabilities {
	switch {
	case arch == ptx.Hopper:
		return arch.Capabilities(132, 227<<10)
	case arch == ptx.Ampere:
		return arch.Capabilities(108, 163<<10)
	case arch > ptx.Ampere:
		return arch.Capabilities(68, 99<<10)
	}
	return arch.Capabilities(28, 48<<10)
}

// Assemble fails t unless ptxas takes all the kernels, and skips t if there is no
// ptxas. One run without optimisation checks them all, so gather many for a call.
func Assemble(t testing.TB, arch ptx.Arch, kernels ...*ir.Kernel) {
	t.Helper()
	card, _ := max(arch, ptx.Turing).Target() // From CUDA 13 on, ptxas reads older PTX but writes no older code.
	run(t, arch, kernels, "-O0", "-arch", card)
}

// Spills returns how many bytes of registers each kernel spills, once it is optimised for a card of exactly that architecture.
func Spills(t testing.TB, arch ptx.Arch, kernels ...*ir.Kernel) []int {
	t.Helper()
	card := fmt.Sprint("sm_", int(arch))
	if arch == ptx.Hopper {
		card, _ = arch.Target()
	}
	var spills []int
	for _, k := range kernels {
		report := run(t, arch, []*ir.Kernel{k}, "-v", "-arch", card)
		match := spillStores.FindStringSubmatch(report)
		if match == nil {
			t.Fatalf("ptxas does not count the spills of %q:\n%s", k.Name, report)
		}
		spills = append(spills, require.Must(strconv.Atoi(match[1])))
	}
	return spills
}

var spillStores = regexp.MustCompile(`(\d+) bytes spill stores`)

// run returns what ptxas says of the kernels.
func run(t testing.TB, arch ptx.Arch, kernels []*ir.Kernel, options ...string) string {
	t.Helper()
	ptxas, err := exec.LookPath("ptxas")
	if err != nil {
		t.Skip("needs ptxas on PATH")
	}
	if len(kernels) == 0 {
		return ""
	}
	text, err := join(arch, kernels)
	if err != nil {
		t.Fatal(err)
	}
	source := filepath.Join(t.TempDir(), "kernels.ptx")
	if err := os.WriteFile(source, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	output, err := exec.Command(ptxas, append(options, "-o", source+".cubin", source)...).CombinedOutput()
	if err != nil {
		t.Fatalf("ptxas: %v\n%s%s", err, output, quoteFirstFault(text, string(output)))
	}
	return string(output)
}

// join writes the distinct kernels into one module.
func join(arch ptx.Arch, kernels []*ir.Kernel) (string, error) {
	var module strings.Builder
	var newestHeader string // They differ only in the version of PTX.
	seen := map[string]bool{}
	for i, k := range kernels {
		program, err := ptx.Compile(k, arch)
		if err != nil {
			return "", fmt.Errorf("kernel %q: %w", k.Name, err)
		}
		header, rest, _ := strings.Cut(program.Text, ".visible .entry "+program.Entry)
		newestHeader = max(newestHeader, header)
		if !seen[rest] {
			fmt.Fprintf(&module, ".visible .entry %s_%d%s", program.Entry, i, rest)
		}
		seen[rest] = true
	}
	return newestHeader + module.String(), nil
}

func quoteFirstFault(text, output string) string {
	var number int
	_, rest, _ := strings.Cut(output, ", line ")
	lines := strings.Split(text, "\n")
	if _, err := fmt.Sscan(strings.Replace(rest, ";", " ", 1), &number); err != nil || number < 1 || number > len(lines) {
		return ""
	}
	return fmt.Sprintf("line %d: %s", number, lines[number-1])
}
