package main

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/text"
	"github.com/weft/weft/tokenizer"
)

// generationFlags are the flags that generate and chat share.
type generationFlags struct {
	device   deviceFlags
	sampling text.Sampling
	seed     uint64
	system   string
	cacheMiB int
}

func (f *generationFlags) addTo(command *cobra.Command) {
	f.device.addTo(command)
	flags := command.Flags()
	flags.StringVar(&f.system, "system", "", "start the conversation with the system message `TEXT`")
	flags.IntVar(&f.sampling.MaxTokens, "max-tokens", 0, "end an answer after `N` tokens (default: where the model ends it)")
	flags.StringArrayVar(&f.sampling.Stop, "stop", nil, "end an answer before `TEXT`")
	flags.Float64Var(&f.sampling.Temperature, "temperature", 0,
		"how freely tokens are drawn; 0 takes the likeliest (default: the model's)")
	flags.IntVar(&f.sampling.TopK, "top-k", 0, "draw from the `K` likeliest tokens; 0 for all (default: the model's)")
	flags.Float64Var(&f.sampling.TopP, "top-p", 0,
		"draw from the likeliest tokens that have the share `P` of the probability (default: the model's)")
	flags.Uint64Var(&f.seed, "seed", 0, "make the draws repeatable (default: new ones each time)")
	flags.IntVar(&f.cacheMiB, "cache-mib", 0,
		"the memory for keys and values, which bounds the length of a conversation (default 1024)")
}

// withModel calls use with a model, and with its sampling as the flags change it.
func (f *generationFlags) withModel(command *cobra.Command, name string, use func(*text.Model, text.Sampling) error) error {
	const mostMiB = 1 << 24
	isSet := command.Flags().Changed
	var options []text.Option
	switch {
	case isSet("max-tokens") && f.sampling.MaxTokens < 1:
		return usagef("--max-tokens is %d; it must be at least 1", f.sampling.MaxTokens)
	case f.sampling.Temperature < 0 || f.sampling.TopK < 0 || f.sampling.TopP < 0 || f.sampling.TopP > 1:
		return usagef("--temperature and --top-k must not be negative, and --top-p must be from 0 to 1")
	case isSet("cache-mib") && (f.cacheMiB < 1 || f.cacheMiB > mostMiB):
		return usagef("--cache-mib is %d; it must be from 1 to %d", f.cacheMiB, mostMiB)
	case isSet("cache-mib"):
		options = append(options, text.WithCacheBytes(f.cacheMiB<<20))
	}
	return withTextModel(command, f.device, name, options, func(model *text.Model) error {
		s := model.Sampling()
		if isSet("temperature") {
			// A Sampling made anew also leaves behind those of the model's settings that weft lacks.
			s = text.Sampling{
				MaxTokens: s.MaxTokens, Stop: s.Stop, RepetitionPenalty: s.RepetitionPenalty,
				Temperature: f.sampling.Temperature, TopK: s.TopK, TopP: s.TopP, MinP: s.MinP,
			}
		}
		if isSet("max-tokens") {
			s.MaxTokens = f.sampling.MaxTokens
		}
		s.Stop = append(s.Stop, f.sampling.Stop...)
		if isSet("top-k") {
			s.TopK = f.sampling.TopK
		}
		if isSet("top-p") {
			s.TopP = f.sampling.TopP
		}
		if isSet("seed") {
			s.Seed = &f.seed
		}
		if s.Temperature == 0 && (isSet("top-k") || isSet("top-p")) && !isSet("temperature") {
			s.Temperature = 1 // They would have no effect.
		}
		err := use(model, s)
		if errors.Is(err, errors.ErrUnsupported) && strings.Contains(err.Error(), "generation_config.json") {
			return fmt.Errorf("%w; with --temperature, weft goes on without it", err)
		}
		return err
	})
}

func (f *generationFlags) opening() []text.Message {
	if f.system == "" {
		return nil
	}
	return []text.Message{{Role: "system", Content: f.system}}
}

