package main

import (
	"bytes"
	"encoding/binary"
	"image"
	_ "image/gif"
	_ "image/jpeg"
	_ "image/png"
	"os"

	_ "golang.org/x/image/bmp"
	"golang.org/x/image/draw"
	_ "golang.org/x/image/tiff"
	_ "golang.org/x/image/webp"
)

// The model saw the middle of each picture, with ImageNet's colour statistics taken out.
const resized, side = 256, 224

var (
	mean      = [3]float32{0.485, 0.456, 0.406}
	deviation = [3]float32{0.229, 0.224, 0.225}
)

// readPixels returns a picture's three planes as the model takes them.
func readPixels(path string) ([]float32, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	picture, _, err := image.Decode(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	return pixels(picture, orientationOf(file)), nil
}

// pixels returns the planes of the picture's middle, turned upright. What is transparent is white.
func pixels(picture image.Image, orientation int) []float32 {
	bounds := picture.Bounds()
	shorter := min(bounds.Dx(), bounds.Dy())
	corner := bounds.Min.Add(bounds.Size().Sub(image.Pt(shorter, shorter)).Div(2))
	square := image.Rect(0, 0, shorter, shorter).Add(corner)

	middle := image.NewRGBA(image.Rect(0, 0, side, side))
	draw.Draw(middle, middle.Rect, image.White, image.Point{}, draw.Src)
	draw.CatmullRom.Scale(middle, middle.Rect.Inset((side-resized)/2), picture, square, draw.Over, nil)

	planes := make([]float32, 0, 3*side*side)
	for channel := range 3 {
		for y := range side {
			for x := range side {
				shade := middle.Pix[middle.PixOffset(storedAt(x, y, orientation))+channel]
				planes = append(planes, (float32(shade)/255-mean[channel])/deviation[channel])
			}
		}
	}
	return planes
}

// storedAt returns where a pixel of the upright square lies in a file of an Exif orientation, from 1 to 8.
func storedAt(x, y, orientation int) (int, int) {
	if orientation >= 5 && orientation <= 8 {
		x, y = y, x
	}
	switch orientation {
	case 2, 8:
		return side - 1 - x, y
	case 3, 7:
		return side - 1 - x, side - 1 - y
	case 4, 6:
		return x, side - 1 - y
	}
	return x, y
}

// orientationOf returns how a camera was held for a JPEG file, or 0. Phones do not turn the pixels, but note this.
func orientationOf(file []byte) int {
	const exifSegment, startOfScan = 0xe1, 0xda
	rest, isJPEG := bytes.CutPrefix(file, []byte{0xff, 0xd8})
	for isJPEG && len(rest) >= 4 && rest[1] != startOfScan {
		end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		if end < 4 || end > len(rest) {
			break
		}
		if tiff, ok := bytes.CutPrefix(rest[4:end], []byte("Exif\x00\x00")); ok && rest[1] == exifSegment {
			return orientationTag(tiff)
		}
		rest = rest[end:]
	}
	return 0
}

// orientationTag looks in the first directory of the TIFF structure that Exif uses.
func orientationTag(tiff []byte) int {
	const headerBytes, entryBytes, valueAt, orientation = 8, 12, 8, 0x112
	if len(tiff) < headerBytes {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	start := int64(order.Uint32(tiff[4:]))
	if start+2 > int64(len(tiff)) {
		return 0
	}
	entries := tiff[start+2:]
	for range min(int(order.Uint16(tiff[start:])), len(entries)/entryBytes) {
		if order.Uint16(entries) == orientation {
			return int(order.Uint16(entries[valueAt:]))
		}
		entries = entries[entryBytes:]
	}
	return 0
}
