// Command weft runs, times, checks and inspects models on the processor and on GPUs.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // A second interrupt ends the process at once.
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "weft",
		Short:         "GPU compute and machine learning, from one Go binary",
		Example:       "  weft devices\n  weft run model.onnx -i image=image.npy\n  weft bench model.onnx --profile",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newDevicesCommand(), newCheckCommand(), newRunCommand(), newBenchCommand(), newVerifyCommand(), newInspectCommand(),
		newOpsCommand(), newDispatchCommand(), newGenCommand(), newVersionCommand())
	root.AddCommand(newTokenizeCommand(), newEmbedCommand(), newRerankCommand(), newClassifyCommand(),
		newGenerateCommand(), newChatCommand(), newServeCommand())
	return root
}

// execute runs a command line and returns its exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRootCommand()
	started := false // Whatever fails before a command starts is its usage.
	for _, command := range root.Commands() {
		run := command.RunE
		command.RunE = func(command *cobra.Command, args []string) error {
			started = true
			return run(command, args)
		}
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

// closeInto closes c, and adds any error to *err. It is for defer.
func closeInto(err *error, c io.Closer) { *err = errors.Join(*err, c.Close()) }
