package tokenizer

import (
	"compress/gzip"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/weft/weft/internal/test/require"
)

var casesFolder = flag.String("cases", "testdata", "a folder that testdata/write_cases.py has filled")

// suite is a tokenizer, in a file or at a path, and what Hugging Face's library makes of some texts with it.
type suite struct {
	Name, Path string
	File       json.RawMessage
	Timed      int // how many of the first cases that library was timed on
	Cases      []testCase
}

// testCase has no Texts if it only decodes.
type testCase struct {
	Texts        []string
	Limit        int
	Bare         bool
	IDs, TypeIDs []int
	Offsets      [][2]int // in characters
	Decoded      string
	DecodedAll   *string
}

func readSuites(path string) (suites []suite) {
	file := require.Must(os.Open(path))
	defer file.Close()
	if err := json.NewDecoder(require.Must(gzip.NewReader(file))).Decode(&suites); err != nil {
		panic(err)
	}
	return suites
}

func eachSuite(t testing.TB, visit func(suite, *Tokenizer)) {
	paths := require.Must(filepath.Glob(filepath.Join(*casesFolder, "*.json.gz")))
	if len(paths) == 0 {
		t.Fatalf("%s has no cases", *casesFolder)
	}
	for _, path := range paths {
		for _, s := range readSuites(path) {
			if s.Path != "" {
				visit(s, require.Must(Open(t.Context(), s.Path, nil)))
			} else {
				visit(s, require.Must(Parse(s.File)))
			}
		}
	}
}

func TestCases(t *testing.T) {
	eachSuite(t, func(s suite, tokenizer *Tokenizer) {
		t.Run(s.Name, func(t *testing.T) {
			for _, c := range s.Cases {
				if c.Texts != nil {
					c.checkEncoding(t, tokenizer)
				}
				c.checkDecoding(t, tokenizer)
			}
		})
	})
}

func (c testCase) checkEncoding(t *testing.T, tokenizer *Tokenizer) {
	var options []Option
	if c.Limit > 0 {
		options = append(options, WithTruncation(c.Limit))
	}
	if c.Bare {
		options = append(options, WithoutSpecialTokens())
	}
	got := require.Must(tokenizer.Encode(c.Texts[0], options...))
	if len(c.Texts) == 2 {
		got = require.Must(tokenizer.EncodePair(c.Texts[0], c.Texts[1], options...))
	}
	if !slices.Equal(got.IDs, c.IDs) {
		t.Fatalf("%+q, limit %d:\n got ids %v\nwant     %v", c.Texts, c.Limit, got.IDs, c.IDs)
	}
	if c.TypeIDs != nil && !slices.Equal(got.TypeIDs, c.TypeIDs) {
		t.Fatalf("%+q:\n got types %v\nwant       %v", c.Texts, got.TypeIDs, c.TypeIDs)
	}
	var starts [][]int // of each text's characters, and its end
	for i, text := range c.Texts {
		starts = append(starts, nil)
		for at := range text + "." {
			starts[i] = append(starts[i], at)
		}
	}
	for i, want := range c.Offsets {
		agrees := func(starts []int) bool {
			return max(want[0], want[1]) < len(starts) && got.Offsets[i] == Span{starts[want[0]], starts[want[1]]}
		}
		if !slices.ContainsFunc(starts, agrees) {
			t.Fatalf("%+q: token %d spans the bytes %v; want the characters %v", c.Texts, i, got.Offsets[i], want)
		}
	}
}

func (c testCase) checkDecoding(t *testing.T, tokenizer *Tokenizer) {
	if got := tokenizer.Decode(c.IDs); got != c.Decoded {
		t.Fatalf("%v:\n got %+q\nwant %+q", c.IDs, got, c.Decoded)
	}
	if got := tokenizer.DecodeAll(c.IDs); c.DecodedAll != nil && got != *c.DecodedAll {
		t.Fatalf("%v with special tokens:\n got %+q\nwant %+q", c.IDs, got, *c.DecodedAll)
	}
	stream := tokenizer.NewStream()
	var parts []string
	for _, id := range c.IDs {
		parts = append(parts, stream.Add(id))
	}
	parts = append(parts, stream.Flush())
	isBroken := func(part string) bool { return !utf8.ValidString(part) }
	if strings.Join(parts, "") != c.Decoded || slices.ContainsFunc(parts, isBroken) {
		t.Fatalf("%v streams as %+q; want %+q", c.IDs, parts, c.Decoded)
	}
}

// BenchmarkCases encodes the texts that write_cases.py has timed, and then long ones, whose speeds should not fall.
func BenchmarkCases(b *testing.B) {
	eachSuite(b, func(s suite, tokenizer *Tokenizer) {
		if s.Timed == 0 {
			return
		}
		run := func(name string, texts ...string) {
			b.Run(s.Name+"/"+name, func(b *testing.B) {
				b.SetBytes(int64(len(strings.Join(texts, ""))))
				for b.Loop() {
					for _, text := range texts {
						require.Must(tokenizer.Encode(text))
					}
				}
			})
		}
		var texts []string
		for _, c := range s.Cases[:s.Timed] {
			texts = append(texts, c.Texts[0])
		}
		run("texts", texts...)
		mixed := strings.Join(texts, " ")
		letters := strings.Map(func(r rune) rune { return 'a' + r%26 }, mixed)
		for name, text := range map[string]string{"mixed": mixed, "no-spaces": letters} {
			long := strings.Repeat(text, 1+10e6/len(text))
			run(name+"-1MB", strings.ToValidUTF8(long[:1e6], ""))
			run(name+"-10MB", strings.ToValidUTF8(long[:10e6], ""))
		}
	})
}
