package mainjob

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
	"github.com/celery-headroom/headroom/protocol/spill"
)

// eachFrame runs test against a broker with the default frame_max, and one with the smallest.
func eachFrame(t *testing.T, test func(t *testing.T, pair rig.Pair, broker rig.Broker, frame int)) {
	t.Helper()
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		t.Run(fmt.Sprint(defaultFrame), func(t *testing.T) { test(t, pair, rig.SharedBroker(t, pair.Rabbit), defaultFrame) })
		t.Run(fmt.Sprint(smallFrame), func(t *testing.T) { test(t, pair, privateBroker(t, pair).Broker, smallFrame) })
	})
}

// sizer makes tasks whose header frame, with nothing moved, has a given size.
type sizer struct{ empty, limit int }

func paddedTask(padding int) celery.Task { return headerTask(map[string]any{"pad": text(padding)}) }

// newSizer sends one task to learn what the client's own headers take.
func newSizer(t *testing.T, client *celery.Client) sizer {
	t.Helper()
	report := send(t, client, paddedTask(0)).Budget
	return sizer{empty: report.Size, limit: report.Limit}
}

func (s sizer) task(size int) celery.Task { return paddedTask(size - s.empty) }

func publishing(delivery amqp.Delivery) amqp.Publishing {
	return amqp.Publishing{
		Headers: delivery.Headers, ContentType: delivery.ContentType, ContentEncoding: delivery.ContentEncoding,
		DeliveryMode: delivery.DeliveryMode, Priority: delivery.Priority, CorrelationId: delivery.CorrelationId,
		ReplyTo: delivery.ReplyTo, Expiration: delivery.Expiration, Body: delivery.Body,
	}
}

// wantPadding fails unless delivery is task, and returns the size of its header frame.
func wantPadding(t *testing.T, delivery amqp.Delivery, task celery.Task) int {
	t.Helper()
	message, err := spill.Decode(publishing(delivery), nil)
	rig.Check(t, err)
	wantEqual(t, "the header", message.Headers["pad"], task.Headers["pad"])
	size, err := budget.Size(publishing(delivery))
	rig.Check(t, err)
	return size
}

func TestEverySizeAcrossTheBoundaries(t *testing.T) {
	margin := 24
	if rig.Soak() {
		margin = 1100 // With the small frame, every size between the two boundaries.
	}
	eachFrame(t, func(t *testing.T, _ rig.Pair, broker rig.Broker, frame int) {
		// A reserve of one byte puts the limit against the broker's own.
		for reserve, wantLimit := range map[int]int{0: frame - frameOverhead - max(frame/8, 2048), 1: frame - frameOverhead - 1} {
			vhost := broker.Vhost(t)
			queue := vhost.Queue(t, nil)
			client := newClient(t, celery.Config{BrokerURL: vhost.URL, DefaultQueue: queue, Budget: budget.Policy{Reserve: reserve}})
			sizes, next := newSizer(t, client), consume(t, vhost, queue)
			wantEqual(t, "the limit", sizes.limit, wantLimit)
			next()

			for size := sizes.limit - margin; size <= frame+margin; size++ {
				if size > sizes.limit+margin && size < frame-frameOverhead-margin {
					continue
				}
				task := sizes.task(size)
				report := send(t, client, task).Budget
				arrived := wantPadding(t, next(), task)
				if report.Unmoved != size || report.Size != arrived || arrived > sizes.limit || (len(report.Moves) > 0) != (size > sizes.limit) {
					t.Fatalf("reserve %d, size %d: a frame of %d arrived, and the report is %+v", reserve, size, arrived, report)
				}
			}
			wantConnectionsUp(t, vhost)
		}
	})
}

func TestWorkerGetsTheSizesAtTheBoundaries(t *testing.T) {
	eachFrame(t, func(t *testing.T, pair rig.Pair, broker rig.Broker, frame int) {
		site := stockSite(t, pair)
		if frame == smallFrame {
			site = &rig.Site{App: site.App, Vhost: broker.Vhost(t), Backend: site.Backend}
			site.App.Broker = site.Vhost.URL
			site.App.Start(t, rig.WorkerOptions{})
		}
		client := clientFor(t, site, celery.Config{})
		sizes := newSizer(t, client)
		for _, size := range []int{sizes.limit, sizes.limit + 1, frame - frameOverhead, frame - frameOverhead + 1, frame, frame + 1} {
			task := sizes.task(size)
			got := resultOf[map[string]string](t, site, send(t, client, task).ID)
			wantEqual(t, fmt.Sprint("size ", size), got["pad"], described(task.Headers["pad"].(string)))
		}
		wantNoBrokerError(t, site.Vhost)
	})
}

// A client does not know the frame size until its first send has connected.
func TestFirstSendFitsASmallFrame(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		vhost := privateBroker(t, pair).Vhost(t)
		queue := vhost.Queue(t, nil)
		task := paddedTask(20_000)
		task.Args, task.Kwargs = []any{text(5000)}, map[string]any{"long": text(5000)} // They fill both reprs.
		wantMoved(t, send(t, newClient(t, celery.Config{BrokerURL: vhost.URL, DefaultQueue: queue}), task), "pad")
		wantPadding(t, consume(t, vhost, queue)(), task)
		wantConnectionsUp(t, vhost)
	})
}

// deadLetterPath returns the ends of a line of queues, each of which passes its
// messages on as expired.
func deadLetterPath(t *testing.T, vhost *rig.Vhost, hops int) (first, last string) {
	t.Helper()
	last = vhost.Queue(t, nil)
	first = last
	for range hops {
		first = vhost.Queue(t, amqp.Table{"x-message-ttl": int32(0), "x-dead-letter-exchange": "", "x-dead-letter-routing-key": first})
	}
	return first, last
}

func TestExactFitSurvivesTenDeadLetterHops(t *testing.T) {
	eachFrame(t, func(t *testing.T, _ rig.Pair, broker rig.Broker, frame int) {
		vhost := broker.Vhost(t)
		first, last := deadLetterPath(t, vhost, 10)
		client := newClient(t, celery.Config{BrokerURL: vhost.URL, DefaultQueue: first})
		sizes, next := newSizer(t, client), consume(t, vhost, last)
		next()

		task := sizes.task(sizes.limit)
		result := send(t, client, task)
		wantMoved(t, result)
		wantEqual(t, "the frame that was sent", result.Budget.Size, sizes.limit)

		delivery := next()
		deaths, _ := delivery.Headers["x-death"].([]any)
		wantEqual(t, "hops", len(deaths), 10)
		if size := wantPadding(t, delivery, task); size <= sizes.limit || size > frame-frameOverhead {
			t.Errorf("the frame went from %d to %d bytes", sizes.limit, size)
		}
		wantConnectionsUp(t, vhost)
	})
}
