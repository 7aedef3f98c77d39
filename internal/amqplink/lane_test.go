package amqplink

import "testing"

func TestBlame(t *testing.T) {
	l := &lane{pending: []pending{{size: 10}, {exchange: "x", size: 900}, {size: 10}, {exchange: "x", size: 900}, {size: 10}}}
	for _, c := range []struct {
		reason, suspects string
		untouched        int
	}{
		{"PRECONDITION_FAILED - message size 900 is larger than configured max size 512", "-?-?-", 1},
		{"NOT_FOUND - no exchange 'x' in vhost '/'", "-?-?-", 3},
		{"PRECONDITION_FAILED - something new", "?????", 4},
	} {
		mayBeCause, untouched := l.blame(c.reason)
		suspects := ""
		for _, p := range l.pending {
			suspects += map[bool]string{true: "?", false: "-"}[mayBeCause(p)]
		}
		if suspects != c.suspects || untouched != c.untouched {
			t.Errorf("%s: suspects %s, untouched from %d", c.reason, suspects, untouched)
		}
	}
}
