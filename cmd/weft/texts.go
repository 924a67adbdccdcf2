package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/weft/weft/text"
)

// takesTexts accepts a model and any texts.
var takesTexts = takes("MODEL", 1, math.MaxInt)

// textFlags are the flags of the commands that give a line of output for each text.
type textFlags struct{ asJSON bool }

func (f *textFlags) addTo(command *cobra.Command) {
	command.Flags().BoolVar(&f.asJSON, "json", false,
		"read a JSON string from each line of standard input, and print lines of JSON")
}

// inputText is an argument or a line of standard input, or the error that ends them.
type inputText struct {
	text  string
	place string // such as "line 3"
	err   error
}

const (
	// batchTexts is how many texts are worked on at once.
	batchTexts = 256
	// pipePatience is how long a batch waits for another line from a pipe or a terminal.
	pipePatience = 5 * time.Millisecond
	// longestLine is the most that a tokenizer takes, with room for JSON's escapes.
	longestLine = 6 * 64 << 20
)

// read sends the texts, which are the arguments if there are any, until the context ends.
func (f *textFlags) read(ctx context.Context, args []string, stdin io.Reader, texts chan<- inputText) {
	defer close(texts)
	send := func(text inputText) bool {
		select {
		case texts <- text:
			return text.err == nil
		case <-ctx.Done():
			return false
		}
	}
	for i, arg := range args {
		send(inputText{text: arg, place: fmt.Sprint("text ", i+1)})
	}
	if len(args) > 0 {
		return
	}
	lines := bufio.NewScanner(stdin)
	lines.Buffer(nil, longestLine)
	for n := 1; lines.Scan(); n++ {
		line := inputText{text: lines.Text(), place: fmt.Sprint("line ", n)}
		if n == 1 {
			line.text = strings.TrimPrefix(line.text, "\uFEFF")
		}
		if f.asJSON && strings.TrimSpace(line.text) == "" {
			continue
		} else if f.asJSON {
			line.text, line.err = parseString(line.text)
		}
		if !send(line) {
			return
		}
	}
	if err := lines.Err(); err != nil {
		send(inputText{place: "standard input", err: err})
	}
}

func parseString(line string) (string, error) {
	if !utf8.ValidString(line) {
		return "", errors.New("it is not UTF-8") // Package json would put U+FFFD for each such byte.
	}
	var text *string
	if json.Unmarshal([]byte(line), &text) != nil || text == nil {
		return "", fmt.Errorf("with --json each line is a JSON string, and %.40q is none", line)
	}
	return *text, nil
}

// eachBatch calls use with the texts in batches.
func (f *textFlags) eachBatch(command *cobra.Command, args []string, use func([]inputText) error) error {
	ctx, stop := context.WithCancel(command.Context())
	defer stop()
	texts := make(chan inputText, batchTexts)
	go f.read(ctx, args, command.InOrStdin(), texts)
	// A program that writes a line and waits must be answered.
	// Other input makes the same batches, and so the same bits, each time.
	patience := time.Duration(math.MaxInt64)
	if info, err := os.Stdin.Stat(); len(args) == 0 && (err != nil || !info.Mode().IsRegular()) {
		patience = pipePatience
	}
	for {
		batch := nextBatch(ctx, texts, patience)
		if len(batch) == 0 || ctx.Err() != nil {
			return ctx.Err()
		}
		last := batch[len(batch)-1]
		if last.err != nil {
			batch = batch[:len(batch)-1]
		}
		if err := use(batch); err != nil {
			return err
		} else if last.err != nil {
			return fmt.Errorf("%s: %w", last.place, last.err)
		}
	}
}

// nextBatch waits for a text, and then for more as long as they keep coming.
func nextBatch(ctx context.Context, texts <-chan inputText, patience time.Duration) (batch []inputText) {
	var silence <-chan time.Time
	for len(batch) < batchTexts {
		select {
		case text, ok := <-texts:
			if !ok {
				return batch
			}
			batch = append(batch, text)
			silence = time.After(patience)
		case <-silence:
			return batch
		case <-ctx.Done():
			return nil
		}
	}
	return batch
}

// printLine prints one text's result. For people, a list is its items with spaces between them.
func (f *textFlags) printLine(command *cobra.Command, result any) error {
	if f.asJSON {
		return json.NewEncoder(command.OutOrStdout()).Encode(result)
	}
	line := fmt.Sprint(result)
	switch result := result.(type) {
	case []int, []float32:
		line = strings.Trim(line, "[]")
	case text.Classification:
		line = fmt.Sprint(printable(result.Label), "\t", result.Score)
	}
	_, err := fmt.Fprintln(command.OutOrStdout(), line)
	return err
}
