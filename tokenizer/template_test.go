package tokenizer

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/test/require"
)

func TestRunawayTemplatesEnd(t *testing.T) {
	const loop = `{% for i in range(99999) %}`
	doubling := func(first string) string {
		return `{% set ns = namespace(x=` + first + `) %}` + loop + `{% set ns.x = ns.x + ns.x %}{% endfor %}`
	}
	for want, source := range map[string]string{
		"has not ended":  loop + `{% for j in range(99999) %}{% break %}{% endfor %}{% endfor %}`,
		"a range of":     `{{ range(1000000000000) }}`,
		"200 deep":       `{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}`,
		"a string of":    doubling(`'a'`),
		"a list of":      doubling(`[1]`),
		"it writes more": `{% set s = 'a' * 1000000 %}` + loop + `{% set unused %}{{ s }}{% endset %}{% endfor %}`,
	} {
		if _, err := (chatTemplate{source: source}).render(t.Context(), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %q in it", source, err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := chatTokenizer(t, loop+`{% endfor %}`).EncodeChat(ctx, []Message{{"user", "a"}})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("with an ended context: got %v", err)
	}
}

// The right values are Python's Jinja's, with trim_blocks and lstrip_blocks.
func TestLimitsLeaveATemplateAsItIs(t *testing.T) {
	for source, want := range map[string]string{
		"a\n  {% if true %}\n b {%- endif -%}  c":                        "a\n bc",
		`{# it's {% if #}{{ '%} }}' }} {{- "{% \" %}" -}} !`:             `%} }}{% " %}!`,
		"{% macro f(x) %}\n {{ x }}\n {% endmacro %}\n{{ f(1) }}.":       " 1\n.",
		`{% raw %}{{ a }}{% if %}{% endraw %}`:                           "{{ a }}{% if %}",
		`{% for _ in range(5, 0, -2) %}{{ _ }}{% endfor %}`:              "531",
		`{{ 'a' if false }}{{ missing }}{{ {'k': 2}['k'] + 1 }}`:         "3",
		`{% macro f() %}{% endmacro %}` + strings.Repeat("{{f()}}", 300): "",
	} {
		if got, err := (chatTemplate{source: source}).render(t.Context(), nil); got != want || err != nil {
			t.Errorf("%.80q: got %q and %v; want %q", source, got, err, want)
		}
	}
}

// Gemma has added tokens for runs of newlines, and its template holds such runs.
func TestWhiteSpaceInAMessageKeepsItsTokens(t *testing.T) {
	tokenizer := require.Must(Parse(changed("gpt2", "added_tokens", `[{"content": "\n"}, {"content": "\n\n"}]`)))
	tokenizer.chat.source = "{{ messages[0].content | trim }}\n\nb"
	got := require.Must(tokenizer.EncodeChat(t.Context(), []Message{{"user", "\n\na\n\nc"}}))
	if want := require.Must(tokenizer.Encode("a\n\nc\n\nb", WithoutSpecialTokens())).IDs; !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
}
