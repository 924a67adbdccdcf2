package shader_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/shader"
)

var programs = flag.Int("programs", 6, "how many random shaders to try")

// A random shader is written as GLSL, and at the same time as Go closures that give its right values.

// thread is the variables of one thread: v0 is its number, v1 its group's, and v2 to v5 are its own.
type thread struct {
	v     [6]uint32
	array [40]uint32
	input []uint32
}

type expression struct {
	text string
	eval func(*thread) uint32
}

type ending int

const (
	goesOn ending = iota
	breaks
	continues
	returns
)

type statement struct {
	text string
	run  func(*thread) ending
}

type author struct {
	*rand.Rand
	counters []*expression // of the loops around
}

func orZero(values []uint32, i uint32) uint32 {
	if int(i) < len(values) {
		return values[i]
	}
	return 0
}

func (a *author) expression(depth int) expression {
	switch i, n := a.IntN(6), uint32(a.IntN(9)); {
	case depth > 0:
	case len(a.counters) > 0 && n < 3:
		return *a.counters[a.IntN(len(a.counters))]
	case a.IntN(4) == 0:
		return expression{fmt.Sprint(n, "u"), func(*thread) uint32 { return n }}
	default:
		return expression{fmt.Sprint("v", i), func(t *thread) uint32 { return t.v[i] }}
	}
	x, y := a.expression(a.IntN(depth)), a.expression(a.IntN(depth))
	forms := []expression{
		{"(%s + %s)", func(t *thread) uint32 { return x.eval(t) + y.eval(t) }},
		{"(%s - %s)", func(t *thread) uint32 { return x.eval(t) - y.eval(t) }},
		{"(%s * 3u ^ %s)", func(t *thread) uint32 { return x.eval(t)*3 ^ y.eval(t) }},
		{"(%s %% 7u + %s)", func(t *thread) uint32 { return x.eval(t)%7 + y.eval(t) }},
		{"(at(%s) + %s)", func(t *thread) uint32 { return orZero(t.input, x.eval(t)) + y.eval(t) }},
		{"(array[wrap(%s)] + %s)", func(t *thread) uint32 { return orZero(t.array[:], x.eval(t)%50) + y.eval(t) }},
	}
	form := forms[a.IntN(len(forms))]
	return expression{fmt.Sprintf(form.text, x.text, y.text), form.eval}
}

func (a *author) block(depth int) statement {
	var all []statement
	text := ""
	for range 1 + a.IntN(4) {
		all = append(all, a.statement(depth))
		text += all[len(all)-1].text + "\n"
	}
	return statement{"{\n" + text + "}", func(t *thread) ending {
		for _, s := range all {
			if e := s.run(t); e != goesOn {
				return e
			}
		}
		return goesOn
	}}
}

func (a *author) statement(depth int) statement {
	x, y, i := a.expression(a.IntN(3)), a.expression(2), 2+a.IntN(4)
	test := fmt.Sprintf("%s %% 5u < 2u", x.text)
	holds := func(t *thread) bool { return x.eval(t)%5 < 2 }
	switch kind := a.IntN(10); {
	case kind < 2 && depth > 0:
		then, otherwise := a.block(depth-1), a.block(0)
		return statement{fmt.Sprintf("if (%s) %s else %s", test, then.text, otherwise.text), func(t *thread) ending {
			return map[bool]statement{true: then, false: otherwise}[holds(t)].run(t)
		}}
	case kind < 4 && depth > 0:
		return a.loop(depth-1, x)
	case kind == 4 && len(a.counters) > 0:
		e := []ending{breaks, breaks, continues, continues, returns}[a.IntN(5)]
		return statement{fmt.Sprintf("if (%s) %s;", test, [...]string{"", "break", "continue", "return"}[e]), func(t *thread) ending {
			return map[bool]ending{true: e}[holds(t)]
		}}
	case kind == 5:
		return statement{fmt.Sprintf("array[wrap(%s)] = %s;", x.text, y.text), func(t *thread) ending {
			if i := x.eval(t) % 50; i < 40 {
				t.array[i] = y.eval(t)
			}
			return goesOn
		}}
	case kind == 6:
		return statement{"PAUSE;", func(*thread) ending { return goesOn }}
	}
	return statement{fmt.Sprintf("v%d += %s;", i, y.text), func(t *thread) ending { t.v[i] += y.eval(t); return goesOn }}
}

