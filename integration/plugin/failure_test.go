package plugin_test

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// damagedStore writes what damage makes of a blob, or nothing for nil.
type damagedStore struct {
	budget.Store
	damage func([]byte) []byte
}

func (s damagedStore) Put(ctx context.Context, key string, data []byte, until time.Time) error {
	if data = s.damage(slices.Clone(data)); data == nil {
		return nil
	}
	return s.Store.Put(ctx, key, data, until)
}

func TestADamagedBlobIsARecordedFailure(t *testing.T) {
	cases := []struct {
		exception, words string
		damage           func([]byte) []byte
	}{
		{"BlobMissingError", "has no blob", func([]byte) []byte { return nil }},
		{"BlobCorruptError", "SHA-256", func(data []byte) []byte { data[7]++; return data }},
		{"BlobSizeError", "its pointer says", func(data []byte) []byte { return append(data, data...) }},
	}
	eachSite(t, true, func(t *testing.T, s *site) {
		for _, c := range cases {
			value := randomBytes(headerSize)
			task, next := watch(value, 0), watch("small", 0)
			errback := celery.Task{Name: "errback"}
			send(t, s.client(t, damagedStore{s.store, c.damage}), celery.Chain(task, next).LinkError(errback))
			s.checkFails(t, task.ID, c.exception, c.words)
			s.checkFails(t, next.ID, c.exception, `header 'context'`)
			s.Worker.WaitLog(t, task.ID+"] raised unexpected: "+c.exception)
			s.checkRuns(t, task.ID, value, 0)
			s.checkRuns(t, task.ID+"-errback", c.exception, 1)
		}
		s.checkUnharmed(t)
	})
}

func TestABadPointerIsARecordedFailure(t *testing.T) {
	cases := []struct{ exception, words, from, to string }{
		{"UnknownFormatError", "upgrade celery-headroom", `"v":1`, `"v":2`},
		{"BlobSizeError", "max_restore_size", `"size":\d+`, `"size":99000000000`},
		{"InvalidKeyError", "../outside", `"key":"\w+"`, `"key":"../outside"`},
		{"InvalidPointerError", "encoding", `"encoding":"bytes"`, `"encoding":"pickle"`},
		{"InvalidPointerError", "not a JSON object", `^.`, ``},
	}
	eachSite(t, true, func(t *testing.T, s *site) {
		client, channel, parked := s.client(t, s.store), rig.Channel(t, s.Vhost.URL), s.Vhost.Queue(t, nil)
		value := randomBytes(headerSize)
		for _, c := range cases {
			task := watch(value, 0)
			task.Queue = parked
			send(t, client, task)
			sent, found, err := channel.Get(parked, true)
			if !found {
				t.Fatalf("the queue is empty: %v", err)
			}
			sent.Headers["headroom"] = regexp.MustCompile(c.from).ReplaceAllString(sent.Headers["headroom"].(string), c.to)
			rig.Check(t, channel.PublishWithContext(t.Context(), "", "celery", false, false, amqp.Publishing{
				Headers: sent.Headers, ContentType: sent.ContentType, ContentEncoding: sent.ContentEncoding, Body: sent.Body,
			}))
			s.checkFails(t, task.ID, c.exception, c.words)
			s.checkRuns(t, task.ID, value, 0)
		}
		s.checkSucceeds(t, send(t, client, watch(value, 0)), value, 1)
	})
}

func TestAWorkerWithoutTheStoreSaysSo(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		s, value := pluginSite(t, pair, setups()[0]), randomBytes(headerSize)
		store, _ := openStore(t, "file")
		client := s.client(t, store)
		id := send(t, client, watch(value, 0))
		s.checkFails(t, id, "StoreNotConfiguredError", "store=")
		s.checkRuns(t, id, value, 0)

		unknown := watch(value, 0)
		unknown.Name = "no.such.task"
		s.checkFails(t, send(t, client, unknown), "NotRegistered", "no.such.task")
	})
}

// While one task waits for the store, the consumer goes on and other tasks run.
func TestAnUnreachableStoreIsTriedAgainInThePool(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		for _, pool := range []string{"prefork", "threads", "gevent"} {
			t.Run(pool, func(t *testing.T) {
				s, value := start(t, pair, true, setup{pool, "file"}), randomBytes(headerSize)
				dir := strings.TrimPrefix(s.App.Store, "file://")
				client := s.client(t, movedAway{s.store, dir})
				id := send(t, client, watch(value, 0))
				s.Worker.WaitLog(t, "trying the store again")
				s.checkSucceeds(t, send(t, client, watch("small", 0)), "small", 1)
				s.checkRuns(t, id, value, 0)

				rig.Check(t, os.Rename(dir+".away", dir))
				s.checkSucceeds(t, id, value, 1)
			})
		}
	})
}

// movedAway is a directory that vanishes after a write, like a lost mount.
type movedAway struct {
	budget.Store
	dir string
}

func (s movedAway) Put(ctx context.Context, key string, data []byte, until time.Time) error {
	if err := s.Store.Put(ctx, key, data, until); err != nil {
		return err
	}
	return os.Rename(s.dir, s.dir+".away")
}

func TestAStoreThatStaysUnreachableIsARecordedFailure(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		server := rig.StartRedis(t, rig.RedisOptions{})
		server.Kill()
		s := &site{Site: pair.Start(t, rig.App{
			Plugin: true, Store: "redis://:hunter2@" + server.Addr, Modules: []string{"spilled"},
			PluginOptions: map[string]any{"store_timeout": 1},
		}, rig.WorkerOptions{})}
		store, _ := openStore(t, "file")
		value := randomBytes(headerSize)
		id := send(t, s.client(t, store), watch(value, 0))
		s.checkFails(t, id, "StoreUnreachableError", server.Addr)
		s.checkRuns(t, id, value, 0)
		s.Worker.WaitLog(t, "raised unexpected")
		if meta := s.Backend.RawMeta(t, id); strings.Contains(s.Worker.Log()+string(meta), "hunter2") {
			t.Errorf("the store's password is in the log or the result:\n%s", s.Worker.Log())
		}
	})
}
