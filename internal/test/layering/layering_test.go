// Package layering_test holds the source tree to the layers of docs/architecture.md.
package layering_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weft/weft/internal/test/require"
)

const module = "github.com/weft/weft"

// layers lists folders from the top. A package belongs to the longest entry
// that contains it, and may import its own layer and those below.
var layers = []string{
	"cmd capi examples bench internal/test internal/verify",
	"internal/server",
	"text nn",
	"tokenizer",
	"internal/language",
	"onnx hub internal/onnx",
	"job graph internal/gen",
	"shader",
	".",
	"internal/runtime/lifetime",
	"internal/runtime internal/directml internal/userkernel",
	"internal/compiler",
	"internal/compiler/lower internal/compiler/precision",
	"internal/compiler/node op",
	"internal/compiler/loop",
	"internal/runtime/backend",
	"internal/target",
	"internal/ir internal/compiler/sym",
	"tensor internal/runtime/devicetensor internal/atomicfile internal/fault internal/ir/minifloat",
}

func layerOf(t *testing.T, folder string) int {
	for at := folder; at != "." || folder == "."; at = path.Dir(at) {
		if i := slices.IndexFunc(layers, func(layer string) bool { return slices.Contains(strings.Fields(layer), at) }); i >= 0 {
			return i
		}
	}
	t.Fatalf("package %s has no layer", folder)
	return 0
}

// eachSource visits the Go files that are not tests.
func eachSource(t *testing.T, visit func(name string, text []byte)) {
	root := os.DirFS("../../..")
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && (entry.Name() == "testdata" || entry.Name()[0] == '.') {
			return fs.SkipDir
		}
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(root, name)
		visit(name, text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestImportsPointDown(t *testing.T) {
	eachSource(t, func(name string, text []byte) {
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			rest, ours := strings.CutPrefix(imported, module)
			folder := path.Join(".", rest)
			if ours && layerOf(t, folder) < layerOf(t, path.Dir(name)) {
				t.Errorf("%s imports %s, which is above it", name, imported)
			}
			if ours && strings.HasPrefix(name, "examples/") && strings.HasPrefix(folder, "internal/") {
				t.Errorf("%s imports %s; examples use only public packages", name, imported)
			}
			if ours && strings.HasPrefix(folder, "internal/test/") && !strings.HasPrefix(name, "internal/test/") {
				t.Errorf("%s imports %s, which is only for tests", name, imported)
			}
			if ours && strings.HasPrefix(name, "internal/userkernel/") && isConcreteBackEnd(folder) {
				t.Errorf("%s imports %s; a user's kernel knows only the back ends' interface", name, imported)
			}
		}
	})
}

func isConcreteBackEnd(folder string) bool {
	return strings.HasPrefix(folder, "internal/runtime/backend/") || folder == "internal/runtime/drivers"
}

// A listing of internal/ should read as the architecture.
func TestInternalHasFewEntries(t *testing.T) {
	const most = 14
	if entries := require.Must(os.ReadDir("../..")); len(entries) > most {
		t.Errorf("internal/ has %d entries, and may have %d: %v", len(entries), most, entries)
	}
}

func TestBackEndsNameNoOperator(t *testing.T) {
	operator := regexp.MustCompile(`(?i)DML_OPERATOR|convolution|softmax|gemm|matmul|relu\b|gelu|pooling|attention|layernorm`)
	eachSource(t, func(name string, text []byte) {
		if strings.HasPrefix(name, "internal/runtime/backend/") || strings.HasPrefix(name, "internal/target/") {
			if found := operator.Find(text); found != nil {
				t.Errorf("%s names %s", name, found)
			}
		}
	})
}

// Only the command imports the server, and only the server its libraries, so that other programs link none of them.
func TestOnlyTheServerLinksItsLibraries(t *testing.T) {
	library := regexp.MustCompile(`"(connectrpc\.com/|github\.com/(prometheus|go-json-experiment)/|google\.golang\.org/grpc)`)
	eachSource(t, func(name string, text []byte) {
		if strings.HasPrefix(name, "internal/server/") {
			return
		}
		if found := library.Find(text); found != nil {
			t.Errorf("%s imports %s", name, found)
		}
		if strings.Contains(string(text), `"`+module+"/internal/server") && !strings.HasPrefix(name, "cmd/") {
			t.Errorf("%s imports the server", name)
		}
	})
}
