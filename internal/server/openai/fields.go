package openai

import (
	"bytes"
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/internal/server/refusal"
)

// otherFields are those of a request that weft does not act on. None that would change the answer is let through.
type otherFields map[string]jsontext.Value

// labelFields say who asks, or how OpenAI should route and bill. No value of theirs changes an answer.
var labelFields = []string{
	"user", "safety_identifier", "metadata", "service_tier", "prompt_cache_key", "prompt_cache_retention",
	"prompt_cache_options", "parallel_tool_calls", "include_obfuscation",
}

// idleValues are those with which a field asks for nothing. Many clients always send them. Null is one for any field.
var idleValues = map[string][]string{
	"annotations":     {`[]`},
	"best_of":         {`1`},
	"echo":            {`false`},
	"function_call":   {`"none"`, `"auto"`},
	"functions":       {`[]`},
	"logit_bias":      {`{}`},
	"modalities":      {`["text"]`},
	"response_format": {`{"type":"text"}`},
	"store":           {`false`},
	"suffix":          {`""`},
	"tool_calls":      {`[]`},
	"tool_choice":     {`"none"`, `"auto"`},
	"tools":           {`[]`},
}

// check takes the path of the fields' object, with a dot after it unless it is empty.
func (f otherFields) check(path string) error {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		value := f[name]
		if isAbsent(value) || slices.Contains(labelFields, name) {
			continue
		}
		idle := idleValues[name]
		if idle == nil {
			return refusal.Field(path+name, "is not supported")
		}
		if value.Compact() != nil || !slices.Contains(idle, string(value)) {
			return refusal.Field(path+name, "is not supported, other than as %s", idle[0])
		}
	}
	return nil
}

// readRequest decodes the body into request, of which others is a part.
func readRequest(c *gate.Call, request any, others *otherFields) error {
	body, err := c.ReadBody()
	if err != nil {
		return err
	}
	if err := c.ReserveJSON(body); err != nil {
		return err
	}
	if err := gate.DecodeJSON(body, "", request); err != nil {
		return err
	}
	return others.check("")
}

func isAbsent(value jsontext.Value) bool { return len(value) == 0 || value.Kind() == 'n' }

// itemKind returns the kind of an array's first item, or 0 for any other value.
func itemKind(value jsontext.Value) jsontext.Kind {
	if value.Kind() != '[' {
		return 0
	}
	return jsontext.Value(bytes.TrimSpace(value[1:])).Kind()
}

// readStrings takes one string, or an array of them.
func readStrings(value jsontext.Value, field string) ([]string, error) {
	switch value.Kind() {
	case '"':
		var one string
		err := gate.DecodeJSON(value, field, &one)
		return []string{one}, err
	case '[':
		return readItems[string](value, field)
	}
	return nil, refusal.Field(field, "must be a string or an array of strings")
}

// readItems reads an array. It refuses null, which would pass for an empty text or for token 0.
func readItems[T any](value jsontext.Value, field string) ([]T, error) {
	var given []*T
	if err := gate.DecodeJSON(value, field, &given); err != nil {
		return nil, err
	}
	items := make([]T, len(given))
	for i, item := range given {
		if item == nil {
			return nil, refusal.Field(itemOf(field, i), "must not be null")
		}
		items[i] = *item
	}
	return items, nil
}

func itemOf(field string, index int) string { return field + "[" + strconv.Itoa(index) + "]" }

// checkRange accepts a field that is absent.
func checkRange[T int | float64](field string, value *T, least, most T) error {
	if value != nil && (*value < least || *value > most) {
		return refusal.Field(field, "is %v; it must be from %v to %v", *value, least, most)
	}
	return nil
}
