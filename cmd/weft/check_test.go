package main

import (
	"context"
	"errors"
	"io"
	"testing"
)

func TestCheckReports(t *testing.T) {
	stdout, _ := call(t, 0, "check", "--limit", "10m")
	mentions(t, stdout, "cpu:0", "causal attention, float16", "GFLOP/s", " 0 failed", " 0 not reached")
	stdout, _ = call(t, 0, "check", "--device", "reference", "--limit", "1ns")
	mentions(t, stdout, "subgroups", "\n0 passed, 0 failed")
	call(t, 2, "check", "--limit", "0")
}

func TestCheckCountsAFailureThatComesLate(t *testing.T) {
	c := &checkup{out: io.Discard}
	for _, outcome := range []error{errors.New("a wrong result"), context.Canceled} {
		ctx, cancel := context.WithCancel(t.Context())
		c.try(ctx, "slow", func() error {
			cancel()
			return outcome
		})
	}
	if c.failed != 1 || c.late != 1 {
		t.Errorf("%d failed and %d were late, want one of each", c.failed, c.late)
	}
}
