package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/userkernel"
	"github.com/weft/weft/shader"
	"github.com/weft/weft/tensor"
)

// pairs parses a flag that is given as KEY=VALUE, once for each key.
func pairs(flag string, given []string) (map[string]string, error) {
	all := map[string]string{}
	for _, pair := range given {
		key, value, _ := strings.Cut(pair, "=")
		if key == "" || value == "" {
			return nil, usagef("--%s is %q; it needs a key, \"=\" and a value", flag, pair)
		} else if all[key] != "" {
			return nil, usagef("--%s gives %q twice", flag, key)
		}
		all[key] = value
	}
	return all, nil
}

type dispatchFlags struct {
	device                    deviceFlags
	compiler                  compilerFlags
	groups                    []int
	binds, constants, formats []string
	samplers, lengths         []string
	out                       string
	native                    bool
}

func newDispatchCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "dispatch SHADER --groups X,Y,Z [--bind KEY=FILE]... [--sampler KEY=SETTINGS]... [--out DIR]",
		Short: "Run a compute shader once, and summarise what it can write",
		Long: `Run a compute shader once, and summarise what it can write.
SHADER is SPIR-V, DXBC, DXIL, HLSL (.hlsl) or GLSL (.comp). KEY is a binding's
number, a resource's name, a register such as u0, or push for the push constants.
A texture takes a PNG or JPEG, or a .npy of [height, width, channels] after an
axis for depth or layers if it has any. KEY@N is its mip level N.`,
		Example: "  weft dispatch blur.hlsl --groups 32,32,1 --bind t0=in.png --sampler s0=linear,wrap --bind u0=zeros.npy --out results",
		Args:    takes("one SHADER", 1, 1),
	}
	var f dispatchFlags
	f.device.addTo(command)
	f.compiler.addTo(command)
	flags := command.Flags()
	flags.IntSliceVar(&f.groups, "groups", nil, "the counts of groups, `X,Y,Z`; those left out are 1")
	flags.StringArrayVar(&f.binds, "bind", nil, "fill a buffer or a texture from a .npy file or a picture: `KEY=FILE`")
	flags.StringArrayVar(&f.samplers, "sampler", nil, "give a sampler: `KEY=SETTINGS`, such as s0=linear,wrap")
	flags.StringArrayVar(&f.lengths, "length", nil, "give the length of an array of resources that declares none: `NAME=N`")
	flags.StringArrayVar(&f.constants, "constant", nil, "set a specialisation constant, by name or ID: `KEY=VALUE`")
	flags.StringArrayVar(&f.formats, "format", nil, "say how a typed buffer or a texture is stored: `KEY=FORMAT`, such as u0=rgba8")
	flags.StringVar(&f.out, "out", "", "write each writable buffer or texture to `DIR`/KEY.npy, or KEY.png if it was a picture")
	flags.BoolVar(&f.native, "native", false, "hand a trusted module to the Vulkan or Direct3D driver as it is")
	command.RunE = func(command *cobra.Command, args []string) error { return f.run(command, args[0]) }
	return command
}

func (f *dispatchFlags) kernelOptions() (options weft.KernelOptions, err error) {
	options = weft.KernelOptions{Entry: f.compiler.Entry, Constants: map[string]any{}, Native: f.native}
	constants, err := pairs("constant", f.constants)
	if err != nil {
		return options, err
	}
	for key, text := range constants {
		if n, err := strconv.ParseInt(text, 0, 64); err == nil {
			options.Constants[key] = n
		} else if n, err := strconv.ParseUint(text, 0, 64); err == nil {
			options.Constants[key] = n
		} else if x, err := strconv.ParseFloat(text, 64); err == nil {
			options.Constants[key] = x
		} else if options.Constants[key], err = strconv.ParseBool(text); err != nil {
			return options, usagef("--constant %s is %q; it must be a number, true or false", key, text)
		}
	}
	lengths, err := pairs("length", f.lengths)
	if err != nil {
		return options, err
	}
	options.Lengths = map[string]int{}
	for name, text := range lengths {
		if options.Lengths[name], err = strconv.Atoi(text); err != nil {
			return options, usagef("--length %s is %q; it must be a whole number", name, text)
		}
	}
	options.Formats, err = pairs("format", f.formats)
	return options, err
}

