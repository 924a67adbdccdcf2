package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/language/engine"
	"github.com/weft/weft/internal/language/network"
)

// tokenBenchFlags are those with which bench times a language model.
type tokenBenchFlags struct{ prompt, made, batch int }

type tokenReport struct {
	Device           string       `json:"device"`
	PromptTokensPerS float64      `json:"prompt_tokens_per_s"`
	NewTokensPerS    float64      `json:"new_tokens_per_s"`
	Profile          []profileRow `json:"profile,omitempty"`
}

var tokenBenchNames = []string{"prompt-tokens", "new-tokens", "batch"}

func (f *tokenBenchFlags) addTo(command *cobra.Command) {
	command.Flags().IntVar(&f.prompt, "prompt-tokens", 128, "time a language model with prompts of `P` random tokens")
	command.Flags().IntVar(&f.made, "new-tokens", 128, "time a language model as it makes `N` tokens after each prompt")
	command.Flags().IntVar(&f.batch, "batch", 1, "time a language model with `B` sequences at once")
}

func (f *tokenBenchFlags) isAsked(command *cobra.Command) bool {
	return slices.ContainsFunc(tokenBenchNames, command.Flags().Changed)
}

func (f *tokenBenchFlags) run(command *cobra.Command, flags deviceFlags, name string, asJSON, profile bool) (err error) {
	const mostTokens = 1 << 24
	if min(f.prompt, f.made, f.batch) < 1 || max(f.prompt, f.made) > mostTokens || f.batch > engine.MaxRunning {
		return usagef("--prompt-tokens and --new-tokens must be from 1 to %d, and --batch from 1 to %d",
			mostTokens, engine.MaxRunning)
	}
	for _, other := range []string{"input", "dim", "out", "seed", "runs", "trace"} {
		if command.Flags().Changed(other) {
			return usagef("--%s is for ONNX models, and does not go with --prompt-tokens, --new-tokens or --batch", other)
		}
	}
	checkpoint, err := network.LoadDecoder(command.Context(), name, command.ErrOrStderr())
	if err != nil {
		return err
	} else if f.prompt+f.made > checkpoint.MaxTokens() {
		return fmt.Errorf("each sequence has %d tokens, and the model's limit is %d", f.prompt+f.made, checkpoint.MaxTokens())
	}
	device, err := flags.open()
	if err != nil {
		return err
	}
	defer closeInto(&err, device)
	pages := f.batch * ((f.prompt+f.made)/network.PageTokens + 1)
	decoder, err := network.NewDecoder(device, checkpoint, network.CacheSize{Pages: pages})
	if err != nil {
		return err
	}
	defer closeInto(&err, decoder)

	report, err := f.measure(command.Context(), decoder, profile)
	if err != nil {
		return err
	}
	report.Device = device.Adapter().String()
	if asJSON {
		return printJSON(command.OutOrStdout(), report)
	}
	printProfile(command.OutOrStdout(), report.Profile)
	printf(command.OutOrStdout(), "device      %s\nprompts     %.1f tokens/s\nnew tokens  %.1f tokens/s\n",
		report.Device, report.PromptTokensPerS, report.NewTokensPerS)
	return nil
}

// measure gives the median of the rounds that fill leastTime. The profile is that of the last step of one more.
func (f *tokenBenchFlags) measure(ctx context.Context, decoder *network.Decoder, profile bool) (report tokenReport, err error) {
	// The first round compiles the kernels.
	if _, _, err := f.round(ctx, decoder, nil); err != nil {
		return report, err
	}
	var prompts, answers []time.Duration
	for start := time.Now(); len(prompts) == 0 || time.Since(start) < leastTime; {
		prompt, answer, err := f.round(ctx, decoder, nil)
		if err != nil {
			return report, err
		}
		prompts = append(prompts, prompt)
		answers = append(answers, answer)
	}
	report.PromptTokensPerS = float64(f.batch*f.prompt) / median(prompts).Seconds()
	report.NewTokensPerS = float64(f.batch*f.made) / median(answers).Seconds()
	if profile {
		var kernels []weft.KernelRun
		_, _, err = f.round(ctx, decoder, func(k weft.KernelRun) { kernels = append(kernels, k) })
		report.Profile = profileRows(kernels)
	}
	return report, err
}

// round takes the steps that the engine would, by the wall clock: each prompt in chunks, and then all the sequences together.
func (f *tokenBenchFlags) round(
	ctx context.Context, decoder *network.Decoder, profile func(weft.KernelRun),
) (prompts, answers time.Duration, err error) {
	random := rand.New(rand.NewPCG(1, 2))
	steps := make([]network.Step, f.batch)
	pages := random.Perm(decoder.Pages)
	advance := func(steps []network.Step) error {
		likeliest, err := decoder.Run(ctx, steps)
		for i, id := range likeliest {
			if id == network.NoToken {
				return engine.ErrNotFinite
			}
			steps[i].Start += len(steps[i].IDs)
			steps[i].IDs = []int{int(id)}
		}
		return err
	}

	start := time.Now()
	for i := range steps {
		s := &steps[i]
		s.Pages = pages[i*len(pages)/f.batch:]
		for s.Start < f.prompt {
			s.IDs = make([]int, min(f.prompt-s.Start, decoder.ChunkTokens()))
			for j := range s.IDs {
				s.IDs[j] = random.IntN(decoder.Vocabulary)
			}
			if err := advance(steps[i : i+1]); err != nil {
				return 0, 0, err
			}
		}
	}
	prompts = time.Since(start)

	start = time.Now()
	for i := range f.made {
		if i == f.made-1 {
			decoder.Profile = profile
		}
		if err := advance(steps); err != nil {
			return 0, 0, err
		}
	}
	return prompts, time.Since(start), nil
}
