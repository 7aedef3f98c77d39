package amqplink

import (
	"fmt"
	"math/bits"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Celery's native delayed delivery is a ladder of queues whose messages expire
// after 2^n seconds. The routing key spells the delay in binary, and each 1
// sends the message through that level's queue.
const (
	delayLevels    = 28
	delayEntrance  = "celery_delayed_27"
	delayExit      = "celery_delayed_delivery"
	delayKeyPrefix = 2 * delayLevels

	// delayCheckLife is how long we trust that the ladder leads to a queue. The
	// broker cannot hand back a message that finds none at its end.
	delayCheckLife = 5 * time.Second

	// Each level adds an x-death entry with the whole routing key. The first
	// also adds the x-first-death and x-last-death headers, and the expiration.
	growthPerLevel = 140
	growthAtFirst  = 400
)

type delayCheck struct {
	at     time.Time
	usable bool
}

// delayed returns the queue and the routing key of a message that is to wait in
// the broker. As in Celery, that takes a quorum queue and an exchange that is not direct.
func (c *catalog) delayed(r route) (spec queueSpec, key string, ok bool) {
	if r.eta.IsZero() || r.copied || delaySeconds(r.eta) == 0 {
		return spec, "", false
	}
	spec, ok = c.target(r)
	if !ok || !spec.quorum || spec.exchangeType == amqp.ExchangeDirect {
		return spec, "", false
	}
	key = r.key
	if r.exchange == "" {
		key = spec.key
	} else if r.exchange != spec.exchange {
		return spec, "", false
	}
	return spec, key, topicMatches(spec.key, key) && delayKeyPrefix+max(len(key), len(spec.key)) <= maxShortString
}

// delaySeconds rounds down. The worker waits out the rest, by the eta header.
func delaySeconds(eta time.Time) uint {
	return uint(min(max(time.Until(eta)/time.Second, 0), 1<<delayLevels-1))
}

// growth covers every delay up to the present one, as the message may be written later.
func (c *catalog) growth(r route) int {
	_, key, ok := c.delayed(r)
	if !ok {
		return 0
	}
	return growthAtFirst + bits.Len(delaySeconds(r.eta))*(growthPerLevel+delayKeyPrefix+len(key))
}

// address returns the exchange and the routing key to publish with.
func (t *topology) address(r route) (exchange, key string) {
	spec, key, ok := t.catalog.delayed(r)
	if !ok || !t.delays[spec.name].usable {
		return r.exchange, r.key
	}
	digits := fmt.Sprintf("%0*b", delayLevels, delaySeconds(r.eta))
	return delayEntrance, strings.Join(strings.Split(digits, ""), ".") + "." + key
}

// checkDelay finds out whether workers have built the ladder, and binds the
// queue to it as they do. Failing that, the task waits in the worker.
func (t *topology) checkDelay(r route) error {
	spec, _, ok := t.catalog.delayed(r)
	if !ok {
		return nil
	}
	key := spec.key
	if !strings.HasPrefix(key, "#") {
		key = "#." + key
	}
	err := t.connection.findExchange(delayExit)
	if err == nil {
		err = t.connection.withChannel(func(channel *amqp.Channel) error {
			// This fails if the workers' exchange is a direct one, where the task would get stuck.
			if err := channel.ExchangeDeclare(spec.exchange, spec.exchangeType, true, false, false, false, nil); err != nil {
				return err
			}
			if err := channel.ExchangeBind(spec.exchange, key, delayExit, false, nil); err != nil {
				return err
			}
			return channel.QueueBind(spec.name, key, spec.exchange, false, nil)
		})
	}
	t.delays[spec.name] = delayCheck{at: time.Now(), usable: err == nil}
	return t.tolerate(err, "no native delayed delivery, so tasks with an ETA wait in the worker", spec.name)
}

// accepts reports whether the queue's binding takes a routing key.
func (q queueSpec) accepts(key string) bool {
	return q.key == key || q.exchangeType == amqp.ExchangeFanout || q.exchangeType == amqp.ExchangeTopic && topicMatches(q.key, key)
}

// topicMatches reports whether a topic exchange routes key by a binding's pattern.
func topicMatches(pattern, key string) bool {
	if pattern == key {
		return true
	}
	words := strings.Split(key, ".")
	// reached[i]: the pattern so far matches the first i words.
	reached := make([]bool, len(words)+1)
	reached[0] = true
	for part := range strings.SplitSeq(pattern, ".") {
		if part == "#" {
			for i := range words {
				reached[i+1] = reached[i+1] || reached[i]
			}
			continue
		}
		for i := len(words); i > 0; i-- {
			reached[i] = reached[i-1] && (part == "*" || part == words[i-1])
		}
		reached[0] = false
	}
	return reached[len(words)]
}
