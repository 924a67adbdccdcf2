package main

import (
	"runtime"
	"strings"
	"testing"
)

func TestVersion(t *testing.T) {
	short, _ := call(t, 0, "version", "--short")
	long, _ := call(t, 0, "version")
	mentions(t, long, "weft "+strings.TrimSpace(short)+" (", runtime.Version(), runtime.GOOS+"/"+runtime.GOARCH)
	call(t, 2, "version", "more")
}

func TestHelpHasExamples(t *testing.T) {
	overview, _ := call(t, 0, "--help")
	mentions(t, overview, "Examples:\n")
	for _, command := range newRootCommand().Commands() {
		name := command.Name()
		help, _ := call(t, 0, name, "--help")
		mentions(t, help, "Examples:\n", "weft "+name)
	}
}

func TestCompletion(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		script, _ := call(t, 0, "completion", shell)
		mentions(t, script, "weft", "__complete")
	}
	offered, _ := call(t, 0, "__complete", "ver")
	mentions(t, offered, "verify", "version")
	offered, _ = call(t, 0, "__complete", "run", "--device", "")
	mentions(t, offered, "cuda\n", "reference\n")
}
