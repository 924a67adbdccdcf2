package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weft/weft/tokenizer"
)

func newTokenizeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "tokenize MODEL [TEXT...]",
		Short: "Print the token ids of each text, or of each line of standard input",
		Long: "Print the token ids of each text, or of each line of standard input, with the special tokens.\n" +
			"MODEL is hf://OWNER/REPO, a folder, a tokenizer.json or a GGUF file.",
		Example: `  weft tokenize hf://openai-community/gpt2 "Hello, world"`,
		Args:    takesTexts,
	}
	var flags textFlags
	flags.addTo(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		words, err := tokenizer.Open(command.Context(), args[0], command.ErrOrStderr())
		if err != nil {
			return err
		}
		return flags.eachBatch(command, args[1:], func(batch []inputText) error {
			for _, input := range batch {
				encoding, err := words.Encode(input.text)
				if err != nil {
					return fmt.Errorf("%s: %w", input.place, err)
				}
				if err := flags.printLine(command, encoding.IDs); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return command
}
