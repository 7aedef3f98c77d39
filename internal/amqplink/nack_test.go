package amqplink

import (
	"errors"
	"testing"
	"time"
)

func TestNackJustBeforeARecoveryIsPartOfTheOutage(t *testing.T) {
	outages, start := recentOutages{}, time.Now()
	if outages.judge("a", errQueueDown, start) == nil {
		t.Fatal("a queue that is down was taken for full")
	}
	back := start.Add(outagePause + inquiryPatience)
	if cause := outages.judge("a", nil, back); cause == nil || !cause.MaybeSent || !errors.Is(cause, errQueueDown) {
		t.Errorf("just after the recovery: %v", cause)
	}
	if cause := outages.judge("b", nil, back); cause != nil {
		t.Errorf("another queue: %v", cause)
	}
	if cause := outages.judge("a", nil, start.Add(outageMemory+1)); cause != nil || len(outages) > 0 {
		t.Errorf("long after the recovery: %v, with %d queues remembered", cause, len(outages))
	}
}
