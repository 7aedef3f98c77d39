package amqplink

import (
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/internal/transport"
)

func TestBadQueuesAreNamed(t *testing.T) {
	for want, queues := range map[string][]transport.Queue{
		"no name":        {{}},
		"listed twice":   {{Name: "q"}, {Name: "q"}},
		"255 bytes":      {{Name: "q", RoutingKey: strings.Repeat("k", 256)}},
		"ExchangeType":   {{Name: "q", ExchangeType: "headers"}},
		"no MaxPriority": {{Name: "q", Quorum: true, MaxPriority: 9}},
		`"x-expires"`:    {{Name: "q", Arguments: map[string]any{"x-expires": 1.5}}},
	} {
		if _, err := newCatalog(transport.Options{Queues: queues}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func TestQueueArgumentsKeepTheirValue(t *testing.T) {
	spec, err := newQueueSpec(transport.Queue{Arguments: map[string]any{"bytes": 1 << 30, "ttl": time.Minute, "json": 5.0}})
	if got := spec.arguments; err != nil || got["bytes"] != int64(1<<30) || got["ttl"] != int64(60_000) || got["json"] != int64(5) {
		t.Fatal(got, err)
	}
}

func TestTopicMatches(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"a", "a"}: true, {"a", "b"}: false, {"a", "a.b"}: false,
		{"#", "a.b"}: true, {"a.#", "a"}: true, {"a.#", "b.a"}: false,
		{"a.*", "a"}: false, {"a.*", "a.b"}: true, {"a.*", "a.b.c"}: false,
		{"#.b.*", "b.b.b.c"}: true, {"a.#.c", "a.b.d"}: false,
	} {
		if topicMatches(pair[0], pair[1]) != want {
			t.Errorf("%q: want %v", pair, want)
		}
	}
}

func TestWhichTasksWaitInTheBroker(t *testing.T) {
	c, err := newCatalog(transport.Options{Queues: []transport.Queue{
		{Name: "topic", Quorum: true, ExchangeType: "topic", RoutingKey: "jobs.#"},
		{Name: "direct", Quorum: true},
		{Name: "classic", ExchangeType: "topic"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	later := time.Now().Add(time.Hour)
	for r, want := range map[route]bool{
		{exchange: "topic", key: "jobs.a", queue: "topic", eta: later}:                           true,
		{exchange: "topic", key: "jobs.a", eta: later}:                                           true,
		{exchange: "topic", key: "jobs.a", queue: "topic"}:                                       false,
		{exchange: "topic", key: "jobs.a", queue: "topic", eta: time.Now()}:                      false,
		{exchange: "topic", key: "jobs.a", queue: "topic", eta: later, copied: true}:             false,
		{exchange: "topic", key: "unbound", queue: "topic", eta: later}:                          false,
		{exchange: "topic", key: "jobs." + strings.Repeat("a", 200), queue: "topic", eta: later}: false,
		{key: "direct", queue: "direct", eta: later}:                                             false,
		{exchange: "classic", key: "classic", queue: "classic", eta: later}:                      false,
		{key: "unlisted", queue: "unlisted", eta: later}:                                         false,
	} {
		if _, _, got := c.delayed(r); got != want || (c.growth(r) > 0) != want {
			t.Errorf("%+v: got %v", r, got)
		}
	}
}
