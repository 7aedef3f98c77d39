package amqplink

import (
	"errors"
	"log/slog"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// maxRemembered bounds each cache of names that callers choose.
const maxRemembered = 4096

// topology declares what is ours and missing, once for each connection. What
// is not ours needs no look: a message for a missing queue comes back.
type topology struct {
	connection *connection
	catalog    *catalog
	log        *slog.Logger

	prepared map[destination]bool
	delays   map[string]delayCheck // by queue
}

type destination struct{ exchange, queue string }

func (t *topology) forget() { t.prepared, t.delays = nil, nil }

// knows reports whether the route is ready without a call to prepare.
func (t *topology) knows(r route) bool {
	if !t.catalog.owns(r) {
		return true
	}
	if spec, _, ok := t.catalog.delayed(r); ok && time.Since(t.delays[spec.name].at) > delayCheckLife {
		return false
	}
	return t.prepared[destination{r.exchange, r.queue}]
}

func (t *topology) prepare(r route) error {
	if t.knows(r) {
		return nil
	}
	if t.prepared == nil || len(t.prepared) >= maxRemembered {
		t.prepared, t.delays = map[destination]bool{}, map[string]delayCheck{}
	}
	if err := t.declareRoute(r); err != nil {
		return err
	}
	t.prepared[destination{r.exchange, r.queue}] = true
	return t.checkDelay(r)
}

func (t *topology) declareRoute(r route) error {
	if to := r.broadcast; to != nil {
		return t.connection.ensureExchange(to.Name, to.Kind, to.Durable)
	}
	target, ours := t.catalog.target(r)
	if ours {
		if err := t.declare(target, target.listed && target.exchange == r.exchange); err != nil {
			return err
		}
	}
	for _, spec := range t.catalog.byExchange[r.exchange] {
		if spec.name != target.name {
			if err := t.tolerate(t.declare(spec, true), "cannot declare a queue", spec.name); err != nil {
				return err
			}
		}
	}
	return nil
}

// declare creates and binds the queue if it is missing. One that exists keeps
// its arguments, and is bound only if the message needs that.
func (t *topology) declare(spec queueSpec, bind bool) error {
	_, err := t.connection.inspectQueue(spec.name)
	if errors.Is(err, errQueueDown) {
		return nil
	}
	if isNotFound(err) {
		err = t.connection.withChannel(func(channel *amqp.Channel) error {
			_, err := channel.QueueDeclare(spec.name, true, false, false, false, spec.arguments)
			return err
		})
		if err != nil {
			return err
		}
		t.log.Info("declared a queue", "queue", spec.name)
		bind = true
	} else if err != nil && refusal(err) == nil {
		return err
	}
	if !bind {
		return nil
	}
	if err = t.connection.ensureExchange(spec.exchange, spec.exchangeType, true); err == nil {
		err = t.connection.withChannel(func(channel *amqp.Channel) error {
			return channel.QueueBind(spec.name, spec.key, spec.exchange, false, nil)
		})
	}
	return t.tolerate(err, "cannot bind a queue", spec.name)
}

// tolerate logs a refusal that need not stop the message. If it does after all,
// the broker hands the message back.
func (t *topology) tolerate(err error, event, queue string) error {
	if refusal(err) == nil {
		return err
	}
	t.log.Warn(event, "queue", queue, "error", err)
	return nil
}

func (c *connection) findExchange(name string) error {
	return c.withChannel(func(channel *amqp.Channel) error {
		return channel.ExchangeDeclarePassive(name, amqp.ExchangeDirect, false, false, false, false, nil)
	})
}

// ensureExchange declares an exchange only if it is missing, so its type and
// flags cannot clash with the workers'.
func (c *connection) ensureExchange(name, kind string, durable bool) error {
	if name == "" {
		return nil
	}
	if err := c.findExchange(name); !isNotFound(err) {
		return err
	}
	return c.withChannel(func(channel *amqp.Channel) error {
		return channel.ExchangeDeclare(name, kind, durable, false, false, false, nil)
	})
}
