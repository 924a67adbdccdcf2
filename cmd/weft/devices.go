package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/runtime/drivers"
)

type deviceRow struct {
	ID           string   `json:"id"`
	Backend      string   `json:"backend"`
	Available    bool     `json:"available"`
	Reason       string   `json:"reason,omitempty"`
	Default      bool     `json:"default,omitempty"`
	Name         string   `json:"name,omitempty"`
	Kind         string   `json:"kind,omitempty"`
	MemoryBytes  int64    `json:"memory_bytes,omitempty"`
	FeatureLevel string   `json:"feature_level,omitempty"`
	Types        []string `json:"types,omitempty"`
}

func newDevicesCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "devices",
		Short:   "List the adapters, and why a back end has none",
		Example: "  weft devices --json",
		Args:    cobra.NoArgs,
	}
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.RunE = func(command *cobra.Command, _ []string) error {
		adapters, missing := weft.Adapters()
		chosen, err := drivers.All().Choose("")
		if err != nil {
			printf(command.ErrOrStderr(), "weft: there is no default device: %v\n", err)
		}
		var rows []deviceRow
		for _, a := range adapters {
			row := deviceRow{
				ID: a.ID, Backend: a.Backend, Available: true, Default: err == nil && a.ID == chosen.ID(),
				Name: a.Name, Kind: string(a.Kind), MemoryBytes: a.MemoryBytes, FeatureLevel: a.FeatureLevel.String(),
			}
			for _, t := range a.Types {
				row.Types = append(row.Types, t.String())
			}
			rows = append(rows, row)
		}
		for _, name := range slices.Sorted(maps.Keys(missing)) {
			rows = append(rows, deviceRow{ID: name, Backend: name, Reason: missing[name].Error()})
		}
		if *asJSON {
			return printJSON(command.OutOrStdout(), rows)
		}
		printTable(command.OutOrStdout(), deviceTable(rows))
		return nil
	}
	return command
}

func deviceTable(rows []deviceRow) (table [][]string) {
	for _, row := range rows {
		if !row.Available {
			table = append(table, []string{row.ID, "not available: " + row.Reason})
			continue
		}
		facts := []string{row.Name, row.Kind}
		if row.MemoryBytes > 0 {
			facts = append(facts, fmt.Sprintf("%.1f GiB", float64(row.MemoryBytes)/(1<<30)))
		}
		if facts = append(facts, "feature level "+row.FeatureLevel); row.Default {
			facts = append(facts, "the default")
		}
		table = append(table, []string{row.ID, strings.Join(facts, ", ")}, []string{"", strings.Join(row.Types, " ")})
	}
	return table
}
