"""Writes what transformers makes of some chat templates, for TestAgainstTransformers.

    python write_cases.py cases.json.gz

Published templates are not kept here. To compare some, such as those in llama.cpp's models/templates:

    python write_cases.py /tmp/published.json.gz FOLDER/*.jinja
    go test ./internal/language/chattemplate -run Transformers -v -cases /tmp/published.json.gz
"""

import gzip
import itertools
import json
import random
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from transformers.utils.chat_template_utils import render_jinja_template

ODD_TEXT = ' \x1c\u00a0It\'s <b>"Straße"</b> & ΟΔΟΣ\\ \u2028\x7f\x08😀\r\n\n\tend\x0b\u3000'
TURNS = [
    ("system", " Be brief. /no_think\n"),
    ("user", "Hello"),
    ("assistant", "<think>\nOne.\n</think>\n\nTwo</think> three\u00a0"),
    ("user", ODD_TEXT),
    ("tool", '{"a": 1}'),
    ("assistant", ""),
]
# Each has indices of TURNS. The forms below get only the first.
CONVERSATIONS = [[0, 1, 2, 3], [1], [3], [0, 1], [1, 2, 3], [1, 5, 1, 2, 3], [1, 2], [1, 2, 4], [1, 1, 0, 3]]

# These must be exact.
EXPRESSIONS = r"""
messages|tojson
messages|tojson(indent=2)
messages|tojson(ensure_ascii=true, sort_keys=true, separators=(',', ':'))
{'b': [], 'a': {}, 1: [none, true, 1.0, (1, 2)]}|tojson(indent='\t')
[[1]]|tojson(false, 0)
messages
messages.0.role ~ [[1, 2]].0.1
messages[2].content.split(sep='</think>')
messages[2].content.split('</think>', 1)[-1].lstrip('\n')
messages[2].content.split(maxsplit=1)
messages|map(attribute='content')|map('trim')|join('|')
[messages[3].content.lstrip(), messages[3].content.rstrip(), messages[3].content.upper(), messages[3].content|lower]
"İ Σ ΑΣ ΑΣ'Α Α.Σ: ΑΣΣ1"|lower
messages[3].content|indent(width=2, first=true)
messages|selectattr('role', 'equalto', 'user')|list|length
'yes' if messages|selectattr('role', 'equalto', 'tool') else 'no'
messages|rejectattr('role', 'in', ['user'])|sort(attribute='role')|map(attribute='role')|list
{'b': 1, 'A': 2, 'C': 3}|dictsort|map('first')|join
dict(z=1, y=2, x=3, w=4)
messages[0].role.startswith(('user', 'sys'))
'aBC dE-f'.title() ~ 'aBC'.capitalize() ~ "it's a-b"|title
none ~ 1.0 ~ 4 / 2 ~ 0.00001 ~ null
[-7 // 2, -7 % 2, 12 // 4 * 3, 7 % 4 * 2 + 1, -2 * 1.5 == -3, 1.5e1, '-' * 2 ~ 'a' * [2][0]]
['a' is sequence, {} is sequence, missing is iterable, none is iterable, 1 + 1 is odd, 'a' ~ 1 is string]
['10' < '9', true == 1, (1, 2) == [1, 2], 4 is even, 1 is not eq((2))]
'\r\x41\u00e9\101\d\'' "\"" '%} }}'
missing|default(default_value='a') ~ ''|default('b', true) ~ none|default('c')
{'a': {'b': 1}}['a']
{0: 'a', 16: 'b'}[16] ~ {'format': 1}.format
'{}: {{{}}}'.format('a', 1) ~ ', '.join(['a', 'b'])
bos_token ~ eos_token ~ pad_token ~ tools ~ documents ~ add_generation_prompt ~ (strftime_now is defined)
strftime_now('1 Jan %%') ~ strftime_now('%d %b %Y')|length
messages[0]|tojson|safe ~ '<'
raise_exception('no')
"""
STATEMENTS = [
    "{% for m in messages %}{% if loop.first %}{% set x = 1 %}{% endif %}[{{ x }}]{% endfor %}{{ x }}",
    "{% set x = 0 %}{% for m in messages %}{% set x = x + 1 %}{{ x }}{% endfor %}{{ x }}",
    "{% for m in messages %}{{ m.role }}{% set m = 1 %}{% for m in 'ab' %}{{ m }}{% endfor %}{{ m }}{% endfor %}",
    "{% set ns = namespace(go=true) %}{% for m in messages if ns.go %}a{% set ns.go = false %}{% endfor %}",
    "{% for m in messages if m.role == 'user' %}{{ loop.index }}/{{ loop.length }}{% endfor %}",
    "{% for m in messages %}{{ (loop.previtem or {}).role }}{{ loop.nextitem is defined }}{% endfor %}",
    "{% for k, v in messages[1].items() if k != 'role' %}{{ k }}={{ v }}{% endfor %}",
    "{% for a, b, c in ['abc', [1, 2, 3]] %}{{ c }}{{ a }}{% endfor %}",
    "{% for i in range(9, 0, -2) %}{% if i == 7 %}{% continue %}"
    "{% elif i < 4 %}{% break %}{% endif %}{{ i }}{% endfor %}",
    "{% for x in none %}{% endfor %}",
    "{% set a, b = 1, 2 %}{% set a, b = b, a %}{{ a }}{{ b }}",
    "{% set x = 1 %}{% set y | upper %}{% set x = 2 %}a{{ x }}{% endset %}{{ x }}{{ y }}",
    "{% set ns = namespace({'a': 1}, b=2) %}{% set ns.a %}x{% endset %}{{ ns.a }}{{ ns['b'] }}{{ ns is mapping }}",
    "{% set d = {} %}{% set d.a = 1 %}",
    "{% set l = [] %}{% set _ = l.append(1) %}",
    "{% generation %}{% set x = 1 %}a{% endgeneration %}{{ x }}",
    "{% filter replace('a', 'b')|upper %}abc{% endfilter %}",
    "{% macro f(a, b=[1, 2], c=a) %}{{ a }}{{ b }}{{ c }}{% endmacro %}{{ f(0) }}{{ f(c=1) }}{{ f(1, none) }}",
    "{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}",
    "{% macro f(a) %}{% endmacro %}{{ f(b=2) }}",
    "{% macro f(n) %}{% for i in range(n) %}{% set x = i %}{{ f(n - 1) }}{{ x }}{% endfor %}{% endmacro %}{{ f(3) }}",
    "{% macro f() %}{{ x }}{% endmacro %}{% set x = 1 %}{% for x in [2] %}{{ f() }}{% endfor %}",
    "{% for i in 'a' %}{{ bos_token }}{% endfor %}{% set bos_token = 1 %}{% set eos_token = eos_token ~ 1 %}",
    "{% macro f() %}{% endmacro %}" + "{{ f() }}" * 300,
    "{% if false %}{{ 2 ** 2 }}{% call f() %}{% endcall %}{{ x|wordwrap }}{{ x.pop() }}{% endif %}a",
    "a\rb\r\n{# it's {% if #}\n{% raw %}{{- a -}} {% if %}\n {% endraw %}\n\n",
]

