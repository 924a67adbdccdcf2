package gate

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weft/weft/internal/server/refusal"
)

// maxValues bounds the values in a request, but for tensors' data. Three bytes of JSON may take a hundred in memory.
const maxValues = 1 << 18

// DecodeJSON reads data, which is the whole body if field is empty, into target.
// It refuses unknown and repeated names, and text that is not UTF-8.
func DecodeJSON(data []byte, field string, target any) error {
	options := json.RejectUnknownMembers(true)
	if len(data) > maxValues {
		options = json.JoinOptions(options, json.WithUnmarshalers(valueCounter()))
	}
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), target, options)
	if err == nil {
		return nil
	}
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		return refused
	}
	wrong, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return refusal.Invalid("the body is not valid JSON: %s", strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	field = pathOf(field, wrong.JSONPointer)
	if errors.Is(err, json.ErrUnknownName) {
		return refusal.Field(field, "is not supported")
	}
	return refusal.Field(field, "must be %s", describe(wrong.GoType))
}

func valueCounter() *json.Unmarshalers {
	count := 0
	return json.UnmarshalFromFunc(func(*jsontext.Decoder, any) error {
		count++
		if count > maxValues {
			return refusal.Invalid("the request has more than %d values", maxValues)
		}
		return errors.ErrUnsupported // The value is then read as usual.
	})
}

// pathOf writes a place as OpenAI's errors do: messages[2].role.
func pathOf(path string, pointer jsontext.Pointer) string {
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			path += "[" + token + "]"
		} else {
			path += "." + token
		}
	}
	if path == "" {
		return "the body"
	}
	return strings.TrimPrefix(path, ".")
}

func describe(t reflect.Type) string {
	if t == nil {
		return "of another type"
	}
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Int, reflect.Int64:
		return "a whole number of up to 64 bits, with no point or exponent"
	case reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "an array"
	}
	return "an object"
}

var encoding = json.JoinOptions(json.Deterministic(true), jsontext.AllowInvalidUTF8(true))

// EncodeJSON writes a value, with its maps in order.
func EncodeJSON(value any) ([]byte, error) { return json.Marshal(value, encoding) }

// StreamJSON answers with a value whose text may be too large to hold. JSON must be able to hold all its numbers.
func (c *Call) StreamJSON(value any) error {
	c.Header().Set("Content-Type", "application/json")
	return json.MarshalWrite(c, value, encoding)
}

// WriteJSON answers with a value.
func (c *Call) WriteJSON(status int, value any) error {
	data, err := EncodeJSON(value)
	if err != nil {
		return fmt.Errorf("writing the answer: %w", err)
	}
	c.Header().Set("Content-Type", "application/json")
	c.Header().Set("Content-Length", strconv.Itoa(len(data)))
	c.WriteHeader(status)
	_, err = c.Write(data)
	return err
}