// printParts prints each part of an answer as it comes, and returns them all.
func printParts(w io.Writer, parts iter.Seq2[string, error]) (string, error) {
	var all strings.Builder
	for part, err := range parts {
		if err == nil {
			_, err = io.WriteString(io.MultiWriter(w, &all), part)
		}
		if err != nil {
			return all.String(), err
		}
	}
	return all.String(), nil
}

func newGenerateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "generate MODEL --prompt TEXT",
		Short: "Print a language model's answer as it is made",
		Long: "Print a language model's answer as it is made. MODEL is hf://OWNER/REPO, a folder or a GGUF file.\n" +
			"The prompt is a user's message. With --raw, or if the model has no chat template, it is a text to continue.",
		Example: `  weft generate hf://HuggingFaceTB/SmolLM2-135M-Instruct --prompt "Why is the sky blue?"`,
		Args:    takes("one MODEL", 1, 1),
	}
	var flags generationFlags
	flags.addTo(command)
	prompt := command.Flags().String("prompt", "", "the `TEXT` to answer or continue")
	isRaw := command.Flags().Bool("raw", false, "continue the prompt as it is, with no chat template")
	_ = command.MarkFlagRequired("prompt") // This fails only for a flag that does not exist.
	command.MarkFlagsMutuallyExclusive("raw", "system")
	command.RunE = func(command *cobra.Command, args []string) error {
		return flags.withModel(command, args[0], func(model *text.Model, s text.Sampling) (err error) {
			ctx, out := command.Context(), command.OutOrStdout()
			answer := ""
			if !*isRaw {
				messages := append(flags.opening(), text.Message{Role: "user", Content: *prompt})
				answer, err = printParts(out, model.Chat(ctx, messages, s))
			}
			if *isRaw || errors.Is(err, tokenizer.ErrNoChatTemplate) && flags.system == "" {
				answer, err = printParts(out, model.Generate(ctx, *prompt, s))
			}
			if answer != "" && !strings.HasSuffix(answer, "\n") {
				printf(command.ErrOrStderr(), "\n") // It ends the terminal's line, and is no part of the answer.
			}
			return err
		})
	}
	return command
}

func newChatCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "chat MODEL",
		Short: "Talk with a language model",
		Long: "Talk with a language model. Each line of standard input is a message, and its end (Ctrl-D) ends the conversation.\n" +
			"MODEL is hf://OWNER/REPO, a folder or a GGUF file.",
		Example: "  weft chat hf://HuggingFaceTB/SmolLM2-135M-Instruct",
		Args:    takes("one MODEL", 1, 1),
	}
	var flags generationFlags
	flags.addTo(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		return flags.withModel(command, args[0], func(model *text.Model, s text.Sampling) error {
			return converse(command, model, s, flags.opening())
		})
	}
	return command
}

func converse(command *cobra.Command, model *text.Model, s text.Sampling, messages []text.Message) error {
	_, err := model.Tokenizer().EncodeChat(command.Context(), []text.Message{{Role: "user"}})
	if errors.Is(err, tokenizer.ErrNoChatTemplate) {
		return fmt.Errorf("%w; weft generate can continue a text with it", err)
	}
	const cue = "> "
	printf(command.ErrOrStderr(), cue)
	defer printf(command.ErrOrStderr(), "\n")
	return new(textFlags).eachBatch(command, nil, func(lines []inputText) error {
		for _, line := range lines {
			if strings.TrimSpace(line.text) != "" {
				messages = append(messages, text.Message{Role: "user", Content: line.text})
				answer, err := printParts(command.OutOrStdout(), model.Chat(command.Context(), messages, s))
				if err != nil {
					return err
				}
				printf(command.OutOrStdout(), "\n")
				messages = append(messages, text.Message{Role: "assistant", Content: answer})
			}
			printf(command.ErrOrStderr(), cue)
		}
		return nil
	})
}
