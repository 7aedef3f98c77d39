package transport

import "time"

// alarm is one timer that serves many deadlines. Its user does the locking,
// and calls stop when it rings.
type alarm struct {
	ring  func()
	timer *time.Timer
	at    time.Time // zero while it is not set
}

func (a *alarm) isSet() bool { return !a.at.IsZero() }

// setBy makes the alarm ring at t, unless it rings sooner.
func (a *alarm) setBy(t time.Time) {
	if a.isSet() && !t.Before(a.at) {
		return
	}
	a.at = t
	if a.timer == nil {
		a.timer = time.AfterFunc(time.Until(t), a.ring)
	} else {
		a.timer.Reset(time.Until(t))
	}
}

func (a *alarm) stop() {
	if a.isSet() {
		a.timer.Stop()
		a.at = time.Time{}
	}
}
