package celery_test

import (
	"fmt"
	"testing"

	"github.com/celery-headroom/headroom/celery"
)

func TestRouting(t *testing.T) {
	config := celery.Config{
		DefaultQueue: "default",
		Defaults:     celery.Task{Priority: new(1)},
		Queues:       []celery.Queue{{Name: "feeds", Exchange: "events", ExchangeType: "topic", RoutingKey: "feed.any"}},
		Routes: []celery.Route{
			{Pattern: "reports.*", Queue: "reports", Priority: new(5)},
			{Pattern: "reports.urgent", Queue: "urgent"},
			{Pattern: "reports.r*", Queue: "never"},
			{Pattern: "mail.[!x]?.*", Exchange: "mail", RoutingKey: "out"},
			{Pattern: "feeds.*", Queue: "feeds"},
		},
	}
	for _, c := range []struct {
		task celery.Task
		want string // queue|exchange|routing key|priority
	}{
		{celery.Task{Name: "other"}, "default||default|1"},
		{celery.Task{Name: "reports.render"}, "reports||reports|5"},
		{celery.Task{Name: "reports.a/b.c"}, "reports||reports|5"},
		{celery.Task{Name: "reports.urgent"}, "urgent||urgent|1"},
		{celery.Task{Name: "reports.render", Queue: "mine", Priority: new(0)}, "mine||mine|0"},
		{celery.Task{Name: "mail.eu.send"}, "|mail|out|1"},
		{celery.Task{Name: "mail.xx.send"}, "default||default|1"},
		{celery.Task{Name: "mail.eu.send", Queue: "mine"}, "mine||mine|1"},
		{celery.Task{Name: "feeds.import"}, "feeds|events|feed.any|1"},
		{celery.Task{Name: "feeds.import", RoutingKey: "feed.rss"}, "feeds|events|feed.rss|1"},
		{celery.Task{Name: "other", RoutingKey: "ignored"}, "default||default|1"},
		{celery.Task{Name: "other", Exchange: "all"}, "|all|default|1"},
	} {
		sent := sendOne(t, config, c.task)
		if got := fmt.Sprintf("%s|%s|%s|%d", sent.Queue, sent.Exchange, sent.RoutingKey, sent.Publishing.Priority); got != c.want {
			t.Errorf("%s with %q|%q|%q went to %s, want %s", c.task.Name, c.task.Queue, c.task.Exchange, c.task.RoutingKey, got, c.want)
		}
	}
}