func (f *dispatchFlags) run(command *cobra.Command, path string) (err error) {
	if len(f.groups) == 0 || len(f.groups) > 3 || slices.Min(f.groups) < 0 {
		return usagef("--groups is %v; it needs one to three counts that are not negative, such as 8,8,1", f.groups)
	}
	files, err := pairs("bind", f.binds)
	if err != nil {
		return err
	}
	samplers, err := pairs("sampler", f.samplers)
	if err != nil {
		return err
	}
	options, err := f.kernelOptions()
	if err != nil {
		return err
	}
	code, err := shader.Load(command.Context(), path, f.compiler.options(command))
	if err != nil {
		return err
	}
	info, err := weft.Reflect(code, options)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	bound := map[string]any{}
	pictures := map[string]picture{}
	for key, file := range files {
		if isPictureFile(file) {
			pictures[key], err = readPicture(file)
			bound[key] = pictures[key].Image
		} else {
			bound[key], err = readTensor(file)
		}
		if err != nil {
			return err
		}
	}
	device, err := f.device.open()
	if err != nil {
		return err
	}
	defer closeInto(&err, device)
	if err := makeOutputFolder(f.out); err != nil {
		return err
	}
	k, err := device.NewKernel(code, options)
	if err != nil {
		return err
	}
	defer closeInto(&err, k)
	for _, key := range slices.Sorted(maps.Keys(bound)) {
		if isTexture(k, key) {
			continue
		}
		given, isTensor := bound[key].(*tensor.Tensor)
		if !isTensor {
			_, err := k.Find(key)
			return cmp.Or(err, fmt.Errorf("%q is no texture, so it cannot be the picture %s", key, files[key]))
		}
		taken, err := converted(k, key, given)
		if err != nil {
			return err
		}
		if taken.DType() != given.DType() {
			printf(command.ErrOrStderr(), "note: %q: converted %s from %v to %v\n", key, files[key], given.DType(), taken.DType())
		}
		bound[key] = taken
	}
	args, err := kernelArgs(k, bound, samplers)
	if err != nil {
		return err
	}
	report := k.Run(command.Context(), [3]int(append(f.groups, 1, 1)), args)
	if report != nil && !errors.Is(report, weft.ErrOutOfRange) {
		return report
	}
	for _, key := range slices.Sorted(maps.Keys(bound)) {
		resource, _ := splitLevel(key)
		if b, _ := info.Find(resource); b.Kind == weft.WritableBuffer || b.Kind == weft.CounterBuffer || b.Kind == weft.WritableTexture {
			if err := f.show(command, key, bound[key], pictures[key]); err != nil {
				return err
			}
		}
	}
	return report
}

// show takes a tensor, or else the pixels of p.
func (f *dispatchFlags) show(command *cobra.Command, key string, value any, p picture) (err error) {
	x, isTensor := value.(*tensor.Tensor)
	if !isTensor {
		if x, err = (weft.Texture{Data: value}).Tensor(); err != nil {
			return err
		}
	}
	summary, err := summarise(x)
	if err != nil {
		return err
	}
	printf(command.OutOrStdout(), "%s: %v\n%s", printable(key), x, summary)
	if f.out == "" {
		return nil
	} else if strings.ContainsAny(key, `/\:`) { // A resource's name can be any text.
		key = url.QueryEscape(key)
	}
	if !isTensor {
		return p.save(filepath.Join(f.out, key+".png"))
	}
	return tensor.SaveNPY(filepath.Join(f.out, key+".npy"), x)
}

// converted returns x in the type that a resource takes.
func converted(k *weft.Kernel, key string, x *tensor.Tensor) (*tensor.Tensor, error) {
	b, err := userkernel.Resolve(userkernel.Of(k).Bindings, key)
	if err != nil {
		return nil, err
	}
	wanted, err := b.Takes(x.DType())
	if err == nil {
		x, err = x.Convert(wanted)
	}
	if err != nil {
		return nil, fmt.Errorf("%v: %w", b, err)
	}
	return x, nil
}
