// Finetune adapts a pretrained model to your texts, and saves a folder that weft and transformers both load.
// An encoder learns to classify them, and a decoder to continue them.
//
//	go run ./examples/finetune -data examples/finetune/testdata/requests.jsonl -out requests
//	go run ./examples/finetune -model hf://HuggingFaceTB/SmolLM2-135M-Instruct -lora 8 -rate 1e-3 \
//		-data examples/finetune/testdata/chats.jsonl -out brief
//
// A run that is stopped goes on from its last checkpoint. WEFT_DEVICE chooses the device.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/schollz/progressbar/v3"

	"github.com/weft/weft"
	"github.com/weft/weft/nn"
	"github.com/weft/weft/text"
)

// recipe is all that decides the result. A checkpoint serves only the recipe that made it.
type recipe struct {
	model                      string
	steps, batch, length, rank int
	rate                       float64
	precision                  string
	seed                       uint64
	inOrder, noDropout         bool
}

type settings struct {
	recipe
	data, out string
	saveEvery int
}

func main() {
	var s settings
	flag.StringVar(&s.model, "model", "hf://distilbert/distilbert-base-uncased", "a folder or a repository of the hub")
	flag.StringVar(&s.data, "data", "", `a JSON Lines file: {"text", "label"} for an encoder, {"text"} or {"messages"} for a decoder`)
	flag.StringVar(&s.out, "out", "finetuned", "the `folder` for the model and its checkpoint")
	flag.IntVar(&s.steps, "steps", 40, "how many batches to learn from")
	flag.IntVar(&s.batch, "batch", 8, "texts in a batch")
	flag.IntVar(&s.length, "length", 256, "tokens of a text, after which it is cut off")
	flag.IntVar(&s.rank, "lora", 0, "the `rank` of LoRA on every linear layer; with 0, all weights are trained")
	flag.Float64Var(&s.rate, "rate", 5e-5, "the highest learning rate; LoRA wants about 1e-3")
	flag.StringVar(&s.precision, "precision", "float32", "float32 or bfloat16")
	flag.Uint64Var(&s.seed, "seed", 1, "of the new weights, of dropout and of the order of the texts")
	flag.BoolVar(&s.inOrder, "in-order", false, "do not shuffle the texts")
	flag.BoolVar(&s.noDropout, "no-dropout", false, "leave out the dropout that the model's config.json asks for")
	flag.IntVar(&s.saveEvery, "save-every", 200, "steps between checkpoints")
	flag.Parse()
	log.SetFlags(0)
	if s.data == "" || s.steps < 0 || s.rank < 0 || min(s.batch, s.saveEvery) < 1 || s.length < 2 || flag.NArg() > 0 {
		log.Print("-data is required, -length must be at least 2, and the other counts must be positive")
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := finetune(ctx, s, os.Stdout, os.Stderr)
	stop()
	if errors.Is(err, context.Canceled) {
		log.Fatal("\ninterrupted; run again to go on")
	} else if err != nil {
		log.Fatal(err)
	}
}

// finetune writes each step's loss to out, and draws a bar on progress.
func finetune(ctx context.Context, s settings, out, progress io.Writer) (err error) {
	model, err := text.LoadPretrained(ctx, s.model, progress)
	if err != nil {
		return err
	}
	data, err := readData(ctx, s.data, model, min(s.length, model.MaxTokens()))
	if err != nil {
		return err
	}
	if model.Task() != text.Generating {
		if err := model.AddClassifier(data.labels, s.seed); err != nil {
			return err
		}
	}
	device, err := weft.Open()
	if err != nil {
		return err
	}
	parameters := nn.NewParameters(device, s.seed)
	defer func() { err = errors.Join(err, parameters.Close(), device.Close()) }()
	checkpoint := checkpoint{filepath.Join(s.out, "checkpoint", "training.safetensors"), fmt.Sprintf("%+v %x", s.recipe, data.digest)}
	if err := checkpoint.resume(parameters, s.out); err != nil {
		return err
	}
	adaptation := &adaptation{model: model, lora: nn.LoRA{Rank: s.rank}, noDropout: s.noDropout}
	trainer, err := adaptation.newTrainer(parameters, weft.Precision(s.precision))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, trainer.Close()) }()

	bar := progressbar.NewOptions(max(s.steps, 1), progressbar.OptionSetWriter(progress), progressbar.OptionShowCount())
	for step := parameters.Batches(); step < s.steps && err == nil; step++ {
		err = s.learn(ctx, trainer, data, step, func(loss float64) error {
			bar.Describe(fmt.Sprintf("loss %.4f", loss))
			clearErr := bar.Clear()
			_, err := fmt.Fprintf(out, "step %d: loss %.6f\n", step+1, loss)
			return errors.Join(clearErr, err, bar.Set(step+1))
		})
		if err == nil && (step+1)%s.saveEvery == 0 {
			err = checkpoint.save(parameters)
		}
	}
	if err == nil || errors.Is(err, context.Canceled) {
		err = errors.Join(err, checkpoint.save(parameters))
	}
	if err != nil {
		return err
	}
	if err := errors.Join(adaptation.merge(ctx, parameters), bar.Clear()); err != nil {
		return err
	}
	return model.Save(s.out)
}

// learn takes one step. The rate rises over the first tenth of the steps, and then falls towards 0.
func (r recipe) learn(ctx context.Context, trainer *nn.Trainer, data *dataset, step int, report func(loss float64) error) error {
	inputs, err := data.inputs(r.itemsOf(step, len(data.items)))
	if err != nil {
		return err
	}
	warmUp := r.steps/10 + 1
	share := min(float64(step+1)/float64(warmUp), float64(r.steps-step)/float64(r.steps+1-warmUp))
	loss, err := trainer.Step(ctx, r.rate*share, inputs...)
	if err != nil {
		return err
	}
	if math.IsNaN(loss) || math.IsInf(loss, 0) {
		return fmt.Errorf("the loss of step %d is %v, so training has diverged; try a lower -rate", step+1, loss)
	}
	return report(loss)
}

type checkpoint struct{ path, recipe string }

// resume loads the checkpoint if there is one. Without one, it refuses a folder that holds a model already.
func (c checkpoint) resume(parameters *nn.Parameters, folder string) error {
	metadata, err := parameters.Load(c.path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Join(folder, "config.json")); err == nil {
			return fmt.Errorf("%s holds a model already; choose another -out", folder)
		}
		return os.MkdirAll(filepath.Dir(c.path), 0o777)
	}
	if err == nil && metadata["recipe"] != c.recipe {
		settings, _, _ := strings.Cut(metadata["recipe"], "} ")
		return fmt.Errorf("%s is of other data or other settings, %s}; choose another -out", c.path, settings)
	}
	return err
}

func (c checkpoint) save(parameters *nn.Parameters) error {
	return parameters.Save(c.path, map[string]string{"recipe": c.recipe})
}
