// Package manual holds only tests, which keep the README and docs/ true to the source.
// The pages' commands and whole files are run by .ci/run_manual.py.
package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/test/require"
)

var root = os.DirFS("../../..")

func pages() []string { return append(require.Must(fs.Glob(root, "docs/*.md")), "README.md") }

func read(name string) string {
	return strings.ReplaceAll(string(require.Must(fs.ReadFile(root, name))), "\r\n", "\n")
}

func snippets(page, language string) (found []string) {
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllStringSubmatch(read(page), -1) {
		found = append(found, match[1])
	}
	return found
}

func goSources(t *testing.T) (sources []string) {
	require.NoError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && entry.Name()[0] == '.' {
			return fs.SkipDir
		} else if path.Ext(name) == ".go" {
			sources = append(sources, read(name))
		}
		return err
	}))
	return sources
}

func TestGoSnippetsStandInCodeThatRuns(t *testing.T) {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
	wholeFile, sources := regexp.MustCompile(`^// \S+\.go\n`), goSources(t)
	for i := range sources {
		sources[i] = squeeze(sources[i])
	}
	for _, page := range pages() {
		for _, snippet := range slices.DeleteFunc(snippets(page, "go"), wholeFile.MatchString) {
			if !slices.ContainsFunc(sources, func(source string) bool {
				return !slices.ContainsFunc(strings.Split(snippet, "\n\n"), func(part string) bool { return !strings.Contains(source, squeeze(part)) })
			}) {
				t.Errorf("%s: no Go file has this snippet; put it in a test:\n%s", page, snippet)
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	links, headings := regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`)
	dropped, code := regexp.MustCompile(`[^\w -]`), regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	for _, page := range pages() {
		for _, match := range links.FindAllStringSubmatch(code.ReplaceAllString(read(page), ""), -1) {
			target := page
			if match[1] != "" {
				target = path.Join(path.Dir(page), match[1])
			}
			if _, err := fs.Stat(root, target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if match[2] != "" && !slices.ContainsFunc(headings.FindAllStringSubmatch(read(target), -1), func(heading []string) bool {
				return strings.ReplaceAll(strings.ToLower(dropped.ReplaceAllString(heading[1], "")), " ", "-") == match[2]
			}) {
				t.Errorf("%s: %s has no heading %s", page, target, match[2])
			}
		}
	}
}

func TestNamedTestsExist(t *testing.T) {
	all := strings.Join(goSources(t), "")
	for _, page := range pages() {
		for _, match := range regexp.MustCompile("`((?:Test|Fuzz|Benchmark|Example)[A-Z]\\w+)").FindAllStringSubmatch(read(page), -1) {
			if !strings.Contains(all, "func "+match[1]) {
				t.Errorf("%s names %s, which does not exist", page, match[1])
			}
		}
	}
}
