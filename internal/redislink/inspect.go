package redislink

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/celery-headroom/headroom/internal/redisurl"
	"github.com/celery-headroom/headroom/internal/transport"
)

var globSign = regexp.MustCompile(`[*?[\]\\]`)

// ask puts a question on a connection of its own, so that a caller who gives up
// cuts no task off.
func ask(ctx context.Context, node *redisurl.Target, question func(*connection) error) error {
	c, err := connect(ctx, node)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.within(ctx, func() error { return question(c) }); err != nil {
		return describe(err)
	}
	return nil
}

// Ping uses the connection that tasks take, and the next one if that is lost.
func (l *link) Ping(ctx context.Context) error {
	for {
		present, err := l.Session(ctx)
		if err != nil {
			return err
		}
		s, answer := present.(*session), make(chan error, 1)
		if err := l.Go(func(context.Context) { answer <- s.ping() }); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return &transport.Error{Err: ctx.Err()}
		case err := <-answer:
			if err == nil {
				return nil
			} else if s.life.Err() == nil {
				return describe(err)
			}
		}
	}
}

func (l *link) InspectQueue(ctx context.Context, name string) (status transport.QueueStatus, _ error) {
	if name == "" {
		return status, &transport.Error{Err: errors.New("the queue's name is empty")}
	}
	present, err := l.Session(ctx)
	if err != nil {
		return status, err
	}
	status.Consumers = -1
	err = ask(ctx, present.(*session).connection.node, func(c *connection) (err error) {
		for _, list := range l.keys.lists(name) {
			length, err := c.LLen(ctx, list).Result()
			if err != nil {
				return err
			}
			status.Messages += int(length)
		}
		if status.Exists = status.Messages > 0; !status.Exists {
			status.Exists, err = l.isBound(ctx, c, name)
		}
		return err
	})
	return status, err
}

// isBound reports whether a worker has declared the queue. That is the only
// trace of an empty one.
func (l *link) isBound(ctx context.Context, c *connection, queue string) (bool, error) {
	sets := []string{l.keys.bindings(queue)} // the usual place, which spares the scan
	pattern := globSign.ReplaceAllString(l.keys.bindings(""), `\$0`) + "*"
	for cursor, last := uint64(0), false; ; last = cursor == 0 {
		for _, set := range sets {
			members, err := c.SMembers(ctx, set).Result()
			if err != nil || slices.ContainsFunc(members, func(member string) bool {
				return strings.HasSuffix(member, l.keys.separator+queue)
			}) {
				return err == nil, err
			}
		}
		if last {
			return false, nil
		}
		var err error
		if sets, cursor, err = c.Scan(ctx, cursor, pattern, 4096).Result(); err != nil {
			return false, err
		}
	}
}

func (l *link) Nodes(ctx context.Context) []transport.NodeStatus {
	statuses := make([]transport.NodeStatus, len(l.nodes))
	var dials sync.WaitGroup
	for i, node := range l.nodes {
		status := &statuses[i]
		status.Address = node.Location
		dials.Go(func() {
			status.Err = ask(ctx, node, func(c *connection) error {
				server := c.InfoMap(ctx, "server").Val()["Server"] // A sender needs no right to this.
				status.Product, status.Version = "Redis", cmp.Or(server["valkey_version"], server["redis_version"])
				if server["valkey_version"] != "" {
					status.Product = "Valkey"
				}
				return nil
			})
		})
	}
	dials.Wait()
	return statuses
}
