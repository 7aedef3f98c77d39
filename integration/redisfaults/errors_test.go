package redisfaults_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestRejectionsAndRecovery(t *testing.T) {
	t.Parallel()
	server, db := start(t)
	client := newClient(t, celery.Config{BrokerURL: server.URL})
	for _, c := range []struct {
		reply       string
		cause, cure []any
	}{
		{"OOM", []any{"config", "set", "maxmemory", 1}, []any{"config", "set", "maxmemory", 0}},
		{"WRONGTYPE", []any{"set", "celery", "text"}, []any{"del", "celery"}},
		{"NOREPLICAS", []any{"config", "set", "min-replicas-to-write", 1}, []any{"config", "set", "min-replicas-to-write", 0}},
		{"READONLY", []any{"replicaof", "127.0.0.1", rig.FreePort(t)}, []any{"replicaof", "no", "one"}},
	} {
		rig.Check(t, db.Do(t.Context(), c.cause...).Err())
		_, err := client.Send(t.Context(), task)
		expectError(t, err, celery.ErrNotSent, celery.ErrRejected, c.reply)
		rig.Check(t, db.Do(t.Context(), c.cure...).Err())
		send(t, client, task)
	}
}

func TestServerThatCannotSaveRejects(t *testing.T) {
	t.Parallel()
	server, db := start(t, `save "3600 1"`)
	rig.Check(t, os.Mkdir(filepath.Join(db.ConfigGet(t.Context(), "dir").Val()["dir"], "dump.rdb"), 0o700))
	rig.Check(t, db.BgSave(t.Context()).Err())
	rig.Eventually(t, "the save to fail", func() bool { return db.Ping(t.Context()).Err() != nil })
	_, err := newClient(t, celery.Config{BrokerURL: server.URL}).Send(t.Context(), task)
	if expectError(t, err, celery.ErrNotSent, celery.ErrRejected, "MISCONF"); errors.Is(err, context.DeadlineExceeded) {
		t.Error("the send waited for its deadline")
	}
}

func TestBusyServerIsWaitedFor(t *testing.T) {
	t.Parallel()
	server, db := start(t, "lua-time-limit 10")
	client := newClient(t, celery.Config{BrokerURL: server.URL, Defaults: celery.Task{Delivery: celery.AtMostOnce}})
	rig.Check(t, client.Ping(t.Context()))
	spare := db.Conn() // A busy server lets nobody log in.
	defer spare.Close()
	rig.Check(t, spare.Ping(t.Context()).Err())
	go db.Eval(t.Context(), "while true do end", nil)
	rig.Eventually(t, "the script", func() bool { return spare.Ping(t.Context()).Err() != nil })
	pending, err := client.SendAsync(t.Context(), task)
	rig.Check(t, err)
	expectError(t, client.Ping(t.Context()), celery.ErrNotSent, celery.ErrNotSent, "BUSY")
	rig.Check(t, spare.ScriptKill(t.Context()).Err())
	if _, err := pending.Wait(t.Context()); err != nil || queued(t, db, "celery")[pending.ID] != 1 {
		t.Errorf("got %v", err)
	}
}

func TestAccessRefused(t *testing.T) {
	t.Parallel()
	server, _ := start(t, "requirepass right-secret", "user ann on >ann-secret ~other* +@all", "user least on >least-secret ~celery* +ping +lpush")
	for url, reply := range map[string]string{
		"redis://%s":                  "NOAUTH",
		"redis://:wrong-secret@%s":    "WRONGPASS",
		"redis://ann:ann-secret@%s":   "NOPERM",
		"redis://:right-secret@%s/99": "out of range",
	} {
		client := newClient(t, celery.Config{BrokerURL: fmt.Sprintf(url, server.Addr)})
		_, err := client.Send(t.Context(), task)
		expectError(t, err, celery.ErrNotSent, celery.ErrAccessRefused, reply)
		_, err = client.Control().Ping(t.Context())
		expectError(t, err, celery.ErrNotSent, celery.ErrAccessRefused, reply)
	}
	send(t, newClient(t, celery.Config{BrokerURL: "redis://least:least-secret@" + server.Addr}), task)

	sentinel := startSentinel(t, server, "requirepass sentinel-secret")
	_, err := newClient(t, celery.Config{BrokerURL: "sentinel://" + sentinel.Addr + "?master_name=main"}).Send(t.Context(), task)
	expectError(t, err, celery.ErrNotSent, celery.ErrAccessRefused, "NOAUTH")
}

func TestOneBadTaskHarmsNoOther(t *testing.T) {
	t.Parallel()
	server, db := start(t, "proto-max-bulk-len 2mb")
	rig.Check(t, db.Set(t.Context(), "text", "", 0).Err())
	rig.Check(t, db.SAdd(t.Context(), "_kombu.binding.both", "key\x06\x16\x06\x16text", "key\x06\x16\x06\x16other").Err())
	tasks := slices.Repeat([]celery.Task{task}, 12)
	tasks[1].Queue = "text"
	tasks[3].Args = []any{strings.Repeat("x", 2<<20)}
	tasks[4].Args = []any{strings.Repeat("x", 1<<20)}
	tasks[5].Headers = map[string]any{"h": map[string]any{"__type__": "unknown", "__value__": 1}}
	tasks[7].Exchange = "unbound"
	tasks[9].Exchange, tasks[9].RoutingKey = "both", "key"

	client := newClient(t, celery.Config{BrokerURL: server.URL})
	results, err := client.SendBatch(t.Context(), tasks)
	failed, ok := errors.AsType[*celery.BatchError](err)
	if !ok {
		t.Fatalf("got %v", err)
	}
	expectError(t, failed.Errors[1], celery.ErrNotSent, celery.ErrRejected, "WRONGTYPE")
	expectError(t, failed.Errors[3], celery.ErrNotSent, celery.ErrRejected, "proto-max-bulk-len")
	expectError(t, failed.Errors[5], celery.ErrNotSent, celery.ErrNotSent, "__type__")
	expectError(t, failed.Errors[7], celery.ErrNotSent, celery.ErrUnroutable, `"unbound"`)
	expectError(t, failed.Errors[9], celery.ErrOutcomeUnknown, celery.ErrRejected, "WRONGTYPE") // one of its queues has it
	ids := queued(t, db, "celery")
	for _, i := range []int{0, 2, 4, 6, 8, 10, 11} {
		if results[i] == nil || ids[results[i].ID] != 1 || len(ids) != 7 {
			t.Errorf("task %d: %v; the queue holds %v", i, failed.Errors[i], ids)
		}
	}

	rig.Check(t, db.SAdd(t.Context(), "_kombu.binding.unbound", "celery\x06\x16\x06\x16late").Err())
	if id := send(t, client, tasks[7]).ID; queued(t, db, "late")[id] != 1 {
		t.Error("a new binding went unseen")
	}
}

func TestFanoutWithNoListenerIsUnroutable(t *testing.T) {
	t.Parallel()
	db := rig.RedisDB(t)
	rig.Check(t, db.Client.SAdd(t.Context(), "_kombu.binding.all", "\x06\x16\x06\x16of-a-dead-worker").Err())
	client := newClient(t, celery.Config{BrokerURL: db.URL, Queues: []celery.Queue{{Name: "all", ExchangeType: "fanout"}}})
	_, err := client.Send(t.Context(), celery.Task{Name: "t", Queue: "all"})
	expectError(t, err, celery.ErrNotSent, celery.ErrUnroutable, "no worker listens")
	rig.Check(t, client.Control().Revoke(t.Context(), "an id"))
}
