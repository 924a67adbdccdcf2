package main

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/server"
	"github.com/weft/weft/internal/server/models"
)

const (
	keyVariable = "WEFT_API_KEY"
	// On cpu a new size takes milliseconds to compile. A GPU's driver takes up to a second, and an encoder has some twenty.
	cpuWarmUp = 2 * time.Second
	gpuWarmUp = 30 * time.Second
)

type serveFlags struct {
	device    deviceFlags
	precision precisionFlag
	config    server.Config
	listen    string
	keyFile   string
	needsNone bool // no key, wherever it listens
	batchRows map[string]int
	logLevel  slog.Level

	bodyMiB, cacheMiB, memoryMiB int
}

func newServeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve NAME=MODEL...",
		Short: "Serve models by the Open Inference Protocol (KServe V2) and OpenAI's API",
		Long: "Serve models by the Open Inference Protocol (KServe V2) and OpenAI's API, on one port.\n" +
			"MODEL is an ONNX file, or a text model: hf://OWNER/REPO, a folder or a GGUF file. Clients call it NAME.",
		Example: "  weft serve digit=digit.onnx --batch digit=64\n" +
			"  weft serve minilm=hf://sentence-transformers/all-MiniLM-L6-v2 --listen :8000 --api-key-file key.txt",
		Args: takes("a NAME=MODEL", 1, math.MaxInt),
	}
	var flags serveFlags
	flags.addTo(command)
	command.RunE = flags.run
	return command
}

func (f *serveFlags) addTo(command *cobra.Command) {
	f.device.addTo(command)
	f.precision.addTo(command)
	flags := command.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8000", "listen on `HOST:PORT`")
	flags.StringVar(&f.keyFile, "api-key-file", "", "require the key in `FILE` (default: "+keyVariable+", else none)")
	flags.BoolVar(&f.needsNone, "allow-no-key", false, "listen beyond loopback with no key, open to all")
	command.MarkFlagsMutuallyExclusive("api-key-file", "allow-no-key")
	flags.TextVar(&f.logLevel, "log-level", slog.LevelInfo, "log from this `LEVEL` on: debug, info, warn or error")

	loading := &f.config.Loading
	flags.StringToIntVar(&f.batchRows, "batch", nil,
		"join requests to an ONNX model whose rows are independent, as `NAME=ROWS` at most")
	flags.StringToIntVar(&loading.Dims, "dim", nil, "warm ONNX models for a symbolic size as `NAME=N`; others are 1")
	flags.DurationVar(&loading.WarmUp, "warm-up", 0, fmt.Sprintf(
		"how long each model may compile for more sizes before it is ready (default: %v on cpu, else %v)",
		cpuWarmUp, gpuWarmUp))
	flags.BoolVar(&loading.Truncates, "truncate", false,
		"cut off a text that is too long for an encoder, where that would be an error")
	flags.IntVar(&f.cacheMiB, "cache-mib", 1024, "the memory for each language model's keys and values")
	flags.IntVar(&f.memoryMiB, "memory-mib", 0, "the most of the device's memory to take (default: all)")

	limits := &f.config.Limits
	flags.IntVar(&loading.MaxQueue, "max-queue", 256, "refuse requests to a model while `N` wait or run")
	flags.IntVar(&f.bodyMiB, "max-body-mib", 32, "refuse a larger request")
	flags.DurationVar(&limits.ClientTimeout, "client-timeout", 30*time.Second,
		"how long a client may take to send a request, or to read a part of its answer")
	flags.DurationVar(&limits.RequestTimeout, "request-timeout", 10*time.Minute, "how long a request may take in all")
	flags.DurationVar(&f.config.DrainDelay, "drain-delay", 5*time.Second,
		"how long to take requests after SIGTERM, while balancers turn away")
	flags.DurationVar(&f.config.DrainTimeout, "drain-timeout", 20*time.Second,
		"how long to wait after that for requests to end")
}

