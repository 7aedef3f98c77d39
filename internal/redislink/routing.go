package redislink

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/internal/transport"
)

const (
	// bindingsLife is how long a binding that a worker adds may go unseen. One
	// that a message cannot do without is looked for at once.
	bindingsLife = time.Second
	maxExchanges = 1024
)

var errStaleBindings = errors.New("the exchange's bindings must be read")

// destination is a list to push on, or a channel to publish on.
type destination struct {
	key     string
	channel bool
}

// binding leads from an exchange to a queue.
type binding struct {
	routingKey, queue string
	pattern           *regexp.Regexp // on a topic exchange only
}

func (b *binding) matches(routingKey string) bool {
	if b.pattern != nil {
		return b.pattern.MatchString(routingKey)
	}
	return b.routingKey == routingKey
}

// parseBinding reads a member of one of kombu's sets.
func (k *keys) parseBinding(member string) (b binding, ok bool) {
	parts := strings.Split(member, k.separator)
	if len(parts) != 3 {
		return b, false
	}
	b.routingKey, b.queue = parts[0], parts[2]
	if parts[1] != "" {
		b.pattern, _ = regexp.Compile(parts[1]) // failing this, the key must match as it is
	}
	return b, true
}

// kombu's wildcards are not quite AMQP's. A worker routes by them when it puts
// a task back, so a sender must too.
var wildcards = strings.NewReplacer(`\*`, `.*?[^\.]`, "#", ".*?")

// declared holds the bindings of the configured queues, which count even before
// a worker has written them to Redis.
type declared struct {
	bindings map[string][]binding
	fanouts  map[string]bool
	listed   map[string]bool
	anyQueue *transport.Queue
}

func newDeclared(options transport.Options) (declared, error) {
	d := declared{bindings: map[string][]binding{}, fanouts: map[string]bool{}, listed: map[string]bool{}}
	if options.DeclareMissing != nil {
		d.anyQueue = new(*options.DeclareMissing)
		if err := checkKind(d.anyQueue); err != nil {
			return d, fmt.Errorf("DeclareMissing: %w", err)
		}
	}
	for i, queue := range options.Queues {
		err := checkKind(&queue)
		if queue.Name == "" {
			err = errors.New("the Name is empty")
		}
		if err != nil {
			return d, fmt.Errorf("Queues[%d]: %w", i, err)
		}
		exchange := cmp.Or(queue.Exchange, queue.Name)
		b := binding{routingKey: cmp.Or(queue.RoutingKey, queue.Name), queue: queue.Name}
		if queue.ExchangeType == amqp.ExchangeTopic {
			b.pattern, _ = regexp.Compile("^" + wildcards.Replace(regexp.QuoteMeta(b.routingKey)) + "$")
		}
		d.bindings[exchange], d.listed[queue.Name] = append(d.bindings[exchange], b), true
		d.fanouts[exchange] = queue.ExchangeType == amqp.ExchangeFanout
	}
	return d, nil
}

func checkKind(queue *transport.Queue) error {
	switch queue.ExchangeType {
	case "", amqp.ExchangeDirect, amqp.ExchangeTopic, amqp.ExchangeFanout:
		return nil
	}
	return fmt.Errorf("ExchangeType is %.20q; on Redis it must be direct, topic or fanout", queue.ExchangeType)
}

// byPattern reports whether DeclareMissing binds m's queue to m's exchange.
func (d *declared) byPattern(m *transport.Message) bool {
	return d.anyQueue != nil && m.Queue != "" && !d.listed[m.Queue] && m.Exchange == cmp.Or(d.anyQueue.Exchange, m.Queue)
}

// router does an exchange's work, which on Redis falls to the sender.
type router struct {
	keys     *keys
	declared *declared
	db       int
	members  func(set string) ([]string, error)

	batch     uint64
	exchanges map[string]exchange
	found     []destination
}

type exchange struct {
	bindings []binding
	read     time.Time
	batch    uint64
}

func (r *router) startBatch() { r.batch++ }

// route returns m's destinations, which last until the next call. It does no
// I/O: after errStaleBindings, call refresh and try again.
func (r *router) route(m *transport.Message) ([]destination, error) {
	r.found = r.found[:0]
	switch {
	case m.Broadcast != nil:
		r.addChannel(m.Exchange, m.RoutingKey)
		return r.found, nil
	case m.Exchange == "":
		r.addList(m.RoutingKey, m)
		return r.found, nil
	}
	known := r.exchanges[m.Exchange]
	stale := known.batch != r.batch
	if stale && time.Since(known.read) > bindingsLife {
		return nil, errStaleBindings
	}
	r.follow(known.bindings, m)
	switch {
	case len(r.found) > 0:
		return r.found, nil
	case stale:
		return nil, errStaleBindings
	}
	return nil, &transport.Error{Kind: transport.ErrUnroutable, Err: fmt.Errorf(
		"no queue is bound to the exchange %q by the key %q: start a worker that consumes one, or list it in Config.Queues",
		m.Exchange, m.RoutingKey)}
}

func (r *router) follow(bindings []binding, m *transport.Message) {
	d := r.declared
	byPattern := d.byPattern(m)
	if d.fanouts[m.Exchange] || byPattern && d.anyQueue.ExchangeType == amqp.ExchangeFanout {
		// Each worker listens under the key of its own binding.
		for i := range bindings {
			r.addChannel(m.Exchange, bindings[i].routingKey)
		}
		return
	}
	for _, group := range [][]binding{bindings, d.bindings[m.Exchange]} {
		for i := range group {
			if group[i].matches(m.RoutingKey) {
				r.addList(group[i].queue, m)
			}
		}
	}
	if byPattern && m.RoutingKey == cmp.Or(d.anyQueue.RoutingKey, m.Queue) {
		r.addList(m.Queue, m)
	}
}

func (r *router) addList(queue string, m *transport.Message) {
	r.add(destination{key: r.keys.list(queue, m.Publishing.Priority)})
}

func (r *router) addChannel(exchange, routingKey string) {
	r.add(destination{key: r.keys.channel(r.db, exchange, routingKey), channel: true})
}

func (r *router) add(to destination) {
	if !slices.Contains(r.found, to) {
		r.found = append(r.found, to)
	}
}

func (r *router) refresh(name string) error {
	members, err := r.members(r.keys.bindings(name))
	if err != nil {
		return err
	}
	fresh := exchange{read: time.Now(), batch: r.batch}
	for _, member := range members {
		if b, ok := r.keys.parseBinding(member); ok {
			fresh.bindings = append(fresh.bindings, b)
		}
	}
	if r.exchanges == nil || len(r.exchanges) >= maxExchanges {
		r.exchanges = map[string]exchange{}
	}
	r.exchanges[name] = fresh
	return nil
}
