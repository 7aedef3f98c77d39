package rig_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/integration/rig"
)

// Other tests conclude from a clean vhost log that no frame was too large.
func TestVhostLogShowsItsOwnConnectionsOnly(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		guilty, innocent := pair.Vhost(t), pair.Vhost(t)
		rig.Channel(t, innocent.URL)
		oversized := amqp.Publishing{Headers: amqp.Table{"big": strings.Repeat("x", 140_000)}}
		_ = rig.Channel(t, guilty.URL).Publish("", "nowhere", false, false, oversized) // It may see the close.

		rig.Eventually(t, "the broker's complaint", func() bool { return strings.Contains(guilty.Log(), "frame_too_large") })
		if log := innocent.Log(); log == "" || strings.Contains(log, "frame_too_large") {
			t.Errorf("the other vhost's log is:\n%s", log)
		}
	})
}
