package weft_test

import (
	"fmt"
	"image"
	"log"

	"github.com/weft/weft"
)

func ExampleTexture() {
	device, err := weft.Open()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = device.Close() }()
	picture := &image.Gray{Pix: []uint8{0, 51}, Stride: 2, Rect: image.Rect(0, 0, 2, 1)}
	texture, err := device.NewTexture(weft.Texture{Format: "r32f", Levels: 2, Data: picture})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = texture.Close() }()
	texels, err := texture.Tensor()
	if err != nil {
		log.Fatal(err)
	}
	values, _ := texels.Float64s()
	fmt.Printf("%v %.1f, and %d bytes with its next level\n", texels.Shape(), values, texture.Bytes())
	// Output: [1 2 1] [0.0 0.2], and 12 bytes with its next level
}
