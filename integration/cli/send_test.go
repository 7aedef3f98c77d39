package cli_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/integration/rig"
)

type sent struct {
	ID     string
	State  string
	Result struct {
		Type, SHA256 string
		Size         int
	}
	Budget struct {
		Size, Unmoved, Limit int
		Moves                []budget.Move
	}
}

func TestMainJob(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name  string
		site  func(*testing.T) *site
		flags []string
		place budget.Place
	}{
		{"into the body of a stock worker", stockSite, nil, budget.InBody},
		{"into a pickled and compressed body", stockSite, []string{"--serializer=pickle", "--compression=gzip"}, budget.InBody},
		{"into a file store on Celery 5.2", oldSite, []string{"--workers=5.2"}, budget.InStore},
		{"into a Redis store on Redis", redisSite, nil, budget.InStore},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			s, file := test.site(t), contextFile(t)
			data, err := os.ReadFile(file)
			if err != nil || len(data) < 245_000 {
				t.Fatalf("the pickle has %d bytes: %v", len(data), err)
			}
			flags := append([]string{"rig.header", "-a", `["context"]`, "--header-pickle", "context=" + file, "--store=" + s.store, "--wait", "--json"}, test.flags...)
			got := decode[sent](t, s.run(t, 0, append([]string{"send"}, flags...)...).stdout)
			if got.State != "SUCCESS" || got.Result.Type != "bytes" || got.Result.SHA256 != fmt.Sprintf("%x", sha256.Sum256(data)) {
				t.Errorf("the task saw %+v", got)
			}
			if len(got.Budget.Moves) != 1 || got.Budget.Moves[0].To != test.place {
				t.Fatalf("moves: %+v, want one into the %s", got.Budget.Moves, test.place)
			}

			// The two processes' ids, which are in the origin header, may differ in length.
			told := decode[struct {
				Size, Limit int
				Headers     []struct {
					Size  int
					Place budget.Place
				}
			}](t, s.run(t, 3, append([]string{"explain"}, flags...)...).stdout)
			if gap := told.Size - got.Budget.Size; gap < -6 || gap > 6 || told.Limit != got.Budget.Limit ||
				told.Headers[0].Size != got.Budget.Moves[0].Size || told.Headers[0].Place != test.place {
				t.Errorf("explain said %+v, and send did %+v", told, got.Budget)
			}
		})
	}
}

func TestSendPrintsAnIDThatResultReads(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]*site{"RabbitMQ": stockSite(t), "Redis": redisSite(t)} {
		id := strings.TrimSuffix(s.run(t, 0, "send", "probe.context", "--header-pickle", "context="+contextFile(t)).stdout, "\n")
		if got := at("", "").run(t, 0, "result", id, "--wait", "--result-backend", s.backend.URL).stdout; got != "1000\n" {
			t.Errorf("%s: the result is %q", name, got)
		}
	}
}

func TestArgumentsStayExact(t *testing.T) {
	t.Parallel()
	const args = `[123456789012345678901234567890, 9007199254740993, 2.0, 1e2, 0.1, NaN, {"z": 1, "a": {"y": 2, "b": 3}}, "é😀",
		{"__type__": "decimal", "__value__": "1.10"}, {"__type__": "base64", "__value__": "/wA="}]`
	const want = `((123456789012345678901234567890, 9007199254740993, 2.0, 100.0, 0.1, nan, {'z': 1, 'a': {'y': 2, 'b': 3}}, 'é😀', ` +
		`Decimal('1.10'), b'\xff\x00'), [('k', -0.0)])` + "\n"
	s := stockSite(t)
	for _, serializer := range []string{"json", "pickle"} {
		if got := s.run(t, 0, "send", "probe.repr", "-a", args, "-k", `{"k": -0.0}`, "--serializer", serializer, "-w").stdout; got != want {
			t.Errorf("%s:\n got %s\nwant %s", serializer, got, want)
		}
	}
	got := at(s.broker, "rpc://").run(t, 0, "send", "rig.add", "-a", "[1, 2]", "--result-backend", s.backend.URL, "-w", "--json")
	contains(t, got.stdout, `"result":3,`)
	contains(t, s.run(t, 0, "send", "rig.echo", "-a", "[18446744073709551617, 2.0]", "-w", "--json").stdout, `[18446744073709551617,2.0]`)
}

