// Train teaches a small convolutional network to read handwritten digits, with
// package nn and Adam. It saves a checkpoint after each epoch, and goes on from
// the one that it finds.
//
//	go run ./examples/train -epochs 10 -checkpoint digits.safetensors
//
// WEFT_DEVICE chooses the device.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/weft/weft"
	"github.com/weft/weft/examples/internal/digits"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/nn"
	"github.com/weft/weft/tensor"
)

const (
	batchSize    = 32
	learningRate = 1e-3
	seed         = 1
)

func main() {
	epochs := flag.Int("epochs", 10, "stop after this many passes over the data, counting those in the checkpoint")
	checkpoint := flag.String("checkpoint", "digits.safetensors", "the `file` to resume from and to save to")
	flag.Parse()
	log.SetFlags(0)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if _, err := train(ctx, *epochs, *checkpoint, os.Stdout, os.Stderr); errors.Is(err, context.Canceled) {
		log.Fatal("\ninterrupted; run again to go on from the last whole epoch")
	} else if err != nil {
		log.Fatal(err)
	}
}

// train returns the share of the held-out digits that the network reads rightly.
func train(ctx context.Context, epochs int, checkpoint string, out, progress io.Writer) (accuracy float64, err error) {
	data, err := loadData()
	if err != nil {
		return 0, err
	}
	device, err := weft.Open()
	if err != nil {
		return 0, err
	}
	parameters := nn.NewParameters(device, seed)
	defer func() { err = errors.Join(err, parameters.Close(), device.Close()) }()
	done, err := resume(parameters, checkpoint)
	if err != nil {
		return 0, err
	}
	trainer, err := newTrainer(parameters)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, trainer.Close()) }()
	guess, err := newGuesser(parameters)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, guess.Close()) }()

	_, _ = fmt.Fprintf(out, "training on %s\n", device.Adapter().Name)
	if done > 0 {
		_, _ = fmt.Fprintf(out, "resuming from %s after epoch %d\n", checkpoint, done)
	}
	for epoch := done + 1; epoch <= epochs; epoch++ {
		start := time.Now()
		loss, err := data.learn(ctx, trainer, epoch, progress)
		if err != nil {
			return 0, err
		}
		_, _ = fmt.Fprintf(out, "epoch %d: loss %.4f in %v\n", epoch, loss, time.Since(start).Round(time.Millisecond))
		if err := parameters.Save(checkpoint, map[string]string{"epoch": strconv.Itoa(epoch)}); err != nil {
			return 0, err
		}
	}
	right, err := data.test(ctx, guess)
	if err != nil {
		return 0, err
	}
	accuracy = float64(right) / float64(len(data.heldOut))
	_, err = fmt.Fprintf(out, "held-out digits: %d of %d right (%.1f%%)\n", right, len(data.heldOut), 100*accuracy)
	return accuracy, err
}

// dataset holds every fifth image out of training.
type dataset struct {
	pixels            []float32
	labels            []int32
	training, heldOut []int
}

func loadData() (d dataset, err error) {
	d.pixels, d.labels, err = digits.Load()
	for i := range d.labels {
		if i%5 == 0 {
			d.heldOut = append(d.heldOut, i)
		} else {
			d.training = append(d.training, i)
		}
	}
	return d, err
}

func (d dataset) batch(items []int) (images *tensor.Tensor, labels []int32, err error) {
	const area = digits.Side * digits.Side
	var pixels []float32
	for _, i := range items {
		pixels, labels = append(pixels, d.pixels[i*area:][:area]...), append(labels, d.labels[i])
	}
	images, err = tensor.FromSlice(pixels, len(items), 1, digits.Side, digits.Side)
	return images, labels, err
}

// learn makes one pass, and returns its mean loss. The order depends only on the epoch, so a run
// that resumes ends where an unbroken one would.
func (d dataset) learn(ctx context.Context, trainer *nn.Trainer, epoch int, progress io.Writer) (float64, error) {
	order := slices.Clone(d.training)
	rand.New(rand.NewPCG(2, uint64(epoch))).Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	bar := progressbar.NewOptions(len(order), progressbar.OptionSetWriter(progress), progressbar.OptionClearOnFinish(),
		progressbar.OptionSetDescription(fmt.Sprint("epoch ", epoch)), progressbar.OptionThrottle(100*time.Millisecond))
	total := 0.0
	for items := range slices.Chunk(order, batchSize) {
		images, labels, err := d.batch(items)
		if err != nil {
			return 0, err
		}
		loss, err := trainer.Step(ctx, learningRate, images, tensor.Vector(labels...))
		if err = errors.Join(err, bar.Add(len(items))); err != nil {
			return 0, err
		}
		total += loss * float64(len(items))
	}
	return total / float64(len(order)), nil
}

// test returns how many held-out digits the network reads rightly.
func (d dataset) test(ctx context.Context, guess *graph.Program) (right int, err error) {
	images, labels, err := d.batch(d.heldOut)
	if err != nil {
		return 0, err
	}
	results, err := guess.Run(ctx, images)
	if err != nil {
		return 0, err
	}
	guesses, err := tensor.Values[uint32](results[0])
	for i, digit := range guesses {
		if int32(digit) == labels[i] {
			right++
		}
	}
	return right, err
}
