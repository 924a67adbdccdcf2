package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weft/weft/text"
)

func newEmbedCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "embed MODEL [TEXT...]",
		Short:   "Print a vector for each text, or for each line of standard input",
		Example: `  weft embed hf://sentence-transformers/all-MiniLM-L6-v2 --json < texts.jsonl`,
	}
	runEncoder(command, func(ctx context.Context, model *text.Model, texts []string) ([][]float32, error) {
		return model.Embed(ctx, texts...)
	})
	return command
}

func newRerankCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "rerank MODEL --query TEXT [TEXT...]",
		Short:   "Print how well each text, or each line of standard input, answers a query",
		Example: `  weft rerank hf://cross-encoder/ms-marco-MiniLM-L6-v2 --query "Who wrote Emma?" < passages.txt`,
	}
	query := command.Flags().String("query", "", "the `TEXT` that the others are scored against")
	_ = command.MarkFlagRequired("query") // This fails only for a flag that does not exist.
	runEncoder(command, func(ctx context.Context, model *text.Model, texts []string) ([]float32, error) {
		return model.Rerank(ctx, *query, texts...)
	})
	return command
}

func newClassifyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "classify MODEL [TEXT...]",
		Short:   "Print the label of each text, or of each line of standard input",
		Example: `  weft classify hf://distilbert/distilbert-base-uncased-finetuned-sst-2-english "A fine film."`,
	}
	runEncoder(command, func(ctx context.Context, model *text.Model, texts []string) ([]text.Classification, error) {
		return model.Classify(ctx, texts...)
	})
	return command
}

// runEncoder makes a command print a line for each of the results of a task.
func runEncoder[T any](command *cobra.Command, task func(context.Context, *text.Model, []string) ([]T, error)) {
	var device deviceFlags
	var lines textFlags
	device.addTo(command)
	lines.addTo(command)
	truncates := command.Flags().Bool("truncate", false,
		"cut off a text that is too long for the model, where that would be an error")
	command.Long = command.Short + ".\nMODEL is hf://OWNER/REPO or a folder."
	command.Args = takesTexts
	command.RunE = func(command *cobra.Command, args []string) error {
		var options []text.Option
		if *truncates {
			options = append(options, text.WithTruncation())
		}
		return withTextModel(command, device, args[0], options, func(model *text.Model) error {
			return lines.eachBatch(command, args[1:], func(batch []inputText) error {
				var texts []string
				for _, input := range batch {
					texts = append(texts, input.text)
				}
				results, err := task(command.Context(), model, texts)
				// The texts before a bad one are answered, wherever its batch began.
				if bad, ok := errors.AsType[*text.TextError](err); ok {
					results, err = task(command.Context(), model, texts[:bad.Index])
					err = errors.Join(err, explainText(batch[bad.Index].place, bad.Err))
				}
				for _, result := range results {
					if err := lines.printLine(command, result); err != nil {
						return err
					}
				}
				return err
			})
		})
	}
}

func explainText(place string, err error) error {
	if _, isLong := errors.AsType[*text.TooLongError](err); isLong {
		return fmt.Errorf("%s: %w; --truncate would cut it there", place, err)
	}
	return fmt.Errorf("%s: %w", place, err)
}

// withTextModel calls use with a model on the chosen device.
func withTextModel(
	command *cobra.Command, flags deviceFlags, name string, options []text.Option, use func(*text.Model) error,
) (err error) {
	device, err := flags.open()
	if err != nil {
		return err
	}
	defer closeInto(&err, device)
	model, err := text.Open(command.Context(), device, name, append(options, text.WithProgress(command.ErrOrStderr()))...)
	if err != nil {
		return err
	}
	defer closeInto(&err, model)
	return use(model)
}
