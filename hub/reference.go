package hub

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// reference names one file on the hub.
type reference struct {
	kind     string // one of kinds
	repo     string // OWNER/REPO, or the single name of an early repository such as gpt2
	revision string
	file     string
}

var kinds = []string{"models", "datasets", "spaces"}

var (
	errForm = errors.New(`expected hf://OWNER/REPO/PATH, of which no part is empty, "." or ".."`)

	// A revision ends at the first slash, but for those of pull requests and conversions.
	revisionAndFile = regexp.MustCompile(`^(refs/pr/\d+|refs/convert/[\w.-]+|[^/]+)/(.+)$`)
	repoName        = regexp.MustCompile(`^[\w.-]+(/[\w.-]+)?$`)
	// pageOfFile matches the path of a link, with the repository and what follows the route.
	pageOfFile = regexp.MustCompile(`^([^/]+/[^/]+|[^/]+)/(?:blob|resolve|raw)/(.+)$`)
)

func isRemote(name string) bool {
	return strings.HasPrefix(name, "hf://") || strings.HasPrefix(name, "https://") || strings.HasPrefix(name, "http://")
}

// parse returns what a name may mean, the likeliest first. hf://a/b/c is the file c
// of the repository a/b, or else the file b/c of the repository a.
func parse(name string, endpoint *url.URL) ([]reference, error) {
	rest, hasScheme := strings.CutPrefix(name, "hf://")
	if !hasScheme {
		return parseLink(name, endpoint)
	}
	kind, rest := cutKind(rest)
	if repo, rest, _ := strings.Cut(rest, "@"); rest != "" && strings.Count(repo, "/") < 2 && strings.Contains(rest, "/") {
		return atRevision(kind, repo, rest, false)
	}
	parts := strings.Split(rest, "/")
	var meanings []reference
	for _, repoParts := range []int{2, 1} {
		if len(parts) > repoParts {
			repo := strings.Join(parts[:repoParts], "/")
			meanings = append(meanings, reference{kind, repo, "main", strings.Join(parts[repoParts:], "/")})
		}
	}
	if len(meanings) == 0 || !meanings[0].isValid() {
		return nil, errForm
	}
	return meanings, nil
}

// parseLink takes the address of a file's page, or of its download.
func parseLink(name string, endpoint *url.URL) ([]reference, error) {
	link, err := url.Parse(name)
	if err != nil {
		return nil, err
	}
	rest := link.EscapedPath()
	if link.Host == endpoint.Host {
		rest = strings.TrimPrefix(rest, endpoint.EscapedPath())
	} else if host := strings.TrimPrefix(strings.ToLower(link.Host), "www."); host != "huggingface.co" && host != "hf.co" {
		return nil, fmt.Errorf("%s is neither huggingface.co nor the server of HF_ENDPOINT; download the file first", link.Host)
	}
	kind, rest := cutKind(strings.TrimPrefix(rest, "/"))
	match := pageOfFile.FindStringSubmatch(rest)
	if match == nil {
		return nil, errors.New("expected the link of one file, such as https://huggingface.co/OWNER/REPO/blob/main/PATH")
	}
	return atRevision(kind, match[1], match[2], true)
}

func cutKind(name string) (kind, rest string) {
	if kind, rest, _ := strings.Cut(name, "/"); slices.Contains(kinds, kind) {
		return kind, rest
	}
	return "models", name
}

// atRevision takes REVISION/PATH. The revision may hold escapes such as %2F, and so may the path of a link.
func atRevision(kind, repo, rest string, isLink bool) ([]reference, error) {
	match := revisionAndFile.FindStringSubmatch(rest)
	if match == nil {
		return nil, errForm
	}
	r := reference{kind, repo, unescaped(match[1]), match[2]}
	if isLink {
		r.file = unescaped(r.file)
	}
	if !r.isValid() {
		return nil, errForm
	}
	return []reference{r}, nil
}

func unescaped(text string) string {
	plain, _ := url.PathUnescape(text)
	return cmp.Or(plain, text)
}

// isValid reports whether each part stays within its folder of the cache.
func (r reference) isValid() bool {
	// The cache joins a repository's parts with "--", so the hub allows that in no name.
	return repoName.MatchString(r.repo) && !strings.Contains(r.repo, "--") &&
		isLocal(r.repo) && isLocal(r.revision) && isLocal(r.file)
}

func isLocal(name string) bool {
	_, err := filepath.Localize(name)
	return err == nil && fs.ValidPath(name) && name != "."
}

// address returns where the file is downloaded from.
func (r reference) address(endpoint *url.URL) *url.URL {
	parts := []string{r.repo, "resolve", url.PathEscape(r.revision)}
	if r.kind != "models" {
		parts = slices.Insert(parts, 0, r.kind)
	}
	for part := range strings.SplitSeq(r.file, "/") {
		parts = append(parts, url.PathEscape(part))
	}
	return endpoint.JoinPath(parts...)
}
