// Package digits holds 1,797 handwritten digits of 8 by 8 pixels, for the examples to learn from.
//
// They are the test part of "Optical Recognition of Handwritten Digits" by Ethem
// Alpaydin and Cenk Kaynak (UCI Machine Learning Repository, CC BY 4.0), in the
// file that scikit-learn carries.
package digits

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/csv"
	"strconv"
)

// Side is the width and the height of an image.
const Side = 8

//go:embed digits.csv.gz
var file []byte

// Load returns Side*Side pixels for each image, from 0 for paper to 1 for ink, and each image's digit.
func Load() (pixels []float32, labels []int32, err error) {
	text, err := gzip.NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, nil, err
	}
	rows, err := csv.NewReader(text).ReadAll()
	if err != nil {
		return nil, nil, err
	}
	for _, row := range rows {
		for column, cell := range row {
			n, err := strconv.Atoi(cell)
			if err != nil {
				return nil, nil, err
			} else if column < Side*Side {
				pixels = append(pixels, float32(n)/16)
			} else {
				labels = append(labels, int32(n))
			}
		}
	}
	return pixels, labels, nil
}