func (f *serveFlags) run(command *cobra.Command, args []string) (err error) {
	if command.Flags().Changed("api-key-file") && f.keyFile == "" {
		return usagef("--api-key-file is empty; it must name a file") // A script's unset variable must not open the server.
	}
	if err := f.configure(args); err != nil {
		return err
	}
	f.config.Log = slog.New(slog.NewJSONHandler(command.ErrOrStderr(), &slog.HandlerOptions{Level: f.logLevel}))
	address, err := net.ResolveTCPAddr("tcp", f.listen)
	if err != nil {
		return usagef("--listen: %w", err)
	}
	if !address.IP.IsLoopback() && f.config.Limits.Key == "" && !f.needsNone {
		return usagef("other machines can reach %s; give a key with --api-key-file or %s, or else --allow-no-key",
			f.listen, keyVariable)
	}
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()

	device, err := f.device.open(weft.WithMemoryBudget(int64(f.memoryMiB) << 20))
	if err != nil {
		return err
	}
	defer closeInto(&err, device)
	if !command.Flags().Changed("warm-up") {
		f.config.Loading.WarmUp = gpuWarmUp
		if device.Adapter().Backend == "cpu" {
			f.config.Loading.WarmUp = cpuWarmUp
		}
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
	return server.Run(command.Context(), device, listener, terminated.Done(), f.config)
}

// configure completes the configuration, but for its log.
func (f *serveFlags) configure(args []string) (err error) {
	const mostMiB = 1 << 24
	const mostBodyMiB = 2047 // A protobuf message has less than 2 GiB.
	c := &f.config
	switch {
	case f.cacheMiB < 1 || f.memoryMiB < 0 || max(f.cacheMiB, f.memoryMiB) > mostMiB:
		return usagef("--cache-mib and --memory-mib must be from 1 to %d", mostMiB)
	case f.bodyMiB < 1 || f.bodyMiB > mostBodyMiB:
		return usagef("--max-body-mib must be from 1 to %d", mostBodyMiB)
	case c.Loading.MaxQueue < 1 || min(c.Limits.ClientTimeout, c.Limits.RequestTimeout) <= 0:
		return usagef("--max-queue, --client-timeout and --request-timeout must be above 0")
	case min(c.Loading.WarmUp, c.DrainDelay, c.DrainTimeout) < 0:
		return usagef("--warm-up, --drain-delay and --drain-timeout must not be negative")
	}
	for name, size := range c.Loading.Dims {
		if size < 0 {
			return usagef("--dim %s=%d: a size must not be negative", name, size)
		}
	}
	c.Limits.MaxBodyBytes = f.bodyMiB << 20
	c.Loading.CacheBytes = f.cacheMiB << 20
	c.Loading.Precision = weft.Precision(f.precision.Level)
	c.Version, _ = buildVersion()
	if c.Models, err = parseSpecs(args, f.batchRows); err != nil {
		return err
	}
	c.Limits.Key, err = readKey(f.keyFile)
	return err
}

func parseSpecs(args []string, batchRows map[string]int) (specs []models.Spec, err error) {
	var names []string
	for _, arg := range args {
		name, source, _ := strings.Cut(arg, "=")
		if name == "" || source == "" || !utf8.ValidString(name) {
			return nil, usagef("%q: expected NAME=MODEL, where NAME is what clients will call it", arg)
		} else if slices.Contains(names, name) {
			return nil, usagef("two models have the name %q", name)
		}
		names = append(names, name)
		specs = append(specs, models.Spec{Name: name, Source: source, BatchRows: batchRows[name]})
	}
	for name, rows := range batchRows {
		if !slices.Contains(names, name) || rows < 1 {
			return nil, usagef("--batch %s=%d: expected one of the names %q, and at least 1 row", name, rows, names)
		}
	}
	return specs, nil
}

// readKey returns "" only if no key was meant. An empty secret must not open the server to all.
func readKey(file string) (string, error) {
	origin := keyVariable
	key, isGiven := os.LookupEnv(keyVariable)
	if file != "" {
		data, err := os.ReadFile(file)
		if err != nil {
			return "", fmt.Errorf("--api-key-file: %w", err)
		}
		origin = file
		key = string(data)
	} else if !isGiven {
		return "", nil
	}
	// Windows PowerShell writes files in UTF-16, with a byte-order mark.
	key, _, err := transform.String(unicode.BOMOverride(transform.Nop), key)
	key = strings.TrimSpace(key)
	if err != nil || key == "" || strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold an API key: one line of ASCII", origin)
	}
	return key, nil
}
