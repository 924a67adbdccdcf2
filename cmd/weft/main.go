// Command weft runs, times, checks and inspects models on the processor and on GPUs.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/drivers"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // A second interrupt ends the process at once.
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// commands holds a constructor for each subcommand. The file that defines one adds it in an init function.
var commands []func() *cobra.Command

// execute runs a command line and returns its exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "weft",
		Short:         "GPU compute and machine learning, from one Go binary",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	started := false // Whatever fails before a command starts is its usage.
	for _, newCommand := range commands {
		command := newCommand()
		run := command.RunE
		command.RunE = func(command *cobra.Command, args []string) error {
			started = true
			return run(command, args)
		}
		root.AddCommand(command)
	}
	results := &stickyWriter{Writer: stdout}
	root.SetArgs(append([]string{}, args...))
	root.SetOut(results)
	root.SetErr(stderr)
	if len(args) == 0 {
		printf(stderr, "%s", root.UsageString())
		return 2
	}
	command, err := root.ExecuteContextC(ctx)
	if err = errors.Join(err, results.err); err == nil {
		return 0
	} else if errors.Is(err, errReported) {
		return 1
	}
	printf(stderr, "weft: %v\n", err)
	if _, misused := errors.AsType[usageError](err); started && !misused {
		return 1
	}
	printf(stderr, "Run '%s --help' for usage.\n", command.CommandPath())
	return 2
}

// errReported is a failure that the command's own output has explained.
var errReported = errors.New("failed")

// usageError is a command line that is wrong whatever the files and devices are.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// takes accepts from least to most arguments, which the usage line calls what.
func takes(what string, least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least {
			return fmt.Errorf("%s needs %s", command.Name(), what)
		} else if len(args) > most {
			return fmt.Errorf("%s takes %s; %q is one too many", command.Name(), what, args[most])
		}
		return nil
	}
}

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

// deviceFlags are the flags of every command that computes.
type deviceFlags struct {
	name    string
	threads int
}

func (f *deviceFlags) addTo(command *cobra.Command) {
	command.Flags().StringVar(&f.name, "device", "", "cpu, cuda, vulkan or reference; NAME:N picks an adapter (default: WEFT_DEVICE, else the fastest)")
	command.Flags().IntVar(&f.threads, "threads", 0, "threads on the processor (default: all)")
	var names []string
	for _, driver := range drivers.All() {
		names = append(names, driver.Name())
	}
	// This fails only for a flag that does not exist.
	_ = command.RegisterFlagCompletionFunc("device", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
}

func (f *deviceFlags) open() (*weft.Device, error) {
	if f.threads < 0 {
		return nil, usagef("--threads is %d; it must not be negative", f.threads)
	} else if _, _, err := drivers.All().Parse(f.name); f.name != "" && err != nil {
		return nil, usagef("--device: %w", err)
	}
	return weft.Open(weft.WithAdapter(f.name), weft.WithThreads(f.threads))
}

// closeInto closes c, and adds any error to *err. It is for defer.
func closeInto(err *error, c io.Closer) { *err = errors.Join(*err, c.Close()) }