func (a *author) loop(depth int, limit expression) statement {
	var counter uint32
	name, first, kind := fmt.Sprint("i", len(a.counters)), int32(a.IntN(3)), "uint"
	if a.IntN(2) == 0 {
		first, kind = first-1, "int"
	}
	a.counters = append(a.counters, &expression{"uint(" + name + ")", func(*thread) uint32 { return counter }})
	body := a.block(depth)
	a.counters = a.counters[:len(a.counters)-1]
	text := fmt.Sprintf("for (%[1]s %[2]s = %[1]s(%[3]d); %[2]s < %[1]s(%[4]s %% 6u); %[2]s++) %[5]s", kind, name, first, limit.text, body.text)
	return statement{text, func(t *thread) ending {
		for counter = uint32(first); int32(counter) < int32(limit.eval(t)%6); counter++ {
			if e := body.run(t); e == breaks || e == returns {
				return map[ending]ending{returns: returns}[e]
			}
		}
		return goesOn
	}}
}

const randomShader = `#version 450
layout(local_size_x = %d, local_size_y = 2) in;
layout(binding = 0) readonly buffer Given { uint given[]; };
layout(binding = 1) buffer Results { uint results[]; };
uint v0, v1, v2 = 2u, v3 = 3u, v4 = 4u, v5 = 5u, array[40];
uint at(uint i) { return given[i]; }
uint wrap(uint i) { return i %% 50u; }
void work() %s
void main() {
	v0 = gl_LocalInvocationIndex, v1 = gl_WorkGroupID.x;
	for (uint i = 0u; i < 40u; i++) array[i] = i;
	work();
	results[v1 * 2u * gl_WorkGroupSize.x + v0] = ((v2 * 31u + v3) * 31u + v4) * 31u + v5 + array[v2 %% 40u];
}`

func TestRandomShaders(t *testing.T) {
	if _, err := exec.LookPath("glslangValidator"); err != nil {
		t.Skip("needs glslangValidator")
	}
	cpu, reference := wefttest.Open(t, "cpu"), wefttest.Open(t, "reference")
	for seed := range *programs {
		a := author{Rand: rand.New(rand.NewPCG(5, uint64(seed)))}
		width, parts := []int{16, 8, 5}[seed%3], table(3, func(int) statement { return a.block(3) })
		source := fmt.Sprintf(randomShader, width, "{"+parts[0].text+parts[1].text+parts[2].text+"}")
		input := table(1+a.IntN(12), func(int) uint32 { return a.Uint32N(20) })
		want := table(4*width, func(i int) uint32 {
			t := &thread{[6]uint32{uint32(i % (2 * width)), uint32(i / (2 * width)), 2, 3, 4, 5}, [40]uint32(counting(40)), input}
			_ = parts[0].run(t) == returns || parts[1].run(t) == returns || parts[2].run(t) == returns
			return ((t.v[2]*31+t.v[3])*31+t.v[4])*31 + t.v[5] + t.array[t.v[2]%40]
		})
		// On the CPU a barrier may stand anywhere, even where threads diverge.
		for pause, devices := range map[string][]*weft.Device{";": {cpu, reference}, "barrier()": {cpu}} {
			options := shader.Options{Defines: map[string]string{"PAUSE": pause}, Optimization: seed / 3 % 2}
			code := require.Must(shader.Compile(t.Context(), "random.comp", []byte(source), options))
			for _, d := range devices {
				got := make([]uint32, len(want))
				err := newKernel(t, d, code, weft.KernelOptions{}).Run(t.Context(), [3]int{2, 1, 1}, weft.Args{"0": input, "1": got})
				if err != nil && !errors.Is(err, weft.ErrOutOfRange) || !slices.Equal(got, want) {
					t.Fatalf("seed %d on %v with PAUSE as %s: %v\ngot  %v\nwant %v\n%s", seed, d.Adapter(), pause, err, got, want, source)
				}
			}
		}
	}
}
