package celery

import "github.com/celery-headroom/headroom/protocol"

// relayTask is built into every worker. With index=0 it returns its argument.
const relayTask = "celery.accumulate"

// addRelay gives the group at the end of l a task that returns its results.
func (b *builder) addRelay(l *line) (err error) {
	relay := stage{call: &protocol.Signature{Task: relayTask, Kwargs: map[string]any{"index": 0}}}
	switch {
	case !l.later:
		relay, err = b.resolve(&Task{Name: relayTask, Kwargs: relay.call.Kwargs}, false)
	case !b.inErrback:
		relay.call.ID, err = newID()
	}
	if err != nil {
		return err
	}
	relay.relay = true
	b.relays = append(b.relays, relay.call)
	return b.place(l, relay)
}

// routeRelays sends the relays to the one queue that surely has a worker.
func (b *builder) routeRelays() {
	if b.home == nil {
		return
	}
	route := b.home.Options
	b.client.router.address(&route)
	if b.home.Exchange == "" {
		route.Exchange, route.RoutingKey = "", ""
	}
	for _, relay := range b.relays {
		relay.Queue, relay.Exchange, relay.RoutingKey = route.Queue, route.Exchange, route.RoutingKey
		relay.Serializer = route.Serializer
	}
}
