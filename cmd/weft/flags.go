package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/compiler/precision"
	"github.com/weft/weft/internal/runtime/drivers"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/shader"
)

// These are the flags that several commands share.

// deviceFlags are the flags of every command that computes.
type deviceFlags struct {
	name    string
	threads int
}

func (f *deviceFlags) addTo(command *cobra.Command) {
	command.Flags().StringVar(&f.name, "device", "", "cpu, cuda, vulkan, d3d12 or reference; NAME:N picks an adapter (default: WEFT_DEVICE, else the fastest)")
	command.Flags().IntVar(&f.threads, "threads", 0, "threads on the processor (default: all)")
	var names []string
	for _, driver := range drivers.All() {
		names = append(names, driver.Name())
	}
	// This fails only for a flag that does not exist.
	_ = command.RegisterFlagCompletionFunc("device", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
}

func (f *deviceFlags) open(options ...weft.Option) (*weft.Device, error) {
	if f.threads < 0 {
		return nil, usagef("--threads is %d; it must not be negative", f.threads)
	} else if _, _, err := drivers.All().Parse(f.name); f.name != "" && err != nil {
		return nil, usagef("--device: %w", err)
	}
	return weft.Open(append(options, weft.WithAdapter(f.name), weft.WithThreads(f.threads))...)
}

// precisionFlag is --precision, which is checked as it is parsed.
type precisionFlag struct{ precision.Level }

func (f *precisionFlag) addTo(command *cobra.Command) {
	command.Flags().Var(f, "precision", "compute float32 layers in `TYPE`: float32, tf32, float16 or bfloat16 (default: float32)")
	names := []string{string(precision.Float32), string(precision.TF32), string(precision.Float16), string(precision.BFloat16)}
	// This fails only for a flag that does not exist.
	_ = command.RegisterFlagCompletionFunc("precision", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
}

func (f *precisionFlag) String() string { return string(f.Level) }

func (f *precisionFlag) Type() string { return "string" }

func (f *precisionFlag) Set(text string) error {
	f.Level = precision.Level(text)
	return f.Validate()
}

// modelFlags are the flags that run and bench share.
type modelFlags struct {
	device    deviceFlags
	inputs    inputFlags
	out       string
	seed      uint64
	precision precisionFlag
	isSet     func(flag string) bool
}

func (f *modelFlags) addTo(command *cobra.Command) {
	f.device.addTo(command)
	f.inputs.addTo(command)
	f.precision.addTo(command)
	command.Flags().StringVar(&f.out, "out", "", "write the outputs to `DIR`/output_K.npy")
	command.Flags().Uint64Var(&f.seed, "seed", 0, "make the model's random operators repeatable (default: new numbers each time)")
	f.isSet = command.Flags().Changed
}

// withModel calls use with the model at path loaded on the chosen device.
func (f *modelFlags) withModel(path string, use func(*weft.Device, *onnx.Model) error) (err error) {
	device, err := f.device.open()
	if err != nil {
		return err
	}
	defer closeInto(&err, device)
	options := []onnx.Option{onnx.WithPrecision(weft.Precision(f.precision.Level))}
	if f.isSet("seed") {
		options = append(options, onnx.WithSeed(f.seed))
	}
	model, err := onnx.Load(device, path, options...)
	if err != nil {
		return err
	}
	defer closeInto(&err, model)
	if err := makeOutputFolder(f.out); err != nil {
		return err
	}
	return use(device, model)
}

// compilerFlags are the flags of the commands that compile HLSL and GLSL.
type compilerFlags struct {
	shader.Options
	defines []string
}

func (f *compilerFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.Entry, "entry", "", "the entry point (default: main, or a module's only one)")
	flags.StringArrayVarP(&f.defines, "define", "D", nil, "define the macro `NAME[=VALUE]`")
	flags.StringArrayVarP(&f.Includes, "include", "I", nil, "look for included files in `DIR`")
	flags.IntVarP(&f.Optimization, "optimization", "O", 0, "the compiler's optimisation level, 0 to 3")
	flags.StringVar(&f.Compiler, "compiler", "", "dxc or slangc for HLSL, glslang for GLSL, by name or path (default: the best on PATH)")
	flags.BoolVar(&f.Enable16BitTypes, "enable-16bit-types", false, "give HLSL float16_t and its kin, and make half take 16 bits")
	flags.StringArrayVarP(&f.Flags, "compiler-flag", "X", nil, "pass `ARGUMENT` on to the compiler; repeat it for each: -X -Zpr -X -HV -X 2021")
}

func (f *compilerFlags) options(command *cobra.Command) shader.Options {
	options := f.Options
	options.Defines = map[string]string{}
	for _, define := range f.defines {
		name, value, _ := strings.Cut(define, "=")
		options.Defines[name] = value
	}
	options.Warn = func(message string) { printf(command.ErrOrStderr(), "weft: warning: %s\n", message) }
	return options
}
