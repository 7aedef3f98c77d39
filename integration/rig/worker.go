package rig

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// App describes a Celery app: python/rigapp.py, which has a few general tasks.
type App struct {
	Celery  string // the version; Celery56 by default
	Broker  string // an amqp:// or redis:// URL
	Backend string // optional

	// Config holds Celery settings. The rig changes one default: accept_content
	// is json, pickle and msgpack.
	Config map[string]any
	// Modules names Python modules in the test package's testdata directory.
	// They add tasks or settings after `from rigapp import app`.
	Modules []string
	// ModuleDir is where Modules are, if not in testdata.
	ModuleDir string

	// Plugin calls celery_headroom.install. Without it, the package cannot even
	// be imported.
	Plugin bool
	// Store is the plug-in's store URL, if any.
	Store string
	// PluginOptions holds more keyword arguments of install.
	PluginOptions map[string]any

	// Env holds more environment variables, as NAME=value.
	Env []string
}

// Command returns the app's Python interpreter with the given arguments, not
// yet started, in an environment where `from rigapp import app` works.
func (a App) Command(t T, args ...string) *exec.Cmd {
	t.Helper()
	return a.command(context.Background(), t, args...)
}

func (a App) command(ctx context.Context, t T, args ...string) *exec.Cmd {
	t.Helper()
	description, err := json.Marshal(a)
	Check(t, err)
	modules, err := filepath.Abs(cmp.Or(a.ModuleDir, "testdata"))
	Check(t, err)
	path := []string{filepath.Join(Root(), "integration", "rig", "python"), modules}
	if a.Plugin {
		path = append(path, filepath.Join(Root(), "python"))
	}
	cmd := exec.CommandContext(ctx, Python(t, cmp.Or(a.Celery, Celery56)), args...)
	// Not our own environment: a developer's CELERY_BROKER_URL would beat the app's.
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"),
		"LANG=C.UTF-8",
		"PYTHONPATH=" + strings.Join(path, ":"),
		"PYTHONUNBUFFERED=1",
		"PYTHONNOUSERSITE=1",
		"C_FORCE_ROOT=1", // Celery otherwise refuses pickle as root, which CI is.
		"AWS_EC2_METADATA_DISABLED=true",
		"HEADROOM_RIG_APP=" + string(description),
	}
	if state, err := readServers(); err == nil && state.S3 != "" {
		cmd.Env = append(cmd.Env, Bucket{Endpoint: state.S3}.Env()...)
	}
	cmd.Env = append(cmd.Env, a.Env...)
	return cmd
}

// Run runs Python source in which `app` is defined, with args as sys.argv[1:],
// and returns what it printed.
func (a App) Run(t T, source string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	cmd := a.command(ctx, t, append([]string{"-"}, args...)...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader("from rigapp import app\n"+source), &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("Python: %v\n%s", err, tail(stderr.String()))
	}
	return strings.TrimSpace(string(output))
}

// WorkerOptions describes how an app's worker runs.
type WorkerOptions struct {
	Pool        string   // solo by default; or prefork, threads, gevent
	Concurrency int      // 2 by default
	Queues      []string // the app's by default, which is "celery"
	Args        []string // more arguments of `celery worker`, which beat the rig's
}

// Worker is a running Celery worker.
type Worker struct {
	*process
	Node string // its name in control commands
}

// Start starts a worker, and waits until it has declared its queues and consumes.
// The worker is killed when t ends; if t failed, the end of its log is shown.
func (a App) Start(t T, options WorkerOptions) *Worker {
	t.Helper()
	node := Name("worker") + "@localhost"
	args := []string{
		"-m", "celery", "--app=rigapp", "worker", "--hostname=" + node, "--loglevel=INFO",
		"--without-gossip", "--without-mingle", "--without-heartbeat",
		"--pool", cmp.Or(options.Pool, "solo"), "--concurrency=" + strconv.Itoa(cmp.Or(options.Concurrency, 2)),
	}
	if len(options.Queues) > 0 {
		args = append(args, "--queues="+strings.Join(options.Queues, ","))
	}
	name := "Celery " + cmp.Or(a.Celery, Celery56)
	p := startProcess(t, name, filepath.Join(TempDir(t), "log"), a.Command(t, slices.Concat(args, options.Args)...))
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("the log of %s (%s) ends:\n%s", node, name, tail(p.Log()))
		}
	})
	p.WaitLog(t, "rig: worker ready")
	return &Worker{process: p, Node: node}
}

// Site is the usual set-up of a test: a fresh vhost, a fresh result backend and
// a worker on them.
type Site struct {
	App     App // with its Celery, Broker and Backend filled in
	Vhost   *Vhost
	Backend *Database
	Worker  *Worker
}

// Start makes a [Site] with the pair's versions, or with app.Celery if that is set.
func (p Pair) Start(t T, app App, options WorkerOptions) *Site {
	t.Helper()
	site := &Site{Vhost: p.Vhost(t), Backend: RedisDB(t)}
	app.Celery = cmp.Or(app.Celery, p.Celery)
	app.Broker, app.Backend = site.Vhost.URL, cmp.Or(app.Backend, site.Backend.URL)
	site.App, site.Worker = app, app.Start(t, options)
	return site
}