func TestOptionsReachTheWorker(t *testing.T) {
	t.Parallel()
	id := rig.Name("id")
	got := stockSite(t).run(t, 0, "send", "probe.options", "--id", id, "--eta", "2020-01-02 03:04:05", "--expires", "2999-01-01T00:00:00+02:00",
		"--time-limit", "2m", "--soft-time-limit", "90.5", "--shadow", "alias", "--priority", "7", "--exchange", "celery", "--routing-key", "celery", "-w", "--json")
	contains(t, got.stdout, `["`+id+`","2020-01-02T03:04:05+00:00","2999-01-01T00:00:00+02:00",[120,90.5],"alias",7]`)
}

func TestWaitOverRPC(t *testing.T) {
	t.Parallel()
	app := rig.App{Broker: rig.Pairs()[0].Vhost(t).URL, Backend: "rpc://"}
	app.Start(t, rig.WorkerOptions{})
	sh := at(app.Broker, app.Backend)
	if got := sh.run(t, 0, "send", "rig.add", "-a", "[2, 3]", "--wait").stdout; got != "5\n" {
		t.Errorf("the result is %q", got)
	}
	at(app.Broker, rig.RedisDB(t).URL).doctor(t, 1).want(t, "backend.workers", "problem", "rpc://")
}

func TestFailuresAndControlCodes(t *testing.T) {
	t.Parallel()
	s := stockSite(t)
	failed := s.run(t, 1, "send", "probe.escapes", "-a", "[true]", "-w")
	contains(t, failed.stderr, "Traceback", `ValueError: \x1b[2J\u009b31m\a\u202e`)
	value := s.run(t, 0, "send", "probe.escapes", "-a", "[false]", "-w", "--json")
	if got := decode[struct{ Result string }](t, value.stdout).Result; got != "\x1b[2J\u009b31m\a\u202e" {
		t.Errorf("the JSON holds %q", got)
	}
	for _, got := range []output{failed, value,
		s.run(t, 1, "send", "probe.escapes", "-a", "[true]", "-w", "--json"),
		s.run(t, 0, "send", "probe.escapes", "-a", "[false]", "-w"),
		s.run(t, 4, "send", "rig.add", "--queue", "\x1b[2J\u009b"),
	} {
		if strings.ContainsAny(got.stdout+got.stderr, "\x1b\u009b\a\u202e") {
			t.Errorf("a control code got through: %q", got)
		}
	}
}

func TestSendWithoutAWorker(t *testing.T) {
	t.Parallel()
	vhost := rig.Pairs()[0].Vhost(t)
	sh := at(vhost.URL, rig.RedisDB(t).URL)
	contains(t, sh.run(t, 4, "send", "t", "--queue", "typo").stderr, `"typo"`, "--declare")
	contains(t, sh.run(t, 3, "send", "t", "--refuse", "--header-pickle", "context="+contextFile(t)).stderr, `"context"`, "114680")
	contains(t, sh.run(t, 6, "send", "t", "--queue", "new", "--declare", "--wait-timeout", "0.1", "--json").stdout, `"state":"PENDING"`, `"id":"`)
	if got := waiting(t, vhost, "new"); got != 1 {
		t.Errorf("%d tasks are queued, want 1", got)
	}
	down := fmt.Sprintf("redis://127.0.0.1:%d", rig.FreePort(t))
	contains(t, sh.run(t, 6, "send", "t", "--queue", "new", "--id", "x", "--wait", "--result-backend", down).stderr, "task x was sent; cannot read the result")
	contains(t, sh.run(t, 6, "inspect", "ping", "--within", "0.1").stderr, "no worker replied")
	contains(t, sh.run(t, 6, "revoke", "some-id", "--within", "0.1", "--json").stdout, `"kind":"no_answer"`)
}