# Each of these is tried with every value for A and for B. They may be refused, but must not differ.
VALUES = """missing none true 0 -3 2.5 '' '12' messages[3].content [] ['b','A',''] (1,2) range(3) messages[1] messages
{1:2} messages[1].keys() (messages|select) ('<'|safe) (''|safe) namespace(role=1)""".split()
FILTERS = """abs capitalize count dictsort first float indent int items last length list lower max min reverse safe
sort string title tojson trim unique upper join select reject map('string') map(attribute='role') selectattr('role')
indent(1,blank=true) sort(true) sort(case_sensitive=true) tojson(indent=1) join(attribute=0) default(1,true)""".split()
TESTS = """boolean callable defined even false float integer iterable lower mapping none number odd sequence string true
undefined""".split()
UNARY = """A -A +A not(A) A.role A.items A.count A['keys'] A.pop A.0 A[-1] A[1:] A[:-9] A[::-2] A[9:-9:-1] A.split()
A.split(none,1) A.strip() A.title() A.items()|list A.values()|list range(A)|list dict(A) 'aba'.replace('a','c',A)
'a,b,'.split(',',A) [1,2,3][A:] [1,2,3][:A:-1] [1]|tojson(indent=A) (1)if(A)else(2) '{}'.format(A)""".split()
BINARY = """A+B A-B A*B A/B A//B A%B A~B A==B A<B A>=B (A)in(B) (A)and(B) (A)or(B) A[B] A.get(B) A.split(B) A.strip(B)
A.endswith(B) A.join(B) A|join(B) A|default(B) A|replace(B,'x') (A)is(sameas)(B)""".split()


