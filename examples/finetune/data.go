package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/weft/weft/tensor"
	"github.com/weft/weft/text"
	"github.com/weft/weft/tokenizer"
)

// record is a line of the data.
type record struct {
	Text     string
	Label    any // a string, a number or a bool
	Messages []tokenizer.Message
}

// item is a record as tokens.
type item struct {
	ids   []int
	label string
	// prompt is how many of the ids a decoder is not taught to predict.
	prompt int
}

type dataset struct {
	items   []item
	labels  []string // none for a decoder
	longest int      // that the model takes
	digest  [sha256.Size]byte
}

func readData(ctx context.Context, path string, model *text.Pretrained, length int) (*dataset, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	d := &dataset{longest: length, digest: sha256.Sum256(file)}
	for number, line := range bytes.Split(bytes.TrimPrefix(file, []byte("\ufeff")), []byte("\n")) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		parsed, err := parse(ctx, line, model, length)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, number+1, err)
		}
		d.items = append(d.items, parsed)
		if parsed.label != "" && !slices.Contains(d.labels, parsed.label) {
			d.labels = append(d.labels, parsed.label)
		}
	}
	slices.Sort(d.labels)
	if len(d.items) == 0 || len(d.labels) == 1 {
		return nil, fmt.Errorf("%s has no texts, or only one label", path)
	}
	return d, nil
}

func parse(ctx context.Context, line []byte, model *text.Pretrained, length int) (item, error) {
	var r record
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.UseNumber()
	if err := decoder.Decode(&r); err != nil {
		return item{}, err
	}
	if len(bytes.TrimSpace(line[decoder.InputOffset():])) > 0 {
		return item{}, errors.New("there is more after the record; each needs a line of its own")
	}
	switch r.Label.(type) {
	case []any, map[string]any:
		return item{}, errors.New(`its "label" must be one string, number or bool`)
	}
	generates := model.Task() == text.Generating
	if generates && len(r.Messages) > 0 {
		return parseChat(ctx, r.Messages, model, length)
	}
	encoding, err := model.Tokenizer().Encode(r.Text, tokenizer.WithTruncation(length))
	switch {
	case err != nil:
		return item{}, err
	case generates && len(encoding.IDs) > 1:
		return item{ids: encoding.IDs, prompt: 1}, nil
	case generates:
		return item{}, errors.New(`it needs "messages", or a "text" of at least two tokens`)
	case r.Text == "" || len(encoding.IDs) == 0 || r.Label == nil || r.Label == "":
		return item{}, errors.New(`it needs a "text" and a "label"`)
	}
	return item{ids: encoding.IDs, label: fmt.Sprint(r.Label)}, nil
}

// parseChat teaches only the last answer, and the token that ends it.
func parseChat(ctx context.Context, messages []tokenizer.Message, model *text.Pretrained, length int) (item, error) {
	answer := messages[len(messages)-1]
	if answer.Role != "assistant" || len(messages) < 2 {
		return item{}, errors.New("the last message must be the assistant's answer to the others")
	}
	tokens := model.Tokenizer()
	prompt, err := tokens.EncodeChat(ctx, messages[:len(messages)-1])
	if err != nil {
		return item{}, err
	}
	if len(prompt) >= length {
		return item{}, fmt.Errorf("it has %d tokens before the answer, and -length or the model allows %d", len(prompt), length)
	}
	// The template's way of ending an answer shows in a chat that goes on.
	longer, err := tokens.EncodeChat(ctx, append(messages, tokenizer.Message{Role: "user", Content: "?"}))
	if err != nil {
		return item{}, err
	}
	encoding, err := tokens.Encode(answer.Content, tokenizer.WithoutSpecialTokens())
	if err != nil {
		return item{}, err
	}
	ids := slices.Concat(prompt, encoding.IDs)
	following := longer[min(len(prompt), len(longer)):]
	if end := slices.IndexFunc(following, tokens.IsSpecial); end >= 0 {
		ids = append(ids, following[end])
	}
	return item{ids: ids[:min(len(ids), length)], prompt: len(prompt)}, nil
}

// itemsOf returns the numbers of a step's items. They depend only on the recipe, so a run that resumes takes the same.
func (r recipe) itemsOf(step, count int) (numbers []int) {
	var order []int
	for position := step * r.batch; position < (step+1)*r.batch; position++ {
		if r.inOrder {
			numbers = append(numbers, position%count)
			continue
		}
		if order == nil || position%count == 0 {
			order = rand.New(rand.NewPCG(r.seed, uint64(position/count))).Perm(count)
		}
		numbers = append(numbers, order[position%count])
	}
	return numbers
}

// inputs returns the padded ids, and then each position's next token, or else the labels and the lengths.
func (d *dataset) inputs(numbers []int) ([]*tensor.Tensor, error) {
	const (
		widthStep = 16 // Few different sizes need few kernels.
		ignored   = -1
	)
	width := 0
	for _, number := range numbers {
		width = max(width, len(d.items[number].ids))
	}
	width = min((width+widthStep-1)/widthStep*widthStep, d.longest)
	ids := make([]int32, len(numbers)*width)
	next := slices.Repeat([]int32{ignored}, len(ids))
	var labels, lengths []int32
	for row, number := range numbers {
		it := d.items[number]
		for i, id := range it.ids {
			ids[row*width+i] = int32(id)
			if i >= max(it.prompt, 1) {
				next[row*width+i-1] = int32(id)
			}
		}
		labels = append(labels, int32(slices.Index(d.labels, it.label)))
		lengths = append(lengths, int32(len(it.ids)))
	}
	padded, err := tensor.FromSlice(ids, len(numbers), width)
	if err != nil || d.labels != nil {
		return []*tensor.Tensor{padded, tensor.Vector(labels...), tensor.Vector(lengths...)}, err
	}
	targets, err := tensor.FromSlice(next, len(numbers), width)
	return []*tensor.Tensor{padded, targets}, err
}
