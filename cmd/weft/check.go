package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/lifetime"
	"github.com/weft/weft/internal/verify/layercase"
	"github.com/weft/weft/internal/verify/operatorcase"
)

func newCheckCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check",
		Short: "Test and time a device, and print a report to send in",
		Long: `Test and time a device, and print a report to paste into a hardware issue. It times
some large layers and compares them with the processor's results. Then it runs a
case with known results for each operator. It needs no files, and sends nothing.`,
		Example: "  weft check\n  weft check --device vulkan:1",
		Args:    cobra.NoArgs,
	}
	var flags deviceFlags
	flags.addTo(command)
	limit := command.Flags().Duration("limit", 50*time.Second, "leave out the tests that are not done after `DURATION`")
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		if *limit <= 0 {
			return usagef("--limit is %v; it must be positive", *limit)
		}
		c := &checkup{out: command.OutOrStdout(), start: time.Now()}
		version, tags := buildVersion()
		printf(c.out, "weft %s (%s, %s/%s%s)\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH, tags)
		if c.device, err = flags.open(); err != nil {
			return err
		}
		defer closeInto(&err, c.device)
		return c.run(command.Context(), *limit)
	}
	return command
}

// checkup tests a device, and counts the outcomes.
type checkup struct {
	out    io.Writer
	device *weft.Device
	start  time.Time

	passed, failed, lacking, late int
}

func (c *checkup) run(ctx context.Context, limit time.Duration) error {
	adapter := (*lifetime.Device)(c.device).Exec().Adapter()
	printTable(c.out, describeForReport(c.device.Adapter(), adapter))
	printf(c.out, "\n")
	layerTime, cancel := context.WithDeadline(ctx, c.start.Add(limit/2))
	defer cancel()
	if err := c.timeLayers(layerTime); err != nil {
		return err
	}
	allTime, cancel := context.WithDeadline(ctx, c.start.Add(limit))
	defer cancel()
	if err := cmp.Or(c.runOperators(allTime), ctx.Err()); err != nil {
		return err
	}
	printf(c.out, "\n%d passed, %d failed, %d need a type that the device lacks, %d not reached; %.0f s\n",
		c.passed, c.failed, c.lacking, c.late, time.Since(c.start).Seconds())
	if c.failed > 0 {
		return errReported
	}
	return nil
}

// try runs a test unless ctx has ended, and reports whether it passed.
func (c *checkup) try(ctx context.Context, name string, test func() error) bool {
	err := ctx.Err()
	if err == nil {
		err = fault.Guard(test)
	}
	switch {
	case err == nil:
		c.passed++
	case errors.Is(err, ctx.Err()): // A wrong result or a lost device is a failure, however late it comes.
		c.late++
	default:
		c.failed++
		printf(c.out, "FAIL %s: %s\n", name, strings.ReplaceAll(err.Error(), "\n", "\n     "))
	}
	return err == nil
}

func (c *checkup) timeLayers(ctx context.Context) (err error) {
	processor, err := weft.Open(weft.WithAdapter("cpu"))
	if err != nil {
		return err
	}
	defer closeInto(&err, processor)
	for _, layer := range layercase.All() {
		var took time.Duration
		test := func() (err error) {
			took, err = layer.Run(ctx, c.device, processor)
			return err
		}
		if c.try(ctx, layer.Name, test) {
			printf(c.out, "%-28s %9.3f ms %9.1f %s\n", layer.Name, milliseconds(took), float64(layer.Work)/float64(took), layer.Unit)
		}
	}
	return nil
}

func (c *checkup) runOperators(ctx context.Context) error {
	cases, err := operatorcase.Embedded()
	if err != nil {
		return err
	}
	// A device that runs out of time has then still met operators of every kind.
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(cases), func(i, j int) { cases[i], cases[j] = cases[j], cases[i] })
	device := (*lifetime.Device)(c.device).Exec()
	for _, one := range cases {
		if one.NeedsOtherThan(c.device.Adapter().Types) {
			c.lacking++
			continue
		}
		c.try(ctx, one.Name, func() error { return one.Run(ctx, device) })
	}
	return nil
}

// describeForReport lists what decides which kernels a device gets.
func describeForReport(public weft.Adapter, a backend.Adapter) [][]string {
	rows := [][]string{{"device", fmt.Sprintf("%v, %s", public, public.Kind)}}
	if a.Driver != "" {
		rows = append(rows, []string{"driver", a.Driver})
	}
	caps := a.Caps
	if caps.Model == ir.Range {
		return append(rows, []string{"vectors", fmt.Sprintf("%d lanes, on %d threads", caps.VectorLanes, caps.Multiprocessors)})
	}
	var matrices []string
	for _, m := range caps.CooperativeMatrix {
		matrices = append(matrices, fmt.Sprintf("%v %dx%dx%d", m.Operand, m.M, m.N, m.K))
	}
	for _, m := range caps.Matrices {
		if m.A == m.B {
			matrices = append(matrices, fmt.Sprintf("%v %s", m.A, m.Op))
		}
	}
	return append(rows,
		[]string{"memory", fmt.Sprintf("%.1f GiB, and %d KiB for a group", float64(a.MemoryBytes)/(1<<30), caps.MaxSharedBytes>>10)},
		[]string{"subgroups", fmt.Sprintf("of %d", caps.SubgroupSize)},
		[]string{"fused multiply-add", map[bool]string{false: "yes", true: "emulated"}[caps.SplitsFMA]},
		[]string{"matrices", cmp.Or(strings.Join(matrices, ", "), "none")},
	)
}
