package shader

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/weft/weft/internal/userkernel/spirvreader"
)

// slangReflection is the part of Slang's report that says what typed buffers hold, which its modules leave out.
type slangReflection struct {
	Parameters []struct {
		Name string
		Type struct {
			BaseShape  string
			ResultType slangType
		}
	}
}

type slangType struct {
	ScalarType   string
	ElementCount int
	ElementType  *slangType
}

// format returns the format that stores the type as it is, such as rgba32f.
func (t slangType) format() string {
	channels := 1
	if t.ElementType != nil {
		channels, t = min(t.ElementCount, 4), *t.ElementType
	}
	kind := strings.TrimRight(t.ScalarType, "0123456789")
	return "rgba"[:channels] + t.ScalarType[len(kind):] + map[string]string{"float": "f", "int": "i", "uint": "ui"}[kind]
}

// noteFormats returns Slang's module with a note of each typed buffer's format.
func (c *compilation) noteFormats(code []byte) ([]byte, error) {
	text, err := os.ReadFile(c.reflection())
	var report slangReflection
	if err = errors.Join(err, json.Unmarshal(text, &report)); err != nil {
		return nil, fmt.Errorf("reading Slang's reflection: %w", err)
	}
	for _, p := range report.Parameters {
		if p.Type.BaseShape == "textureBuffer" && err == nil {
			code, err = spirvreader.NoteFormat(code, p.Name, p.Type.ResultType.format())
		}
	}
	return code, err
}
