// Package adopt_test tries the project as a new user meets it: its docs, its
// examples and its ways of being installed.
package adopt_test

import (
	"errors"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/integration/rig"
)

const module = "github.com/celery-headroom/headroom"

// snippetImports are what a snippet may use without saying so.
var snippetImports = []string{
	"context", "crypto/tls", "crypto/x509", "errors", "fmt", "log", "log/slog", "math", "math/big", "net/http",
	"os", "slices", "strings", "testing", "time",
	"github.com/google/uuid", "github.com/rabbitmq/amqp091-go", "github.com/redis/go-redis/v9",
	"github.com/aws/aws-sdk-go-v2/service/s3",
	module + "/budget", module + "/budget/filestore", module + "/budget/redisstore", module + "/budget/s3store",
	module + "/budget/storetest", module + "/celery", module + "/celery/celerytest", module + "/celery/otelcelery",
	module + "/protocol", module + "/protocol/pickle", module + "/protocol/pyvalue", module + "/protocol/spill",
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

func goInCheckout(t *testing.T, args ...string) string {
	t.Helper()
	return output(t, exec.Command("go", slices.Concat([]string{"-C", rig.Root()}, args)...))
}

// pages returns the text of each page by its path.
func pages(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "python/*.md"} {
		paths, _ := filepath.Glob(filepath.Join(rig.Root(), pattern))
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			texts[path] = string(text)
		}
	}
	return texts
}

// parseSnippet reads a whole file, declarations or statements.
func parseSnippet(files *token.FileSet, code string) (*ast.File, error) {
	head := "package snippet\n"
	for _, path := range snippetImports {
		head += "import " + map[string]string{"github.com/rabbitmq/amqp091-go": "amqp "}[path] + `"` + path + "\"\n"
	}
	head += "var ctx context.Context\nvar client *celery.Client\n"
	const start = "//line snippet:1\n"
	var err error
	for _, source := range []string{code, head + start + code, head + "func _() error {\n{\n" + start + code + "}\nreturn nil\n}"} {
		var file *ast.File
		if file, err = parser.ParseFile(files, "", source, 0); err == nil {
			return file, nil
		}
	}
	return nil, err
}

func TestTheGoSnippetsCompile(t *testing.T) {
	t.Parallel()
	compiled := map[string]string{}
	for line := range strings.Lines(goInCheckout(t, slices.Concat([]string{"list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}, snippetImports)...)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		compiled[path] = file
	}
	files := token.NewFileSet()
	packages := importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })

	found := 0
	for path, text := range pages(t) {
		for _, match := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(text, -1) {
			found++
			file, problem := parseSnippet(files, match[1])
			if problem == nil {
				config := types.Config{Importer: packages, Error: func(err error) {
					// A snippet may leave a variable for the reader to use.
					if !strings.Contains(err.Error(), "and not used") {
						problem = errors.Join(problem, err)
					}
				}}
				_, _ = config.Check("snippet", files, []*ast.File{file}, nil)
			}
			if problem != nil {
				t.Errorf("%s: %v\n%s", filepath.Base(path), problem, match[1])
			}
		}
	}
	if found == 0 {
		t.Error("no snippet was found")
	}
}

func TestTheLinksLeadSomewhere(t *testing.T) {
	for path, text := range pages(t) {
		prose := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`").ReplaceAllString(text, "")
		for _, match := range regexp.MustCompile(`\]\(([^)#:]+)[#)]`).FindAllStringSubmatch(prose, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), match[1])); err != nil {
				t.Errorf("%s links to %s, which does not exist", filepath.Base(path), match[1])
			}
		}
	}
}

func TestPackageCeleryLinksNothingHeavy(t *testing.T) {
	linked := goInCheckout(t, "list", "-deps", "./celery")
	if heavy := regexp.MustCompile(`(?m)^.*(/aws/|opentelemetry|cobra|pflag|^testing$).*$`).FindAllString(linked, -1); heavy != nil {
		t.Errorf("package celery links %v", heavy)
	}
	if !strings.Contains(linked, "amqp091-go") {
		t.Errorf("the list is not that of the client:\n%s", linked)
	}
}
