// Package cli_test drives the built command against real brokers and workers.
package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/integration/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func binary(t *testing.T) string {
	return rig.Shared(t, "binary", func(t rig.T) string {
		path := filepath.Join(rig.TempDir(t), "headroom")
		build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./cmd/headroom")
		build.Dir = rig.Root()
		if output, err := build.CombinedOutput(); err != nil {
			t.Fatalf("go build: %v\n%s", err, output)
		}
		return path
	})
}

// shell is an environment in which the command runs. It inherits no setting.
type shell []string

func at(broker, backend string) shell {
	return shell{"CELERY_BROKER_URL=" + broker, "CELERY_RESULT_BACKEND=" + backend}
}

func (s shell) command(t *testing.T, args ...string) *exec.Cmd {
	path := binary(t)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append([]string{"GORACE=atexit_sleep_ms=0"}, s...)
	return cmd
}

type output struct{ stdout, stderr string }

// run fails the test unless the command exits with code.
func (s shell) run(t *testing.T, code int, args ...string) output {
	t.Helper()
	cmd := s.command(t, args...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		t.Fatalf("headroom %.200q: %v, want exit code %d\n%.4000s%.4000s", args, err, code, &stdout, &stderr)
	}
	return output{stdout.String(), stderr.String()}
}

func decode[V any](t *testing.T, text string) (v V) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return v
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%.4000s", part, text)
		}
	}
}

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// site is a broker, a backend and one worker, which the tests share.
type site struct {
	shell
	broker  string
	backend *rig.Database
	worker  *rig.Worker
	// store is the one that the worker's plug-in reads.
	store string
}

func newSite(t rig.T, app rig.App) *site {
	backend := rig.RedisDB(t)
	app.Backend, app.Modules = backend.URL, []string{"probes"}
	return &site{at(app.Broker, backend.URL), app.Broker, backend, app.Start(t, rig.WorkerOptions{}), app.Store}
}

// stockSite has Celery 5.6 without the plug-in, and a password in its settings.
func stockSite(t *testing.T) *site {
	return rig.Shared(t, "stock", func(t rig.T) *site {
		return newSite(t, rig.App{Broker: rig.Pairs()[0].Vhost(t).URL, Config: map[string]any{
			"accept_content": []string{"json", "pickle"}, "upstream": "https://ann:hunter2@example.invalid/",
		}})
	})
}

// oldSite has Celery 5.2 with the plug-in and a file store.
func oldSite(t *testing.T) *site {
	return rig.Shared(t, "old", func(t rig.T) *site {
		return newSite(t, rig.App{Celery: rig.Celery52, Broker: rig.Pairs()[len(rig.Pairs())-1].Vhost(t).URL, Plugin: true, Store: "file://" + rig.TempDir(t)})
	})
}

// redisSite has Celery 5.6 with the plug-in, and Redis as its broker and store.
func redisSite(t *testing.T) *site {
	return rig.Shared(t, "redis", func(t rig.T) *site {
		return newSite(t, rig.App{Broker: rig.RedisDB(t).URL, Plugin: true, Store: rig.RedisDB(t).URL})
	})
}

// contextFile returns a pickle of 245 KB that Python wrote, with 1,000 documents.
func contextFile(t *testing.T) string {
	return rig.Shared(t, "context", func(t rig.T) string {
		path := filepath.Join(rig.TempDir(t), "context.pkl")
		const source = `import os, pickle, sys
with open(sys.argv[1], "wb") as file:
    pickle.dump({"user": "ann", "documents": [os.urandom(242) for _ in range(1000)]}, file, 4)`
		if output, err := exec.Command(rig.Python(t, rig.Celery56), "-c", source, path).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return path
	})
}