func waiting(t *testing.T, vhost *rig.Vhost, name string) int {
	t.Helper()
	queue, err := rig.Channel(t, vhost.URL).QueueDeclarePassive(name, true, false, false, false, nil)
	if err != nil {
		t.Fatal(err)
	}
	return queue.Messages
}

func TestNoPasswordInAnyOutput(t *testing.T) {
	t.Parallel()
	s := stockSite(t)
	closed := fmt.Sprintf("ann:hunter2@127.0.0.1:%d", rig.FreePort(t))
	refused := at(strings.Replace(s.broker, "guest:guest", "ann:hunter2", 1), "")
	down := append(at("amqp://"+closed, "redis://"+closed), "HEADROOM_STORE=redis://"+closed)
	conf := s.run(t, 0, "inspect", "conf", "-d", s.worker.Node, "--within=60")
	contains(t, conf.stdout, "https://ann:***@example.invalid/")
	for _, got := range []output{conf,
		s.run(t, 0, "inspect", "report", "-d", s.worker.Node, "--within=60", "--json"),
		refused.run(t, 4, "send", "t"), refused.run(t, 1, "doctor"),
		down.run(t, 4, "send", "t", "--json"), down.run(t, 1, "doctor", "--json"), down.run(t, 4, "result", "id"), down.run(t, 4, "revoke", "id"),
		down.run(t, 4, "send", "t", "-b", s.broker, "--header-pickle", "context="+contextFile(t)),
	} {
		if strings.Contains(got.stdout+got.stderr, "hunter2") {
			t.Errorf("the password is in %q", got)
		}
	}
}

func TestRevokeAndInspect(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *site{"RabbitMQ": stockSite, "Celery 5.2": oldSite, "Redis": redisSite} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, id := start(t), rig.Name("id")
			only := []string{"-d", s.worker.Node, "--within=60"}
			contains(t, s.run(t, 0, append([]string{"revoke", id + "\r"}, only...)...).stdout, "Revoked 1 task on "+s.worker.Node)
			contains(t, s.run(t, 1, "send", "rig.add", "-a", "[1, 2]", "--id", id, "-w", "--json").stdout, `"state":"REVOKED"`)
			replies := decode[struct{ Replies map[string][]string }](t, s.run(t, 0, append([]string{"inspect", "revoked", "--json"}, only...)...).stdout)
			contains(t, strings.Join(replies.Replies[s.worker.Node], " "), id)
			contains(t, s.run(t, 1, append([]string{"inspect", "nonsense"}, only...)...).stderr, "KeyError")
		})
	}
}

func TestS3StoreAndSweep(t *testing.T) {
	t.Parallel()
	vhost, bucket := rig.Pairs()[0].Vhost(t), rig.S3(t)
	for url, sh := range map[string]shell{bucket.URL: bucket.Env(), "file://" + filepath.Join(t.TempDir(), "blobs"): nil} {
		sh = append(sh, "HEADROOM_STORE="+url, "CELERY_BROKER_URL="+vhost.URL)
		send := []string{"send", "t", "--declare", "--header-pickle", "context=" + contextFile(t), "--retention"}
		contains(t, sh.run(t, 0, append(send, "1h")...).stderr, "moved into the store")
		sh.run(t, 0, "send", "t", "-H", "text="+strings.Repeat("x", 120_000), "--retention", "1ms")
		rig.Eventually(t, "the short-lived blob to be swept", func() bool {
			swept := decode[struct{ Blobs, Bytes int }](t, sh.run(t, 0, "store", "sweep", "--json").stdout)
			if swept.Blobs > 1 || swept.Bytes > 200_000 {
				t.Fatalf("a live blob was swept: %+v", swept)
			}
			return swept.Blobs == 1
		})
	}
}
