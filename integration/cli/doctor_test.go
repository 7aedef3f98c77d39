package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/integration/rig"
)

type findings []struct{ Check, Level, Message, Advice string }

func (s shell) doctor(t *testing.T, code int, args ...string) findings {
	t.Helper()
	return decode[struct{ Findings findings }](t, s.run(t, code, append([]string{"doctor", "--json"}, args...)...).stdout).Findings
}

// doctor names the site's worker, so that it need not wait for others.
func (s *site) doctor(t *testing.T, code int, args ...string) findings {
	t.Helper()
	return s.shell.doctor(t, code, append(args, "-d", s.worker.Node, "--within=60")...)
}

func (all findings) want(t *testing.T, check, level, text string) {
	t.Helper()
	for _, f := range all {
		if f.Check == check && f.Level == level && strings.Contains(f.Message+" "+f.Advice, text) {
			if (level == "problem" || level == "warning") && f.Advice == "" {
				t.Errorf("%s does not say what to do", check)
			}
			return
		}
	}
	t.Errorf("want a %s of %s with %q among %+v", level, check, text, all)
}

func TestDoctorWithAStockWorker(t *testing.T) {
	t.Parallel()
	s := stockSite(t)
	got := s.doctor(t, 0)
	got.want(t, "broker.node", "ok", "frame_max is 131,072, so headers may take 114,680 bytes")
	got.want(t, "queue.consumers", "ok", "1 consumer")
	got.want(t, "worker.version", "ok", "Celery 5.6")
	got.want(t, "worker.plugin", "warning", "cannot be retried")
	got.want(t, "backend.access", "ok", "answers")
	got.want(t, "store.none", "note", "into the body")
	s.doctor(t, 1, "--strict")

	got = s.doctor(t, 1, "--store", "file://"+t.TempDir(), "--queue", "celery,typo", "--result-backend", rig.RedisDB(t).URL)
	got.want(t, "worker.plugin", "problem", "install(app, store=URL)")
	got.want(t, "queue.missing", "problem", "-Q typo")
	got.want(t, "backend.workers", "warning", s.backend.URL)

	s.doctor(t, 1, "--serializer=msgpack").want(t, "worker.serializer", "problem", "would discard a task in msgpack")
	s.shell.doctor(t, 0, "--control-exchange=other", "--within=0.1").want(t, "worker.none", "warning", "Queues have consumers")
}

func TestDoctorWithAnOldWorkerAndAStore(t *testing.T) {
	t.Parallel()
	s := oldSite(t)
	s.doctor(t, 1).want(t, "worker.version", "problem", "--workers 5.2")
	got := s.doctor(t, 0, "--workers=5.2", "--store", s.store, "--strict")
	got.want(t, "worker.version", "ok", "Celery 5.2")
	got.want(t, "worker.plugin", "ok", "reading "+s.store)
	got.want(t, "store.access", "ok", "read back")
	s.doctor(t, 0, "--workers=5.2", "--store", "file://"+t.TempDir()).want(t, "store.workers", "warning", s.store)
	s.doctor(t, 1, "--workers=5.2", "--store", rig.RedisDB(t).URL).want(t, "store.workers", "problem", s.store)
}

func TestDoctorOnRedis(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	got := s.doctor(t, 0, "--store", s.store, "--strict")
	got.want(t, "broker.node", "ok", "no frame limit")
	got.want(t, "queue.consumers", "ok", "1 consumer")
	got.want(t, "worker.plugin", "ok", "reading "+s.store)
	contains(t, s.run(t, 1, "doctor", "--queue=idle", "-d", s.worker.Node, "--within=60").stdout, "✗ idle: no consumer, 0 tasks waiting", "1 problem, 0 warnings.")
}

func TestDoctorWithoutWorkersChangesNothing(t *testing.T) {
	t.Parallel()
	vhost := rig.Pairs()[0].Vhost(t)
	queue := vhost.Queue(t, nil)
	sh := at(fmt.Sprintf("amqp://127.0.0.1:%d;%s", rig.FreePort(t), vhost.URL), "db+sqlite:///results.db")
	sh.run(t, 0, "send", "t", "--queue", queue)
	missing := filepath.Join(t.TempDir(), "typo")

	got := sh.doctor(t, 1, "--queue", queue+",absent", "--within=0.1", "--store", "file://"+missing)
	got.want(t, "broker.node", "warning", "other nodes")
	got.want(t, "broker.node", "ok", "RabbitMQ")
	got.want(t, "queue.consumers", "problem", "no consumer, 1 task waiting")
	got.want(t, "queue.missing", "problem", "does not exist")
	got.want(t, "worker.none", "problem", "Start one")
	got.want(t, "backend.access", "warning", "neither Redis nor rpc://")
	got.want(t, "store.access", "problem", "does not exist")

	if _, err := os.Stat(missing); err == nil {
		t.Error("the store's directory was created")
	}
	if _, err := rig.Channel(t, vhost.URL).QueueDeclarePassive("absent", true, false, false, false, nil); err == nil {
		t.Error("the missing queue was created")
	}
	if task, ok, err := rig.Channel(t, vhost.URL).Get(queue, true); !ok || task.Redelivered {
		t.Errorf("the waiting task was touched: present %t, redelivered %t, %v", ok, task.Redelivered, err)
	}
}

func TestDoctorSeesAnAlarmAndUnequalFrames(t *testing.T) {
	if !rig.Soak() {
		t.Skip("a soak test: it starts a broker of its own")
	}
	node := rig.StartRabbit(t, rig.RabbitOptions{Config: []string{"frame_max = 8192"}})
	node.Ctl(t, "set_vm_memory_high_watermark", "0.000001")
	got := at(node.URL()+";"+rig.Pairs()[0].Vhost(t).URL, "").doctor(t, 1, "--timeout=3")
	got.want(t, "broker.node", "ok", "frame_max is 8,192")
	got.want(t, "broker.frame_max", "warning", "differ")
	got.want(t, "broker.alarm", "problem", "memory")
	if len(got) != 6 {
		t.Errorf("want the alarm once, and no word of silent workers: %+v", got)
	}
}
