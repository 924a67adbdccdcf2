package chattemplate

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/test/require"
)

var casesFile = flag.String("cases", "testdata/cases.json.gz", "a file from testdata/write_cases.py")

func TestAgainstTransformers(t *testing.T) {
	// A template has a text for each conversation, or nil where Python raises an error.
	var cases struct {
		Conversations    [][]Message
		Exact, Refusable map[string][]*string
	}
	file := require.Must(os.Open(*casesFile))
	defer file.Close()
	require.NoError(t, json.NewDecoder(require.Must(gzip.NewReader(file))).Decode(&cases))
	counts := map[string]int{}
	check := func(source string, wants []*string, mayRefuse bool) {
		for i, want := range wants {
			in := Input{Messages: cases.Conversations[i], Tokens: map[string]string{"bos_token": "<s>", "eos_token": "</s>"}}
			got, err := Render(t.Context(), source, in)
			switch {
			case want == nil && err != nil && !errors.Is(err, fault.ErrInternal):
				counts["errors in both"]++
			case want == nil:
				t.Errorf("%.200q, conversation %d: got %q and %v; want an error", source, i, got, err)
			case mayRefuse && errors.Is(err, errors.ErrUnsupported):
				counts["refused"]++
			case err != nil || got != *want:
				t.Errorf("%.200q, conversation %d: got %q and %v; want %q", source, i, got, err, *want)
			default:
				counts["equal"]++
			}
		}
	}
	for source, wants := range cases.Exact {
		check(source, wants, false)
	}
	for source, wants := range cases.Refusable {
		check(source, wants, true)
	}
	t.Log(counts)
	if counts["equal"] == 0 {
		t.Error("nothing was compared")
	}
}

func TestRefusalsNameTheForm(t *testing.T) {
	for source, want := range map[string]string{
		"\n{{ 'a'|wordwrap }}":                             "line 2: the filter wordwrap",
		`{{ 'a'.zfill(2) }}`:                               "the method zfill",
		`{{ {}|dictsort(by='value') }}`:                    "dictsort with the argument by",
		`{{ '%s' % 'a' }}`:                                 "a string % a string",
		`{{ 'ﬁ'|upper }}`:                                  "upper of 'ﬁ'",
		`{% for a in 'a' %}{% else %}{% endfor %}`:         "a loop with an else",
		`{{ 1 < 2 < 3 }}`:                                  "a chain of comparisons",
		`{{ strftime_now('%j') }}`:                         "%j in strftime_now",
		`{% call f() %}{% endcall %}`:                      "the statement call",
		`{% include 'a' %}`:                                `the statement "include"`,
		`{% for a in 'a' %}{{ loop.depth }}{% endfor %}`:   "the variable loop",
		`{% set g = [1]|select %}{{ g|first }}{{ g|list}}`: "a generator twice",
		"{{ " + strings.Repeat("(", 1<<16):                 "a tag of more than",
		strings.Repeat("{% if 1 %}", 1<<10):                "a nest of more than",
	} {
		_, err := Render(t.Context(), source, Input{})
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v; want %q in it", source, err, want)
		}
	}
}

func TestRunawayTemplatesEnd(t *testing.T) {
	const (
		loop    = `{% for i in range(99999) %}`
		long    = `{% set s = 'a' * 1000000 %}`
		tooMuch = "too much time or memory"
		// headStart spends nine tenths of the budget at once, for what would be slow to spend it all.
		headStart = `{% set unused = 'a' * 120000000 %}`
	)
	growing := func(first, next, turns string) string {
		return `{% set ns = namespace(x=` + first + `) %}{% for i in range(` + turns + `) %}{% set ns.x = ` + next + ` %}{% endfor %}`
	}
	tree := headStart + growing("'a' * 1000", "[ns.x, ns.x, ns.x]", "30")
	for want, sources := range map[string][]string{
		"200 deep":     {`{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}`},
		"nests values": {growing("1", "[ns.x]", "99") + `{{ ns.x }}`},
		tooMuch: {
			headStart + loop + `{% for j in range(99999) %}{% break %}{% endfor %}{% endfor %}`,
			loop + `{% set unused %}` + strings.Repeat("a", 1<<16) + `{% endset %}{% endfor %}`,
			growing(`'a'`, "ns.x + ns.x", "99"), growing(`[1]`, "ns.x + ns.x", "99"),
			tree + `{{ ns.x }}`, tree + `{{ ns.x == ns.x }}`,
			`{{ range(1000000000000) }}`, `{{ 'a' * 1000000000000 }}`, `{% if 'a' * 9999 * 9999 * 9999 %}{% endif %}`,
			`{{ 'a\nb'|indent(1000000000000) }}`, `{{ [[1]]|tojson(indent=1000000000000) }}`,
			headStart + `{{ '"'` + strings.Repeat("|tojson", 60) + ` }}`,
			long + `{{ s.replace('a', s) }}`, long + `{{ s|replace('', s) }}`, long + `{{ range(99999)|join(s) }}`,
			long + `{% set m = s|safe %}{{ ('{}' * 500).format(` + strings.Repeat("m,", 500) + `) }}`,
			headStart + `{% for i in range(999) %}` + strings.Repeat(`{% set a = b %}`, 1000) + `{% endfor %}`,
			headStart + long + growing("(s + 'b',)", "ns.x + ns.x", "10") + `{{ s.startswith(ns.x) }}`,
			headStart + long + growing("[s]", "ns.x + ns.x", "10") + `{{ ns.x|selectattr('0')|list|length }}`,
			headStart + long + `{{ range(99)|map('trim', s)|list }}`,
			headStart + long + `{% set d = {s: 1} %}{% for i in range(99) %}{{ dict(d)|length }}{% endfor %}`,
			headStart + long + `{% set d = {s: 1} %}{% for i in range(99) %}{{ d == d }}{% endfor %}`,
			long + `{{ (s * 20)|list }}`, long + `{{ (s * 20).split('a') }}`,
			headStart + long + growing("[s]", "ns.x + ns.x", "16") + `{{ ns.x|map('upper')|list }}`,
		},
	} {
		for _, source := range sources {
			if _, err := Render(t.Context(), source, Input{}); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.200s: got %v; want %q in it", source, err, want)
			}
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Render(ctx, loop+`{% endfor %}`, Input{}); !errors.Is(err, context.Canceled) {
		t.Errorf("with an ended context: got %v", err)
	}
}

func TestLongConversationFitsTheBudget(t *testing.T) {
	const source = `{% for m in messages %}{% for later in messages[loop.index:] %}` +
		`{% if later.role == 'user' and later.content.startswith('b') %}b{% endif %}{% endfor %}{{ m.content }}{% endfor %}`
	messages := slices.Repeat([]Message{{"user", strings.Repeat("a", 1000)}}, 600)
	if got := require.Must(Render(t.Context(), source, Input{Messages: messages})); got != strings.Repeat("a", 600_000) {
		t.Errorf("got %d bytes", len(got))
	}
}

func FuzzRender(f *testing.F) {
	f.Add(`{% for m in messages if m %}{{ m.content[::-1]|tojson(indent=1) ~ loop.index }}{% else %}{% endfor %}`)
	f.Add(`{% macro f(a=(1, 2)) -%}{% set b, c = a %}{% raw %}{% endraw %}{% endmacro %}{# #}{{ f() is not eq '\x41' }}`)
	f.Fuzz(func(t *testing.T, source string) {
		if _, err := Render(t.Context(), source, Input{Messages: []Message{{"user", "a"}}}); errors.Is(err, fault.ErrInternal) {
			t.Error(err)
		}
	})
}
