package apirecord

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var (
	cComments     = regexp.MustCompile(`(?s)/\*.*?\*/`)
	cDeclarations = regexp.MustCompile(`(?m)^(typedef [^;{]*\{[^}]*\}[^;]*|(typedef|const|weft_)[^;]*);`)
	cEnumerators  = regexp.MustCompile(`(WEFT_\w+)(?: = (\d+))?`)
)

// A struct is one line, since a new field changes its size. An enumeration may grow.
func TestC(t *testing.T) {
	header, err := os.ReadFile("../../../capi/weft.h")
	if err != nil {
		t.Fatal(err)
	}
	var features []string
	for _, declaration := range cDeclarations.FindAllString(cComments.ReplaceAllString(string(header), ""), -1) {
		words := strings.Fields(declaration)
		if declaration = strings.Join(words, " "); words[1] != "enum" {
			features = append(features, declaration)
			continue
		}
		value := -1
		for _, match := range cEnumerators.FindAllStringSubmatch(declaration, -1) {
			if value++; match[2] != "" {
				value, _ = strconv.Atoi(match[2])
			}
			features = append(features, fmt.Sprintf("enum %s: %s = %d", words[2], match[1], value))
		}
	}
	Check(t, "../../../api/c.txt", features)
}