def combinations() -> Iterator[str]:
    unary = UNARY + [f"A|{name}" for name in FILTERS] + [f"A|{name}|list" for name in FILTERS]
    unary += [f"A is {name}" for name in TESTS]
    for form in unary + BINARY:
        for a, b in itertools.product(VALUES, VALUES if form in BINARY else [""]):
            operands = {ord("A"): f"({a})", ord("B"): f"({b})"}
            yield "{{ " + form.replace("is(sameas)", " is sameas").translate(operands) + " }}"


def spacings() -> Iterator[str]:
    """Yields tags with every sign for trimming, between various white space."""
    draw = random.Random(1).choice

    def tag(opening: str, body: str, closing: str) -> str:
        text = "".join(draw(["", "", " ", "\t", "\n", "\n", "\u00a0", "a"]) for _ in range(draw([0, 1, 3])))
        last_signs = ["", "", "-"] if opening == "{{" or body == "raw" else ["", "", "-", "+"]
        return f"{text}{opening}{draw(['', '', '-', '+'])} {body} {draw(last_signs)}{closing}"

    def part() -> str:
        raw = tag("{%", "raw", "%}") + tag("{%", "endraw", "%}")
        return draw([tag("{{", "' '", "}}"), tag("{#", "c", "#}"), tag("{%", "set x = 1", "%}"), raw])

    for _ in range(400):
        yield (
            part() + tag("{%", "if true", "%}") + part() + part() + tag("{%", "endif", "%}") + draw(["", "\n", "\n\n"])
        )


def scopings(count: int) -> Iterator[str]:
    """Yields nests of statements that read and set a variable of their own, and one that transformers gives."""
    draw = random.Random(2).choice

    def block(depth: int) -> str:
        return "".join(statement(depth) for _ in range(draw([1, 2, 3])))

    def statement(depth: int) -> str:
        name, other = draw(["x", "bos_token"]), draw(["x", "bos_token"])
        if depth == 0 or draw([True, False]):
            return draw(
                [
                    f"[{{{{ {name} }}}}]",
                    f"{{% set {name} = {draw(range(1, 10))} %}}",
                    f"{{% set {name} = {other} ~ '+' %}}",
                ]
            )
        opening, closing = draw(
            [
                (f"if {name}", "endif %}"),
                (f"for {draw([name, 'i'])} in 'ab'", "endfor %}"),
                (f"for i in 'ab' if {name}", "endfor %}"),
                (f"set {name}", "endset %}"),
                ("generation", "endgeneration %}"),
                (f"macro f{depth}()", f"endmacro %}}{{{{ f{depth}() }}}}"),
            ]
        )
        return f"{{% {opening} %}}{block(depth - 1)}{{% {closing}"

    for _ in range(count):
        yield block(3) + block(1)


def render(template: str, messages: list[dict[str, str]]) -> str | None:
    try:
        texts, _ = render_jinja_template(
            [messages], chat_template=template, add_generation_prompt=True, bos_token="<s>", eos_token="</s>"
        )
    except Exception:  # A template can raise any of Python's.
        return None
    return re.sub(" at 0x[0-9a-f]+", "", texts[0])  # The address of a generator or a method differs in each run.


def main(output: str, *published: str) -> None:
    warnings.simplefilter("ignore")
    conversations = [[{"role": TURNS[i][0], "content": TURNS[i][1]} for i in turns] for turns in CONVERSATIONS]
    if published:
        exact = [Path(path).read_text(encoding="utf-8") for path in published]
        refusable = []
    else:
        conversations = conversations[:1]
        exact = ["{{ " + line + " }}" for line in EXPRESSIONS.strip().splitlines()] + STATEMENTS + list(spacings())
        refusable = [*combinations(), *scopings(3000)]
    cases = {
        name: {template: [render(template, messages) for messages in conversations] for template in templates}
        for name, templates in [("exact", exact), ("refusable", refusable)]
    }
    Path(output).write_bytes(gzip.compress(json.dumps({"conversations": conversations, **cases}).encode(), mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
