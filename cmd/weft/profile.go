package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/atomicfile"
)

// profileRow is one kernel, with all its launches in a run added up.
type profileRow struct {
	Name         string  `json:"name"`
	Loops        string  `json:"loops"`
	Launches     int     `json:"launches"`
	Microseconds float64 `json:"us"`
	Percent      float64 `json:"percent"`
	GBPerSecond  float64 `json:"gb_per_s"`
	GFLOPS       float64 `json:"gflop_per_s"`
}

func totalTime(kernels []weft.KernelRun) (total time.Duration) {
	for _, k := range kernels {
		total += k.Duration
	}
	return total
}

func microseconds(d time.Duration) float64 { return 1000 * milliseconds(d) }

// perNanosecond turns an amount into billions a second. A clock too coarse to see the kernel gives 0.
func perNanosecond(amount int, d time.Duration) float64 {
	if d <= 0 {
		return 0
	}
	return float64(amount) / float64(d)
}

// profileRows returns the kernels with the slowest first.
func profileRows(kernels []weft.KernelRun) []profileRow {
	var rows []profileRow
	launches := map[[2]string][]weft.KernelRun{}
	for _, k := range kernels {
		key := [2]string{k.Name, k.Loops}
		if launches[key] = append(launches[key], k); len(launches[key]) == 1 {
			rows = append(rows, profileRow{Name: k.Name, Loops: k.Loops})
		}
	}
	whole := totalTime(kernels)
	for i := range rows {
		row := &rows[i]
		same := launches[[2]string{row.Name, row.Loops}]
		bytes, flops, elapsed := 0, 0, totalTime(same)
		for _, k := range same {
			bytes, flops = bytes+k.Bytes, flops+k.Flops
		}
		row.Launches, row.Microseconds, row.Percent = len(same), microseconds(elapsed), 100*perNanosecond(int(elapsed), whole)
		row.GBPerSecond, row.GFLOPS = perNanosecond(bytes, elapsed), perNanosecond(flops, elapsed)
	}
	slices.SortStableFunc(rows, func(a, b profileRow) int { return cmp.Compare(b.Microseconds, a.Microseconds) })
	return rows
}

func printProfile(w io.Writer, rows []profileRow) {
	if len(rows) == 0 {
		return
	}
	printf(w, "%10s %6s %9s %10s  %s\n", "µs", "%", "GB/s", "GFLOP/s", "kernel")
	for _, row := range rows {
		name := printable(row.Name)
		if row.Launches > 1 {
			name += fmt.Sprintf(" (%d launches)", row.Launches)
		}
		summary, _, _ := strings.Cut(row.Loops, "\n")
		printf(w, "%10.1f %6.1f %9.1f %10.1f  %s  %.100s\n", row.Microseconds, row.Percent, row.GBPerSecond, row.GFLOPS, name, printable(summary))
	}
	printf(w, "\n")
}

// writeTrace writes the kernels of one run in the trace event format that Perfetto opens.
func writeTrace(path, device string, kernels []weft.KernelRun) error {
	type object = map[string]any
	events := []object{{"ph": "M", "name": "process_name", "pid": 1, "args": object{"name": device}}}
	for _, k := range kernels {
		events = append(events, object{
			"ph": "X", "name": k.Name, "pid": 1, "tid": 1, "ts": microseconds(k.Start), "dur": microseconds(k.Duration),
			"args": object{"bytes": k.Bytes, "flops": k.Flops, "loops": k.Loops},
		})
	}
	return atomicfile.Write(path, func(w io.Writer) error { return printJSON(w, object{"traceEvents": events}) })
}
