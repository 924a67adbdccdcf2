// Mandelbrot draws the Mandelbrot set with a kernel written in Go, and saves it as a PNG.
//
//	go run ./examples/mandelbrot -o mandelbrot.png
package main

//go:generate go run github.com/weft/weft/cmd/weft gen

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"image"
	"image/png"
	"log"
	"math"
	"os"

	"github.com/weft/weft"
	"github.com/weft/weft/shader"
)

type view struct {
	width, height    int
	left, top, scale float32
}

// escape returns how many steps a point takes to leave the circle of radius 2, or limit.
func escape(cx, cy float32, limit int) int {
	var x, y float32
	for steps := range limit {
		if x*x+y*y > 4 {
			return steps
		}
		x, y = x*x-y*y+cx, 2*x*y+cy
	}
	return limit
}

// draw gives each pixel its red, green, blue and alpha bytes, from the lowest up.
//
//weft:kernel 16 16
func draw(t shader.Thread, v view, pixels []uint32) {
	const limit, opaque = 500, 0xff << 24
	x, y := t.Global.X, t.Global.Y
	if x >= v.width || y >= v.height {
		return
	}
	color := uint32(opaque)
	if steps := escape(v.left+float32(x)*v.scale, v.top+float32(y)*v.scale, limit); steps < limit {
		shade := float32(math.Sqrt(float64(float32(steps) / limit)))
		color |= uint32(255*min(2*shade, 1)) | uint32(255*shade)<<8 | uint32(255*min(4*shade, 1-shade))<<16
	}
	pixels[y*v.width+x] = color
}

func wholeSet(width int) view { return view{width, width * 3 / 4, -2.3, -1.2, 3.2 / float32(width)} }

func render(ctx context.Context, device *weft.Device, v view) (_ *image.RGBA, err error) {
	kernel, err := newDrawKernel(device)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, kernel.Close()) }()
	picture := image.NewRGBA(image.Rect(0, 0, v.width, v.height))
	// kernel.Run takes a []uint32. Through Args, the kernel fills the picture's own bytes.
	return picture, kernel.Kernel.Run(ctx, kernel.Groups(v.width, v.height), kernel.Args(v, picture.Pix))
}

func run(width int, path string) (err error) {
	if width < 2 || width > 16384 {
		return errors.New("the width must be from 2 to 16384")
	}
	device, err := weft.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	picture, err := render(context.Background(), device, wholeSet(width))
	if err != nil {
		return err
	}
	var file bytes.Buffer
	if err := png.Encode(&file, picture); err != nil {
		return err
	}
	log.Printf("drew %s on %v", path, device.Adapter())
	return os.WriteFile(path, file.Bytes(), 0o666)
}

func main() {
	log.SetFlags(0)
	width, path := flag.Int("width", 1600, "pixels across"), flag.String("o", "mandelbrot.png", "the file to write")
	flag.Parse()
	if err := run(*width, *path); err != nil {
		log.Fatal(err)
	}
}
