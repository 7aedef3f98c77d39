package celery

import "testing"

func TestLargeBufferIsKeptOnlyWhileItIsUsed(t *testing.T) {
	buffer := make([]byte, 16<<20)
	for _, c := range []struct {
		used, room int
		want       bool
	}{
		{100, 1 << 20, false},
		{100, 16 << 20, true},
		{4 << 20, 16 << 20, true},
		{9 << 20, 16 << 20, false},
	} {
		if got := oversized(buffer[:c.used:c.room]); got != c.want {
			t.Errorf("%d of %d bytes used: oversized is %v", c.used, c.room, got)
		}
	}
}
