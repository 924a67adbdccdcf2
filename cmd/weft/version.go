package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func newVersionCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "version",
		Short:   "Print weft's version, and what it was built with",
		Example: "  weft version\n  weft version --short",
		Args:    cobra.NoArgs,
	}
	short := command.Flags().Bool("short", false, "print the version alone")
	command.RunE = func(command *cobra.Command, _ []string) error {
		version, tags := buildVersion()
		if *short {
			printf(command.OutOrStdout(), "%s\n", version)
		} else {
			printf(command.OutOrStdout(), "weft %s (%s, %s/%s%s)\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH, tags)
		}
		return nil
	}
	return command
}

// buildVersion returns weft's version, and any build tags with a comma before them.
func buildVersion() (version, tags string) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown", ""
	}
	for _, setting := range info.Settings {
		if setting.Key == "-tags" {
			tags = ", " + setting.Value
		}
	}
	return info.Main.Version, tags
}
