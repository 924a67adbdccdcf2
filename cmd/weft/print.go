package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/weft/weft/tensor"
)

// stickyWriter keeps the first error, so that commands can print without checking each line.
type stickyWriter struct {
	io.Writer
	err error
}

func (w *stickyWriter) Write(data []byte) (n int, err error) {
	if w.err == nil {
		_, w.err = w.Writer.Write(data)
	}
	return len(data), nil
}

func printf(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// printTable aligns rows of cells in columns.
func printTable(w io.Writer, rows [][]string) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cell)
		}
		printf(table, "%s\n", strings.Join(row, "\t"))
	}
	_ = table.Flush()
}

// printable quotes text from a file if it would otherwise move the terminal's cursor.
func printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}

// summarise returns a line of statistics, or nothing for a tensor of at most one element.
func summarise(x *tensor.Tensor) (string, error) {
	values, err := x.Float64s()
	if err != nil || len(values) < 2 {
		return "", err
	}
	low, high, sum, highest, nans := math.Inf(1), math.Inf(-1), 0.0, 0, 0
	for i, v := range values {
		if math.IsNaN(v) {
			nans++
			continue
		} else if v > high {
			high, highest = v, i
		}
		low, sum = min(low, v), sum+v
	}
	if nans == len(values) {
		return "  all NaN\n", nil
	}
	line := fmt.Sprintf("  min %.6g, mean %.6g, max %.6g at %d", low, sum/float64(len(values)-nans), high, highest)
	if nans > 0 {
		line += fmt.Sprintf(", %d NaN", nans)
	}
	return line + "\n", nil
}
