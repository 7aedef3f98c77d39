package backend

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/redis/go-redis/v9"

	"github.com/celery-headroom/headroom/internal/transport"
)

const (
	// A connection that answers none of missedPings pings in a row is dead.
	pingInterval = 2 * time.Second
	missedPings  = 3

	firstRetry   = 20 * time.Millisecond
	longestRetry = time.Second
)

var errSilent = errors.New("the connection stopped answering")

// subscriber serves every wait over one pub/sub connection.
//
// A worker stores a state and then publishes it. The subscriber reads a key
// each time Redis confirms a subscription to it, so a state is either found by
// that read or pushed afterwards. After any error it starts over on a new
// connection, which subscribes, and so reads, again.
type subscriber struct {
	backend *redisBackend
	start   sync.Once
	work    signal

	mu      sync.Mutex
	watches map[*watch]struct{}
	waiting map[string]waiters
	// changed holds the keys that got their first waiter or lost their last.
	changed keySet
	// unread holds the keys that are due to be read.
	unread keySet
}

type keySet map[string]struct{}

func newSubscriber(b *redisBackend) *subscriber {
	return &subscriber{
		backend: b,
		work:    newSignal(),
		watches: map[*watch]struct{}{},
		waiting: map[string]waiters{},
		changed: keySet{},
		unread:  keySet{},
	}
}

// watch posts the present and later states of keys[n] as those of step indexes[n].
func (s *subscriber) watch(ctx context.Context, keys []string, indexes []int) (w *watch, release func()) {
	w = newWatch()
	if _, ok := ctx.Deadline(); !ok {
		w.patience = s.backend.opts.Patience
	}
	s.start.Do(func() { s.backend.spawn(s.run) })
	defer s.work.raise()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.backend.life.Err() != nil {
		w.end(transport.ErrClosed)
		return w, func() {}
	}
	s.watches[w] = struct{}{}
	for n, key := range keys {
		if s.waiting[key] == nil {
			s.waiting[key] = waiters{}
			s.changed[key] = struct{}{}
		} else {
			s.unread[key] = struct{}{}
		}
		s.waiting[key][waiter{w, indexes[n]}] = struct{}{}
	}
	return w, func() {
		defer s.work.raise()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watches, w)
		for n, key := range keys {
			delete(s.waiting[key], waiter{w, indexes[n]})
			if len(s.waiting[key]) == 0 {
				delete(s.waiting, key)
				s.changed[key] = struct{}{}
			}
		}
	}
}

// refresh has a key read again.
func (s *subscriber) refresh(key string) {
	s.mu.Lock()
	s.unread[key] = struct{}{}
	s.mu.Unlock()
	s.work.raise()
}

func (s *subscriber) post(key string, r record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting[key].post(r)
}

func (s *subscriber) each(f func(*watch)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for w := range s.watches {
		f(w)
	}
}

// run keeps a connection up while anyone waits, until the backend is closed.
func (s *subscriber) run() {
	life := s.backend.life
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = firstRetry, longestRetry
	for life.Err() == nil {
		if !s.startOver() {
			select {
			case <-s.work:
			case <-life.Done():
			}
			continue
		}
		err := s.serve(life, func() {
			retry.Reset()
			s.each(func(w *watch) { w.setOutage(nil) })
		})
		switch {
		case life.Err() != nil:
			return
		case permanent(err):
			err = fmt.Errorf("result backend: %w", err)
			s.each(func(w *watch) { w.end(err) })
		default:
			s.each(func(w *watch) { w.setOutage(err) })
		}
		select {
		case <-time.After(retry.NextBackOff()):
		case <-life.Done():
		}
	}
}

// startOver marks every awaited key as new, and reports whether there are any.
func (s *subscriber) startOver() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed, s.unread = make(keySet, len(s.waiting)), keySet{}
	for key := range s.waiting {
		s.changed[key] = struct{}{}
	}
	return len(s.waiting) > 0
}

// serve works on one connection until it fails. It calls recovered after the
// first read, which shows that both subscribing and reading work.
func (s *subscriber) serve(ctx context.Context, recovered func()) error {
	pubsub := s.backend.client.Subscribe(ctx)
	var silentFor atomic.Int32
	var receiver sync.WaitGroup
	defer receiver.Wait()
	defer func() { _ = pubsub.Close() }()
	failed := make(chan error, 1)
	receiver.Go(func() { failed <- s.receive(ctx, pubsub, &silentFor) })

	ping := time.NewTicker(pingInterval)
	defer ping.Stop()
	recovered = sync.OnceFunc(recovered)
	subscribed := keySet{}
	for {
		subscribe, unsubscribe, read := s.takeWork(subscribed)
		err := errors.Join(inBatches(ctx, unsubscribe, pubsub.Unsubscribe), inBatches(ctx, subscribe, pubsub.Subscribe))
		if err == nil && len(read) > 0 {
			if err = s.backend.fetch(ctx, read, func(i int, r record) { s.post(read[i], r) }); err == nil {
				recovered()
			}
		}
		if err != nil {
			return err
		}
		select {
		case <-s.work:
		case <-ping.C:
			if silentFor.Add(1) > missedPings {
				return errSilent
			}
			if err := pubsub.Ping(ctx); err != nil {
				return err
			}
		case err := <-failed:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *subscriber) receive(ctx context.Context, pubsub *redis.PubSub, silentFor *atomic.Int32) error {
	for {
		event, err := pubsub.Receive(ctx)
		if err != nil {
			return err
		}
		silentFor.Store(0)
		switch event := event.(type) {
		case *redis.Subscription:
			if event.Kind == "subscribe" {
				s.refresh(event.Channel)
			}
		case *redis.Message:
			if err := s.backend.opts.Reader.CheckSize(int64(len(event.Payload))); err != nil {
				s.post(event.Channel, record{err: err})
			} else {
				s.post(event.Channel, record{data: []byte(event.Payload)})
			}
		}
	}
}

// takeWork returns what is to be done now, and brings subscribed up to date.
func (s *subscriber) takeWork(subscribed keySet) (subscribe, unsubscribe, read []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.changed {
		_, is := subscribed[key]
		switch wanted := s.waiting[key] != nil; {
		case wanted && is:
			// The last waiter left and another came, who needs the present state.
			s.unread[key] = struct{}{}
		case wanted:
			subscribed[key] = struct{}{}
			subscribe = append(subscribe, key)
		case is:
			delete(subscribed, key)
			unsubscribe = append(unsubscribe, key)
		}
	}
	read = slices.DeleteFunc(slices.Collect(maps.Keys(s.unread)), func(key string) bool { return s.waiting[key] == nil })
	// Cleared maps would stay as large, and as slow to walk, as they ever were.
	s.changed, s.unread = keySet{}, keySet{}
	return subscribe, unsubscribe, read
}

func inBatches(ctx context.Context, keys []string, command func(context.Context, ...string) error) error {
	for batch := range slices.Chunk(keys, batchKeys) {
		if err := command(ctx, batch...); err != nil {
			return err
		}
	}
	return nil
}
