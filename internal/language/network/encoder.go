package network

import (
	"context"
	"fmt"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// encoderKind is an architecture that reads a whole text at once.
type encoderKind struct {
	prefix            string // of the model's weights in a checkpoint with a head
	countsFromPadding bool
	// body returns each token's state, and head each text's logits from those.
	body func(*encoderBuilder) graph.Expr
	head func(*encoderBuilder, graph.Expr) graph.Expr
}

// encoders holds them by model_type.
var encoders = map[string]encoderKind{
	"bert":        {"bert.", false, bert, bertHead},
	"roberta":     {"roberta.", true, roberta, robertaHead},
	"xlm-roberta": {"roberta.", true, roberta, robertaHead},
	"distilbert":  {"distilbert.", false, distilbert, distilbertHead},
	"mpnet":       {"mpnet.", true, mpnet, mpnetHead},
	"modernbert":  {"model.", false, modernbert, modernbertHead},
}

// encoderBuilder builds a graph for a batch of texts whose tokens lie end to end, with no padding.
// Only attention sees them as rows of equal length.
type encoderBuilder struct {
	*builder
	ids, typeIDs, positions graph.Expr // [tokens]
	cells                   graph.Expr // [tokens]: where each is in the rows
	rowTokens               graph.Expr // [texts, longest]: the token in each cell; past a text's end, its last
	lengths                 graph.Expr // [texts]
	columns                 graph.Expr // [longest]: 0, 1, 2...

	// The ids and type ids that the model has embeddings for. With 0 types, it ignores them.
	vocabulary, types int
}

// Encoder is a compiled encoder. It is safe for concurrent use.
type Encoder struct {
	program           *graph.Program
	snapshots         *snapshots
	firstPosition     int
	vocabulary, types int
	classifies        bool
}

// NewEncoder compiles a checkpoint, with its head if it classifies. Closing the encoder closes the checkpoint.
func NewEncoder(device *weft.Device, c *Checkpoint) (*Encoder, error) {
	if err := c.CheckEncoder(); err != nil {
		return nil, err
	}
	kind := encoders[c.ModelType]
	b := &encoderBuilder{builder: newBuilder(device, c, kind.prefix)}
	b.ids = b.input("ids", "tokens")
	b.typeIDs = b.input("type_ids", "tokens")
	b.positions = b.input("positions", "tokens")
	b.cells = b.input("cells", "tokens")
	b.lengths = b.input("lengths", "texts")
	b.columns = b.input("columns", "longest")
	b.rowTokens = b.input("row_tokens", "texts", "longest")
	output := kind.body(b)
	if c.Classifies() {
		output = kind.head(b, output)
	}
	program, err := b.compile(output)
	if err != nil {
		return nil, err
	}
	return &Encoder{program, c.snapshots, c.firstPosition(), b.vocabulary, b.types, c.Classifies()}, nil
}

func (b *encoderBuilder) embedWords(layer string) graph.Expr {
	b.vocabulary = b.rows(layer)
	return b.embed(layer, b.ids)
}

// attend lets each token attend to those of its own text. bias is optional, and broadcasts to [heads, longest, longest].
func (b *encoderBuilder) attend(q, k, v, bias graph.Expr, heads int) graph.Expr {
	if heads < 1 {
		return b.fail(fmt.Errorf("config.json gives %d heads", heads))
	}
	attention := op.MultiheadAttention{HeadCount: heads, MaskType: op.MaskKeySequenceLength, MaskFilterValue: hidden}
	if rows, isDropped := b.droppedAttention(attention, q, k, v, b.lengths, bias); isDropped {
		return rows
	}
	rows, _, _ := b.g.Attention(graph.AttentionInputs{
		Query: b.inRows(q), Key: b.inRows(k), Value: b.inRows(v),
		Mask: b.lengths, RelativePositionBias: bias,
	}, attention)
	if b.function != nil {
		return rows
	}
	return rows.Flatten(0, 1).Gather(0, b.cells)
}

// inRows returns the tokens' states as [texts, longest, width]. A function has them so throughout.
func (b *encoderBuilder) inRows(x graph.Expr) graph.Expr {
	if b.function != nil {
		return x
	}
	return x.Gather(0, b.rowTokens)
}

// hidden is added to a score to give it no weight. Being finite, it leaves no NaN in a row of padding.
const hidden = -1e30

// distances returns each key's position less each query's, as [longest, longest].
func (b *encoderBuilder) distances() graph.Expr {
	return b.columns.Unsqueeze(0).Sub(b.columns.Unsqueeze(1))
}

// firstTokens returns the state of each text's first token.
func (b *encoderBuilder) firstTokens(x graph.Expr) graph.Expr {
	if b.function != nil {
		return x.Narrow(1, 0, 1).Squeeze(1)
	}
	return x.Gather(0, b.rowTokens.Reduce(op.ReduceMin, 1).Reshape(tensor.Dynamic))
}

// Sequence is the tokens of a text or a pair. There is at least one.
type Sequence struct{ IDs, TypeIDs []int }

// Check returns an error if the model has no embedding for a token, as when its tokenizer is another's.
func (e *Encoder) Check(s Sequence) error {
	if id := slices.Max(s.IDs); id >= e.vocabulary {
		return fmt.Errorf("the tokenizer gives the id %d, but the model has %d tokens", id, e.vocabulary)
	}
	if id := slices.Max(s.TypeIDs); e.types > 1 && id >= e.types {
		return fmt.Errorf("the tokenizer gives the type id %d, but the model has %d types", id, e.types)
	}
	return nil
}

// Takes reports whether a batch of so many texts, with tokens in all, is worth running as one.
// Attention pads the texts to the longest; this lets that add at most a quarter, or a few rows.
func (e *Encoder) Takes(texts, tokens, longest int) bool {
	const fewCells = 64
	return texts*longest-tokens <= max(tokens/4, fewCells)
}

// Run returns each text's logits, or for a model with no head its tokens' states, one after another.
func (e *Encoder) Run(ctx context.Context, batch []Sequence) ([][]float32, error) {
	inputs, err := e.pack(batch)
	if err != nil {
		return nil, err
	}
	outputs, err := e.program.Run(ctx, inputs...)
	if err != nil {
		return nil, err
	}
	values, err := tensor.Values[float32](outputs[0])
	if err != nil {
		return nil, err
	}
	results := make([][]float32, len(batch))
	for i, s := range batch {
		size := outputs[0].Shape()[1]
		if !e.classifies {
			size *= len(s.IDs)
		}
		results[i] = values[:size:size]
		values = values[size:]
	}
	return results, nil
}

// pack returns the graph's inputs.
func (e *Encoder) pack(batch []Sequence) ([]*tensor.Tensor, error) {
	var ids, typeIDs, positions, cells, lengths, columns, rowTokens []int32
	for _, s := range batch {
		lengths = append(lengths, int32(len(s.IDs)))
	}
	for column := range slices.Max(lengths) {
		columns = append(columns, column)
	}
	for text, s := range batch {
		for _, column := range columns {
			rowTokens = append(rowTokens, int32(len(ids))+min(column, lengths[text]-1))
		}
		next := e.firstPosition
		for i, id := range s.IDs {
			ids = append(ids, int32(id))
			typeIDs = append(typeIDs, int32(s.TypeIDs[i]))
			cells = append(cells, int32(text*len(columns)+i))
			if padding := e.firstPosition - 1; id == padding {
				positions = append(positions, int32(padding)) // It was typed in the text.
			} else {
				positions = append(positions, int32(next))
				next++
			}
		}
	}
	var inputs []*tensor.Tensor
	for _, values := range [][]int32{ids, typeIDs, positions, cells, lengths, columns} {
		inputs = append(inputs, tensor.Vector(values...))
	}
	rows, err := tensor.FromSlice(rowTokens, len(batch), len(columns))
	return append(inputs, rows), err
}

// Close frees the model.
func (e *Encoder) Close() error {
	if err := e.program.Close(); err != nil {
		return err
	}
	return e.snapshots.close()
}
