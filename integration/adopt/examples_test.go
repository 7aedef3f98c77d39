package adopt_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/celery-headroom/headroom/integration/rig"
)

// deployment is a worker on its own vhost, and the environment that leads to it.
type deployment struct {
	vhost *rig.Vhost
	env   []string
}

// deploy runs `celery -A tasks worker` in dir, as the examples say to.
func deploy(t *testing.T, python, dir string, env ...string) deployment {
	t.Helper()
	d := deployment{vhost: rig.Newest.Vhost(t)}
	d.env = append(os.Environ(), "PYTHONDONTWRITEBYTECODE=1", "CELERY_BROKER_URL="+d.vhost.URL,
		"CELERY_RESULT_BACKEND="+rig.RedisDB(t).URL, "HEADROOM_STORE=file://"+rig.TempDir(t))
	log, err := os.Create(filepath.Join(t.TempDir(), "worker.log"))
	if err != nil {
		t.Fatal(err)
	}
	worker := exec.CommandContext(t.Context(), python, "-m", "celery", "-A", "tasks", "worker",
		"--pool=solo", "--loglevel=INFO", "--without-mingle", "--without-gossip")
	worker.Dir, worker.Env, worker.Stdout, worker.Stderr = dir, slices.Concat(d.env, env), log, log
	if err := worker.Start(); err != nil {
		t.Fatal(err)
	}
	logged := func() string {
		text, _ := os.ReadFile(log.Name())
		return string(text)
	}
	t.Cleanup(func() {
		if _ = worker.Wait(); t.Failed() {
			t.Log(logged())
		}
		log.Close()
	})
	rig.Eventually(t, "the worker is ready", func() bool { return strings.Contains(logged(), " ready.") })
	return d
}

func (d deployment) command(t *testing.T, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = d.env
	return cmd
}

func prints(want ...string) func(*testing.T, deployment, string) {
	return func(t *testing.T, d deployment, program string) {
		got := output(t, d.command(t, program))
		for _, text := range want {
			if !strings.Contains(got, text) {
				t.Errorf("the output lacks %q:\n%s", text, got)
			}
		}
	}
}

const mainJobAnswer = "report 42 for user 17, with 245000 characters of history"

func TestTheExamplesRun(t *testing.T) {
	t.Parallel()
	checks := map[string]func(*testing.T, deployment, string){
		"bigheader":   prints("header context went into the body", mainJobAnswer),
		"store":       prints("part 0: 20000000 bytes after a retry", "part 2: 20000000"),
		"pipeline":    prints("the: 3\na: 2\nresult: 2\n"),
		"httpservice": servesAndShutsDown,
	}
	programs := t.TempDir()
	goInCheckout(t, "build", "-o", programs, "./examples/...")
	built, err := os.ReadDir(programs)
	if err != nil || len(built) != len(checks) {
		t.Fatalf("each example needs a check: %v, %v", built, err)
	}
	for name, check := range checks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := deploy(t, rig.Python(t, rig.Celery56), filepath.Join(rig.Root(), "examples", name), "PYTHONPATH="+filepath.Join(rig.Root(), "python"))
			check(t, d, filepath.Join(programs, name))
		})
	}
}

func servesAndShutsDown(t *testing.T, d deployment, program string) {
	address := fmt.Sprint("127.0.0.1:", rig.FreePort(t))
	service := d.command(t, program, "-listen", address)
	if err := service.Start(); err != nil {
		t.Fatal(err)
	}
	call := func(method, path, body string) (status int, answer map[string]any) {
		request, err := http.NewRequest(method, "http://"+address+path, strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return 0, nil
		}
		defer response.Body.Close()
		_ = json.NewDecoder(response.Body).Decode(&answer) // /ready has no body
		return response.StatusCode, answer
	}
	rig.Eventually(t, "the service is ready", func() bool {
		status, _ := call(http.MethodGet, "/ready", "")
		return status == http.StatusOK
	})
	status, accepted := call(http.MethodPost, "/reports", `{"report_id": 42, "lang": "zh"}`)
	if status != http.StatusAccepted {
		t.Fatalf("POST: %d %v", status, accepted)
	}
	rig.Eventually(t, "the report is rendered", func() bool {
		_, answer := call(http.MethodGet, fmt.Sprint("/reports/", accepted["id"]), "")
		return answer["result"] == "report-42.zh.pdf"
	})

	if err := service.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := service.Wait(); err != nil {
		t.Errorf("after SIGTERM: %v", err)
	}
	if log := d.vhost.Log(); strings.Contains(log, "unexpectedly closed") {
		t.Errorf("the service did not close its connection:\n%s", log)
	}
}
