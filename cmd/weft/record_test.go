package main

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/internal/test/apirecord"
	"github.com/weft/weft/text"
)

func jsonKeys(prefix string, t reflect.Type) (keys []string) {
	switch t.Kind() {
	case reflect.Slice:
		return jsonKeys(prefix+"[]", t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" && key != "-" {
				keys = append(keys, jsonKeys(prefix+"."+key, field.Type)...)
			}
		}
		return keys
	}
	return []string{prefix}
}

func TestCommandLineIsRecorded(t *testing.T) {
	var features []string
	for _, command := range newRootCommand().Commands() {
		features = append(features, command.CommandPath())
		command.Flags().VisitAll(func(f *pflag.Flag) {
			features = append(features, fmt.Sprintf("%s --%s %s, by default %q", command.CommandPath(), f.Name, f.Value.Type(), f.DefValue))
			if f.Shorthand != "" {
				features = append(features, fmt.Sprintf("%s -%s is --%s", command.CommandPath(), f.Shorthand, f.Name))
			}
		})
	}
	for command, printed := range map[string]any{"devices": []deviceRow{}, "bench": benchReport{}, "ops": []directml.Type{}} {
		features = append(features, jsonKeys("weft "+command+" prints the JSON key ", reflect.TypeOf(printed))...)
	}
	features = append(features, jsonKeys("weft classify prints the JSON key ", reflect.TypeFor[text.Classification]())...)
	features = append(features, jsonKeys("weft bench --new-tokens prints the JSON key ", reflect.TypeFor[tokenReport]())...)
	apirecord.Check(t, "../../api/cli.txt", features)
}
