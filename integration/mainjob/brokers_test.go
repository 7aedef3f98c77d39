package mainjob

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// These tests send what brokers are known to punish: first with plain
// amqp091-go, to show that the danger is real, and then with Headroom.

// plainOutcome is what becomes of a plain publish.
type plainOutcome string

const (
	delivered        plainOutcome = "delivered"
	consumerKilled   plainOutcome = "confirmed, but the consumer's connection dies"
	connectionClosed plainOutcome = "connection closed"
	channelClosed    plainOutcome = "channel closed with 406"
)

// publishPlain sends message over the given number of dead-letter hops to a Go consumer.
func publishPlain(t *testing.T, vhost *rig.Vhost, hops int, message amqp.Publishing) plainOutcome {
	t.Helper()
	first, last := deadLetterPath(t, vhost, hops)
	channel := rig.Channel(t, vhost.URL)
	rig.Check(t, channel.Confirm(false))
	closed := channel.NotifyClose(make(chan *amqp.Error, 1))
	confirmation, err := channel.PublishWithDeferredConfirm("", first, true, false, message)
	if err != nil || !confirmation.Wait() {
		if cause := <-closed; cause != nil && cause.Code == amqp.PreconditionFailed {
			return channelClosed
		}
		return connectionClosed
	}
	deliveries, err := rig.Channel(t, vhost.URL).Consume(last, "", true, false, false, false, nil)
	if err != nil {
		return consumerKilled
	}
	if _, open := <-deliveries; !open {
		return consumerKilled
	}
	return delivered
}

func TestFrameSizesThatBrokersPunish(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		plainVhost, vhost := pair.Vhost(t), pair.Vhost(t)
		empty, err := budget.Size(amqp.Publishing{Headers: amqp.Table{"pad": ""}})
		rig.Check(t, err)
		for _, row := range []struct {
			size, hops int
			plain      plainOutcome
		}{
			{131_064, 0, delivered},
			{131_065, 0, consumerKilled},
			{131_072, 0, consumerKilled},
			{131_073, 0, connectionClosed},
			{bigHeader, 0, connectionClosed},
			{131_064, 1, consumerKilled},
		} {
			t.Run(fmt.Sprintf("%d bytes, %d hops", row.size, row.hops), func(t *testing.T) {
				message := amqp.Publishing{Headers: amqp.Table{"pad": text(row.size - empty)}}
				wantEqual(t, "plain amqp091-go", publishPlain(t, plainVhost, row.hops, message), row.plain)

				first, last := deadLetterPath(t, vhost, row.hops)
				client := newClient(t, celery.Config{BrokerURL: vhost.URL, DefaultQueue: first})
				sizes, next := newSizer(t, client), consume(t, vhost, last)
				next()
				task := sizes.task(row.size)
				send(t, client, task)
				wantPadding(t, next(), task)
			})
		}
		wantNoBrokerError(t, vhost)
	})
}

func TestOversizedTaskAmongUnconfirmedOnesHarmsNone(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		tasks := make([]celery.Task, 101)
		for i := range tasks {
			tasks[i] = paddedTask(10)
		}
		const big = 50
		tasks[big] = paddedTask(bigHeader)

		for name, overflow := range map[string]budget.Overflow{"Spill": budget.Spill, "Refuse": budget.Refuse} {
			t.Run(name, func(t *testing.T) {
				vhost := pair.Vhost(t)
				queue := vhost.Queue(t, nil)
				client := newClient(t, celery.Config{BrokerURL: vhost.URL, DefaultQueue: queue, Budget: budget.Policy{Overflow: overflow}})
				results, err := client.SendBatch(t.Context(), tasks)
				if overflow == budget.Spill {
					rig.Check(t, err)
				} else if failed, ok := errors.AsType[*celery.BatchError](err); !ok || len(failed.Unwrap()) != 1 || failed.Errors[big] == nil {
					t.Fatalf("the error is %v; want one, at index %d", err, big)
				}
				next := consume(t, vhost, queue)
				for i, result := range results {
					if i == big && overflow == budget.Refuse {
						wantEqual(t, "the refused task's result", result, nil)
						continue
					}
					wantEqual(t, fmt.Sprint("the id at index ", i), next().CorrelationId, result.ID)
				}
				wantConnectionsUp(t, vhost)
			})
		}
	})
}

// What Headroom does with these is in TestHeaderValuesArriveUnchanged and TestBadInput.
func TestValuesThatBrokersPunish(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		vhost := pair.Vhost(t)
		for _, row := range []struct {
			name  string
			table amqp.Table
			plain plainOutcome
		}{
			{"NaN", amqp.Table{"value": math.NaN()}, connectionClosed},
			{"Inf", amqp.Table{"value": math.Inf(1)}, connectionClosed},
			{"a key of 256 bytes", amqp.Table{text(256): 1}, connectionClosed},
			{"CC that is no array", amqp.Table{"CC": "other"}, channelClosed},
		} {
			wantEqual(t, row.name, publishPlain(t, vhost, 0, amqp.Publishing{Headers: row.table}), row.plain)
		}
	})
}

func TestBodyOverTheBrokersLimit(t *testing.T) {
	const defaultLimit = 16 << 20
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		vhost := pair.Vhost(t)
		queue := vhost.Queue(t, nil)
		small := celery.Task{Name: "any"}
		sized := func(size int) celery.Task {
			return celery.Task{Name: "any", Args: []any{make([]byte, size)}, Serializer: "msgpack"}
		}

		client := newClient(t, celery.Config{BrokerURL: vhost.URL, DefaultQueue: queue})
		_, err := client.Send(t.Context(), sized(defaultLimit))
		wantNotSent(t, err, celery.ErrInvalid, "body", "MaxBodySize")
		tooLarge, ok := errors.AsType[*celery.BodySizeError](err)
		if !ok || tooLarge.Limit != defaultLimit {
			t.Fatalf("the error is %#v", err)
		}
		exact := defaultLimit - (tooLarge.Size - defaultLimit)
		_, err = client.Send(t.Context(), sized(exact+1))
		wantNotSent(t, err, celery.ErrInvalid, fmt.Sprint(defaultLimit+1))
		send(t, client, sized(exact))
		wantEqual(t, "tasks in the queue", queued(t, vhost, queue), 1)
		wantConnectionsUp(t, vhost)

		// With a higher setting, RabbitMQ 3.10 takes the body and 4.2 refuses that task alone.
		client = newClient(t, celery.Config{BrokerURL: vhost.URL, DefaultQueue: queue, Broker: celery.BrokerOptions{MaxBodySize: 128 << 20}})
		results, err := client.SendBatch(t.Context(), []celery.Task{small, sized(exact + 1), small})
		if pair.Rabbit == rig.Rabbit310 {
			rig.Check(t, err)
			return
		}
		wantNotSent(t, err, celery.ErrRejected, "406")
		if results[0] == nil || results[1] != nil || results[2] == nil || !strings.Contains(err.Error(), fmt.Sprint(defaultLimit)) {
			t.Errorf("the results are %v, with the error %v", results, err)
		}
	})
}
