// Filter finds the edges in a picture with a job graph: host jobs, two kernels
// written in Go, and built-in operators that stretch the contrast.
//
//	go run ./examples/filter photo.jpg edges.png
package main

//go:generate go run github.com/weft/weft/cmd/weft gen

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/draw"
	_ "image/jpeg"
	"image/png"
	"log"
	"math"
	"os"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/job"
	"github.com/weft/weft/op"
	"github.com/weft/weft/shader"
	"github.com/weft/weft/tensor"
)

type size struct{ width, height int }

// at returns the index of a pixel, or of the nearest one inside the picture.
func (s size) at(x, y int) int { return min(max(y, 0), s.height-1)*s.width + min(max(x, 0), s.width-1) }

//weft:kernel 16 8
func blur(t shader.Thread, s size, grey []uint8, smooth []float32) {
	x, y, sum := t.Global.X, t.Global.Y, 0
	if x >= s.width || y >= s.height {
		return
	}
	weights := [3]int{1, 2, 1}
	for i, across := range weights {
		for j, down := range weights {
			sum += across * down * int(grey[s.at(x+i-1, y+j-1)])
		}
	}
	smooth[s.at(x, y)] = float32(sum) / 16
}

//weft:kernel 16 8
func gradient(t shader.Thread, s size, smooth, slope []float32) {
	if x, y := t.Global.X, t.Global.Y; x < s.width && y < s.height {
		dx, dy := smooth[s.at(x+1, y)]-smooth[s.at(x-1, y)], smooth[s.at(x, y+1)]-smooth[s.at(x, y-1)]
		slope[s.at(x, y)] = float32(math.Sqrt(float64(dx*dx + dy*dy)))
	}
}

// stretch returns the operator that scales values so that the largest is 255, as bytes.
func stretch(device *weft.Device, count int) (*weft.Operator, error) {
	g := graph.New(device)
	x := g.Input("slope", tensor.Describe(tensor.Float32, count))
	return g.Operator(x.Div(x.Reduce(op.ReduceMax).Offset(1e-6)).Scale(255).Round(op.HalvesToNearestEven).Cast(tensor.Uint8))
}

func edges(ctx context.Context, device *weft.Device, picture image.Image) (_ *image.Gray, err error) {
	s := size{picture.Bounds().Dx(), picture.Bounds().Dy()}
	count, result := s.width*s.height, image.NewGray(image.Rect(0, 0, s.width, s.height))
	blurring, err := newBlurKernel(device)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, blurring.Close()) }()
	sloping, err := newGradientKernel(device)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, sloping.Close()) }()
	stretching, err := stretch(device, count)
	if err != nil {
		return nil, err
	}

	g := job.New(device)
	grey := job.TransientOf[uint8](g, "grey", count)
	smooth := job.TransientOf[float32](g, "smooth", count)
	slope := job.TransientOf[float32](g, "slope", count)
	shown := g.Transient("shown", stretching.Outputs()[0].Bytes())
	g.Func("load", func(_ context.Context, pixels []uint8) error {
		draw.Draw(&image.Gray{Pix: pixels, Stride: s.width, Rect: result.Rect}, result.Rect, picture, picture.Bounds().Min, draw.Src)
		return nil
	}, grey.Create())
	g.Kernel("blur", blurring.Kernel, blurring.Groups(s.width, s.height), blurring.Args(s, grey.Read(), smooth.Create()))
	g.Kernel("gradient", sloping.Kernel, sloping.Groups(s.width, s.height), sloping.Args(s, smooth.Read(), slope.Create()))
	g.Program("stretch", stretching, slope.Read(), shown.Create())
	g.Func("keep", func(_ context.Context, pixels []uint8) error { copy(result.Pix, pixels); return nil }, shown.Read())
	plan, err := g.Compile(ctx)
	if err != nil {
		return nil, err
	}
	return result, errors.Join(plan.Run(ctx), plan.Close())
}

func run(from, to string) (err error) {
	file, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	picture, _, err := image.Decode(bytes.NewReader(file))
	if err != nil {
		return fmt.Errorf("%s must be a PNG or a JPEG: %w", from, err)
	}
	device, err := weft.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	result, err := edges(context.Background(), device, picture)
	if err != nil {
		return err
	}
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, result); err != nil {
		return err
	}
	return os.WriteFile(to, encoded.Bytes(), 0o666)
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: filter PICTURE EDGES.png")
	} else if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}
