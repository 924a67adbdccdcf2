package main

import "testing"

func TestCheckReports(t *testing.T) {
	stdout, _ := call(t, 0, "check", "--limit", "10m")
	mentions(t, stdout, "cpu:0", "causal attention, float16", "GFLOP/s", " 0 failed", " 0 not reached")
	stdout, _ = call(t, 0, "check", "--device", "reference", "--limit", "1ns")
	mentions(t, stdout, "subgroups", "\n0 passed, 0 failed")
	call(t, 2, "check", "--limit", "0")
}
