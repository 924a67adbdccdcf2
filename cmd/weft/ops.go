package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/directml"
)

func newOpsCommand() *cobra.Command {
	command := &cobra.Command{Use: "ops", Short: "List the operator types", Example: "  weft ops --level 6_2", Args: cobra.NoArgs}
	asJSON := command.Flags().Bool("json", false, "print JSON, with each tensor's types and ranks")
	levelName := command.Flags().String("level", directml.Newest.String(), "list only what this feature level has")
	command.RunE = func(command *cobra.Command, _ []string) error {
		level, err := directml.ParseLevel(*levelName)
		if err != nil {
			return usagef("--level: %w", err)
		}
		var types []directml.Type
		table := [][]string{{"TYPE", "LEVEL", "GO", "TENSORS"}}
		for _, t := range directml.Types() {
			if !level.Reaches(t.Level) {
				continue
			}
			capped := *t
			capped.Support = slices.DeleteFunc(slices.Clone(t.Support), func(s directml.Support) bool { return !level.Reaches(s.Level) })
			types = append(types, capped)
			table = append(table, []string{t.Name, t.Level.String(), t.Go, slotList(t.Inputs) + " -> " + slotList(t.Outputs)})
		}
		if *asJSON {
			return printJSON(command.OutOrStdout(), types)
		}
		printTable(command.OutOrStdout(), table)
		return nil
	}
	return command
}

func slotList(slots []directml.Slot) string {
	names := make([]string, len(slots))
	for i, slot := range slots {
		if names[i] = slot.Name; slot.List {
			names[i] += "..."
		} else if slot.Optional {
			names[i] = "[" + slot.Name + "]"
		}
	}
	return strings.Join(names, ", ")
}
