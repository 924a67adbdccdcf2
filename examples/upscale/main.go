// Upscale doubles a picture's size: a shader enlarges it through a sampler, a network of
// operators sharpens that, and a second shader encodes the result. All of it stays on the device.
//
//	go run ./examples/upscale photo.jpg larger.png
package main

//go:generate go run github.com/weft/weft/cmd/weft gen

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	_ "image/jpeg"
	"image/png"
	"log"
	"os"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/op"
	"github.com/weft/weft/shader"
	"github.com/weft/weft/tensor"
)

const (
	factor   = 2
	channels = 4
)

// resample fills one texture from another, whatever their sizes and formats.
//
//weft:kernel 16 8
func resample(t shader.Thread, from shader.Texture2D[float32], s shader.Sampler, to shader.Texture2D[float32]) {
	width, height := to.Size()
	centre := shader.Float2{X: float32(t.Global.X) + 0.5, Y: float32(t.Global.Y) + 0.5}
	at := centre.Div(shader.Float2{X: float32(width), Y: float32(height)})
	to.Store(t.Global.X, t.Global.Y, from.Sample(s, at, 0))
}

// sharpen takes and gives [height, width, channels]. It adds back what a blur takes
// away, but keeps each pixel within its neighbours' range, so that edges get no halo.
// A trained network would take its place in the same way.
func sharpen(g *graph.Graph, texels graph.Expr) (graph.Expr, error) {
	blur, err := tensor.FromSlice([]float32{1, 2, 1, 2, 4, 2, 1, 2, 1}, 1, 1, 3, 3)
	if err != nil {
		return graph.Expr{}, err
	}
	planes := texels.Transpose(2, 0, 1).Unsqueeze(1)
	padded := planes.Pad(op.Padding{PaddingMode: op.PadEdge, StartPadding: []int{0, 0, 1, 1}, EndPadding: []int{0, 0, 1, 1}})
	blurred := padded.Convolution(g.Constant(blur).Scale(1.0/16), graph.None(), op.Convolution{})
	sharp := planes.Add(planes.Sub(blurred).Scale(2))
	neighbours := op.MaxPooling{WindowSize: []int{3, 3}}
	highest := padded.MaxPooling(neighbours)
	lowest := padded.Scale(-1).MaxPooling(neighbours).Scale(-1)
	return sharp.Min(highest).Max(lowest).Squeeze(1).Transpose(1, 2, 0), nil
}

func upscale(ctx context.Context, device *weft.Device, picture image.Image) (_ image.Image, err error) {
	k, err := newResampleKernel(device)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, k.Close()) }()
	pixels, err := weft.Texture{Format: "rgba8_srgb", Data: picture}.Tensor()
	if err != nil {
		return nil, err
	}
	size := picture.Bounds().Size().Mul(factor)
	groups := k.Groups(size.X, size.Y)

	// As sRGB, texels are decoded when they are read and encoded when they are written. The work between is on light itself.
	g := graph.New(device)
	small := weft.Texture{Format: "rgba8_srgb", Data: g.Input("pixels", pixels.Desc())}
	large := g.Dispatch(k.Kernel, groups, k.Args(small, "linear,clamp", tensor.Describe(tensor.Float32, size.Y, size.X, channels)))["to"]
	sharp, err := sharpen(g, large)
	if err != nil {
		return nil, err
	}
	encoded := weft.Texture{Format: "rgba8_srgb", Width: size.X, Height: size.Y}
	program, err := g.Compile(g.Dispatch(k.Kernel, groups, k.Args(sharp, "point", encoded))["to"])
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, program.Close()) }()
	results, err := program.Run(ctx, pixels)
	if err != nil {
		return nil, err
	}
	encoded.Data = results[0]
	return encoded.Image()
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
	result, err := upscale(context.Background(), device, picture)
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
		log.Fatal("usage: upscale PICTURE LARGER.png")
	} else if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}
