package plugin_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestThreeRetriesSeeTheSameBytes(t *testing.T) {
	eachWay(t, func(t *testing.T, s *site, client *celery.Client) {
		for _, serializer := range []string{"json", "pickle", "msgpack"} {
			for _, value := range []any{randomBytes(headerSize), strings.Repeat("汉", headerSize/3)} {
				task := watch(value, 3)
				task.Serializer, task.ExpiresIn = serializer, time.Hour // a stock 5.2 loses the retry of a task that expires
				s.checkSucceeds(t, send(t, client, task), value, 4)
			}
		}
	})
}

func TestTasksNeedNoChange(t *testing.T) {
	eachWay(t, func(t *testing.T, s *site, client *celery.Client) {
		value := randomBytes(headerSize)
		headers := map[string]any{"context": value}
		for name, runs := range map[string]int{"autoretry": 3, "custom": 2, "replaced": 2} {
			s.checkSucceeds(t, send(t, client, celery.Task{Name: name, Headers: headers}), value, runs)
		}
		s.checkSucceeds(t, send(t, client, celery.Task{Name: "forward", Headers: headers})+"-child", value, 1)
	})
}

func TestTracingHandlersSeeRestoredHeaders(t *testing.T) {
	eachWay(t, func(t *testing.T, s *site, client *celery.Client) {
		baggage := "k=" + strings.Repeat("v", headerSize)
		task := celery.Task{Name: "traced", Headers: map[string]any{"baggage": baggage}}
		s.checkSucceeds(t, send(t, client, task), baggage, 2)
	})
}

func TestARequestShowsNoTraceOfTheSpill(t *testing.T) {
	const want = `{"callbacks": null, "headers": ["context", "tenant"], "routing_key": "celery", ` +
		`"shadow": null, "stamps": null, "task": "describe", "tenant": "acme"}`
	eachWay(t, func(t *testing.T, s *site, client *celery.Client) {
		headers := map[string]any{"context": strings.Repeat("x", headerSize), "tenant": "acme"}
		var got string
		s.Backend.Result(t, send(t, client, celery.Task{Name: "describe", Headers: headers}), &got)
		if got != want {
			t.Errorf("the request is\n%s, want\n%s", got, want)
		}
	})
}

func TestLaterStepsGetTheirHeaders(t *testing.T) {
	eachWay(t, func(t *testing.T, s *site, client *celery.Client) {
		value := randomBytes(headerSize)
		steps := []celery.Task{watch(value, 1), watch(value, 1), watch(value, 1), watch(value, 1), watch(value, 1)}
		// The replacement takes over the rest of the chain, stand-ins and all.
		replaced := celery.Task{Name: "replaced", ID: rig.Name("task"), Headers: map[string]any{"context": value}}
		send(t, client, celery.Chain(replaced, steps[0], celery.Chord(celery.Group(steps[1], steps[2]), steps[3]), steps[4]))
		for _, step := range append(steps, replaced) {
			s.checkSucceeds(t, step.ID, value, 2)
		}
	})
}

// A stock Celery 5.2 drops each of these in a retry, and later versions change some.
func TestSmallHeadersAreTheSameAfterARetry(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		s := pluginSite(t, pair, setups()[0])
		client := s.client(t, nil)
		for _, c := range []struct {
			value any
			seen  string
		}{
			{"text", digest("text")},
			{[]byte("also text"), digest([]byte("also text"))},
			{[]byte{0xff}, digest([]byte{0xff})},
			{math.MinInt32, "-2147483648"},
			{-1 << 40, "-1099511627776"},
			{math.NaN(), "nan"},
			{map[string]any{"k": []any{2.0, nil, []byte("b")}}, "{'k': [2.0, None, b'b']}"},
		} {
			id := send(t, client, watch(c.value, 2))
			s.Backend.Result(t, id, new(any))
			s.checkNotes(t, id, c.seen, 3)
		}
		s.checkUnharmed(t)
	})
}

func TestCelery52WithoutTheWorkersSetting(t *testing.T) {
	t.Parallel()
	s := pluginSite(t, rig.Oldest, setups()[0])
	config := s.config(nil)
	config.Workers = ""
	client := connect(t, config)
	for _, size := range []int{100, 120_000, headerSize} {
		value := append(randomBytes(size), 0xff)
		first, second := watch(value, 2), watch(value, 2)
		send(t, client, celery.Chain(first, second))
		s.checkSucceeds(t, first.ID, value, 3)
		s.checkSucceeds(t, second.ID, value, 3)
	}
}

func TestARetryRenewsItsBlobs(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		s := pluginSite(t, pair, setup{"threads", "redis"})
		config := s.config(s.store)
		config.Budget.Retention = budget.DefaultRetention / 7
		value := randomBytes(headerSize)
		s.checkSucceeds(t, send(t, connect(t, config), watch(value, 1)), value, 2)
		key := "headroom:blob:" + strings.TrimPrefix(digest(value), "bytes:")
		life, err := rig.OpenRedis(t, s.App.Store).Client.TTL(t.Context(), key).Result()
		rig.Check(t, err)
		if life < 6*config.Budget.Retention {
			t.Errorf("the blob lives for %s, want the worker's retention of 7 days", life)
		}
	})
}

func TestRedisAsTheBroker(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		store, url := openStore(t, "file")
		backend := rig.RedisDB(t)
		app := rig.App{
			Celery: pair.Celery, Broker: rig.RedisDB(t).URL, Backend: backend.URL,
			Plugin: true, Store: url, Modules: []string{"spilled"},
		}
		s := &site{&rig.Site{App: app, Backend: backend, Worker: app.Start(t, rig.WorkerOptions{})}, store}
		for _, store := range []budget.Store{nil, store} {
			client := s.client(t, store)
			for _, value := range []any{randomBytes(headerSize), strings.Repeat("x", headerSize), []byte{0xff}} {
				first, second := watch(value, 3), watch(value, 1)
				send(t, client, celery.Chain(first, second))
				s.checkSucceeds(t, first.ID, value, 4)
				s.checkSucceeds(t, second.ID, value, 2)
			}
		}
	})
}

func TestTheWorkerDescribesThePlugin(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		s := pluginSite(t, pair, setup{"prefork", "file"})
		replies, err := s.client(t, nil).Control().Limit(1).Within(rig.Patience).Inspect(t.Context(), "headroom", nil)
		rig.Check(t, err)
		var answer struct {
			Version string `json:"version"`
			Formats []int  `json:"formats"`
			Store   string `json:"store"`
			Celery  string `json:"celery"`
		}
		if len(replies) != 1 {
			t.Fatalf("got %d replies", len(replies))
		}
		rig.Check(t, replies[0].Decode(&answer))
		if answer.Version == "" || len(answer.Formats) != 1 || answer.Store != s.App.Store ||
			!strings.HasPrefix(answer.Celery, pair.Celery) {
			t.Errorf("the worker answered %+v", answer)
		}
	})
}
