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
		"has not ended":     loop + `{% for j in range(99999) %}{% break %}{% endfor %}{% endfor %}`,
		"a range of":        `{{ range(1000000000000) }}`,
		"200 deep":          `{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}`,
		"it writes more":    loop + `{% set unused %}` + strings.Repeat("a", 1<<16) + `{% endset %}{% endfor %}`,
		"nests values":      `{% set l = [] %}{% set _ = l.append(l) %}{{ '' ~ l }}`,
		"without calling":   `{% set f = 'a'.replace %}`,
		"repeating a list":  `{{ [1] * 2 }}`,
		"formatting a text": `{{ '%s' % 'a' }}`,
		"block of indent":   `{% filter indent(9) %}a{% endfilter %}`,
	} {
		if _, err := (chatTemplate{source: source}).render(t.Context(), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %q in it", source, err, want)
		}
	}
	const long = `{% set s = 'a' * 1000000 %}`
	for _, source := range []string{
		doubling(`'a'`), doubling(`[1]`), `{{ 'a' * 1000000000000 }}`, `{% if 'a' * 9999 * 9999 * 9999 %}{% endif %}`,
		`{% macro f(x='a' * -(-1000000000000)) %}{% endmacro %}{{ f() }}`,
		`{% macro f(x) %}{{ f([x, x, x]) }}{% endmacro %}{{ f(1) }}`,
		`{{ 'a\nb'|indent(1000000000000) }}`, `{{ [[1]]|tojson(indent=1000000000000) }}`, `{{ '"'` + strings.Repeat("|tojson", 60) + ` }}`,
		long + `{{ s.replace('a', s) }}`, long + `{{ s|replace('', s) }}`, long + `{{ range(99999)|join(s) }}`,
		long + `{{ ('{0}' * 99999).format(s) }}`, long + `{{ (s * 20)|list }}`,
		long + `{% set l = [] %}` + loop + `{% set _ = l.append(s ~ i) %}{% endfor %}`,
	} {
		if _, err := (chatTemplate{source: source}).render(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "take more") {
			t.Errorf("%s: got %v", source, err)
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
		`{{ 12 // 4 * 3 }} {{ 2 * 3 ** 2 * 2 }} {{ 7 % 4 * 2 + 1 }} {{ '-' * 2 ~ 'a' * [2][0] }} {{ -2 * 1.5 == -3 }}`:  "9 36 7 --aa True",
		`{{ ' a,b '.replace(',', ';').strip().split(';')|join('+') }} {{ {'format': 1}.format }} {{ 'abc'[1:][::-1] }}`: "a+b 1 cb",
		`{% macro f(a, b=2 * 2) %}{{ a if a is not none else b }}{% endmacro %}{{ f(none) }}{{ f(1, b=3) }}`:            "41",
		`{% for k, v in {'a': 1}.items() %}{{ k not in ['b'] }}{% endfor %}`:                                            "True",
		`{{ 2 is eq(1 * 2) and 1 is not eq((2)) }} {{ 1.5e1 == 15 }} {{ 3 * 'a' }} {{ 2 * 'abcdefg'|length % 4 }}`:      "True True aaa 2",
		`{% filter upper %}a{% endfilter %}`:                             "A",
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
