package transport

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

func wantWritten(t *testing.T, l *fakeLink, want ...string) {
	t.Helper()
	if got := l.takeWritten(); !slices.Equal(got, want) {
		t.Fatalf("wrote %v; want %v", got, want)
	}
}

func TestWritesInOrderWithinTheWindow(t *testing.T) {
	withLink(t, Options{}, func(t *testing.T, l *fakeLink) {
		var ids []string
		var sends []*fakeSend
		for i := range window + 10 {
			ids = append(ids, strconv.Itoa(i))
			sends = append(sends, l.send(ids[i]))
		}
		wantWritten(t, l, ids[:window]...)
		l.Confirm(l.flight("3"), l.flight("0"))
		wantWritten(t, l, ids[window:window+2]...)
		wantError(t, <-sends[3].outcome, nil)
	})
}

func TestLoneSendIsNotDelayed(t *testing.T) {
	withLink(t, Options{}, func(t *testing.T, l *fakeLink) {
		for i := range busyCount {
			l.send(strconv.Itoa(i))
			time.Sleep(time.Nanosecond)
			l.mu.Lock()
			written := len(l.written)
			l.mu.Unlock()
			if written != i+1 {
				t.Fatalf("message %d waits", i)
			}
		}
	})
}

func TestResendsAfterACutUnlessAtMostOnce(t *testing.T) {
	var log bytes.Buffer
	withLink(t, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}, func(t *testing.T, l *fakeLink) {
		once := newSend("once", 1)
		once.AtMostOnce = true
		first := l.send("first")
		l.publish(once)
		l.send("confirmed")
		l.send("last")
		l.Confirm(l.flight("confirmed"))
		l.takeWritten()
		l.cut()
		err := <-once.outcome
		wantError(t, err, ErrOutcomeUnknown, errCut)
		if id := AsError(err).TaskID; id != "once" {
			t.Fatalf("the error is about %q", id)
		}
		l.send("new")
		time.Sleep(time.Second)
		wantWritten(t, l, "first", "last", "new")
		l.Confirm(l.flight("first"))
		wantError(t, <-first.outcome, nil)
		if !slices.Equal(l.dials, []int{0, 1}) {
			t.Fatalf("dialled %v", l.dials)
		}
	})
	for _, event := range []string{`"connected to the broker" address=a:1`, `"lost the connection to the broker" address=a:1 error=cut`} {
		if !strings.Contains(log.String(), event) {
			t.Errorf("no %s in:\n%s", event, &log)
		}
	}
}

func TestMaybeSentCoversEveryAttempt(t *testing.T) {
	withLink(t, Options{}, func(t *testing.T, l *fakeLink) {
		returned := &Error{Kind: ErrUnroutable}
		clean, doubtful, once := l.send("clean"), l.send("doubtful"), newSend("once", 1)
		once.AtMostOnce = true
		l.publish(once)
		l.flight("clean").Retry(&Error{})
		l.flight("once").Retry(&Error{})
		l.flight("doubtful").Retry(&Error{MaybeSent: true})
		l.flight("clean").Fail(returned)
		l.flight("doubtful").Fail(returned)
		l.Confirm(l.flight("once"))
		wantError(t, <-clean.outcome, ErrNotSent, ErrUnroutable)
		wantError(t, <-doubtful.outcome, ErrOutcomeUnknown, ErrUnroutable)
		wantError(t, <-once.outcome, nil)
	})
}

func TestDeadlinesSayWhatWasInTheWay(t *testing.T) {
	withLink(t, Options{}, func(t *testing.T, l *fakeLink) {
		start := time.Now()
		written := l.send("written")
		l.takeWritten()
		l.Stall(&Error{Kind: ErrBlocked, Text: "low on memory"})
		soon := newSend("soon", 1)
		soon.Deadline = start.Add(time.Second)
		wantError(t, <-l.publish(soon).outcome, ErrNotSent, ErrBlocked, context.DeadlineExceeded)
		if waited := time.Since(start); waited != time.Second {
			t.Fatalf("ended after %v", waited)
		}
		l.send("later")
		wantError(t, <-written.outcome, ErrOutcomeUnknown, ErrBlocked, context.DeadlineExceeded)
		wantWritten(t, l)
		l.Stall(nil)
		wantWritten(t, l, "later")

		l.failDials(errors.New("no route"))
		l.cut()
		if err := <-l.send("offline").outcome; !errors.Is(err, ErrNotSent) || !strings.Contains(err.Error(), "no route") {
			t.Fatal(err)
		}
		l.quiet(func() {
			if len(l.dials) < 40 || len(l.dials) > 300 {
				t.Errorf("%d dials in a minute", len(l.dials))
			}
		})
	})
}

func TestAbandon(t *testing.T) {
	withLink(t, Options{}, func(t *testing.T, l *fakeLink) {
		written := l.send("written")
		stale := l.flight("written")
		l.Stall(&Error{Kind: ErrBlocked})
		queued := l.send("queued")
		l.Abandon(&written.Message, context.Canceled)
		l.Abandon(&queued.Message, context.Canceled)
		l.Abandon(&queued.Message, context.Canceled)
		if len(written.outcome) != 1 || len(queued.outcome) != 1 {
			t.Fatal("not settled exactly once")
		}
		wantError(t, <-written.outcome, ErrOutcomeUnknown, context.Canceled)
		wantError(t, <-queued.outcome, ErrNotSent, context.Canceled)

		l.Stall(nil)
		written.Message = newSend("reused", 1).Message
		written.Owner = written.outcome
		l.publish(written)
		l.Confirm(stale)
		wantWritten(t, l, "written", "reused")
		if len(written.outcome) != 0 {
			t.Fatal("a late confirm settled the next task in the same Message")
		}
	})
}

func TestBounds(t *testing.T) {
	withLink(t, Options{MaxInFlight: 2, MaxInFlightBytes: 100}, func(t *testing.T, l *fakeLink) {
		publish := func(ctx context.Context, id string, size int) chan error {
			result := make(chan error, 1)
			go func() { result <- l.Publish(ctx, &newSend(id, size).Message) }()
			l.quiet(func() {})
			return result
		}
		l.publish(newSend("a", 60))
		ctx, cancel := context.WithCancel(t.Context())
		tooBig := publish(ctx, "too big", 60)
		publish(t.Context(), "behind it", 1)
		wantWritten(t, l, "a")
		cancel()
		wantError(t, <-tooBig, ErrNotSent, context.Canceled)
		wantWritten(t, l, "behind it")

		publish(t.Context(), "third", 1)
		publish(t.Context(), "huge", 500)
		wantWritten(t, l)
		l.Confirm(l.flight("a"), l.flight("behind it"))
		wantWritten(t, l, "third")
		l.Confirm(l.flight("third"))
		wantWritten(t, l, "huge")

		hurried := newSend("hurried", 1)
		hurried.Deadline = time.Now().Add(time.Second)
		wantError(t, l.Publish(t.Context(), &hurried.Message), ErrNotSent, context.DeadlineExceeded)
		waiting := publish(t.Context(), "waiting", 1)
		wantError(t, l.Close(ended()), ErrClosed)
		wantError(t, <-waiting, ErrNotSent, ErrClosed)
	})
}

func TestRefitAfterFailoverToASmallerFrame(t *testing.T) {
	withLink(t, Options{}, func(t *testing.T, l *fakeLink) {
		s := l.send("a")
		l.quiet(func() { l.frameSize = 8192 })
		l.cut()
		wantError(t, <-s.outcome, ErrRefit, ErrOutcomeUnknown)
		wantWritten(t, l, "a")
		if s.FrameSize = l.FrameSize(); s.FrameSize != 8192 {
			t.Fatalf("frame size %d", s.FrameSize)
		}
		l.publish(s)
		l.flight("a").Fail(&Error{Kind: ErrRejected})
		wantError(t, <-s.outcome, ErrRejected, ErrOutcomeUnknown)
	})
}

func TestRefusedAccessFailsAtOnce(t *testing.T) {
	withLink(t, Options{}, func(t *testing.T, l *fakeLink) {
		l.dialError = func(node int) error { return []error{&Error{Kind: ErrAccessRefused, Code: 403}, errCut}[node] }
		for range 10 {
			start := time.Now()
			wantError(t, <-l.send("a").outcome, ErrNotSent, ErrAccessRefused)
			wantError(t, l.Connect(t.Context()), ErrAccessRefused)
			if waited := time.Since(start); waited > 100*time.Millisecond {
				t.Fatalf("took %v", waited)
			}
		}
		l.quiet(func() {
			l.dialError = func(node int) error { return []error{&Error{Kind: ErrAccessRefused}, nil}[node] }
		})
		wantError(t, l.Connect(t.Context()), nil)
	})
}

func TestSessionTriesOnceAndConnectPersists(t *testing.T) {
	withLink(t, Options{}, func(t *testing.T, l *fakeLink) {
		l.failDials(errCut)
		_, err := l.Session(t.Context())
		wantError(t, err, errCut)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		wantError(t, l.Connect(ctx), context.DeadlineExceeded, errCut)
		l.failDials(nil)
		wantError(t, l.Connect(t.Context()), nil)
	})
}

func TestCloseDrains(t *testing.T) {
	withLink(t, Options{}, func(t *testing.T, l *fakeLink) {
		s := l.send("a")
		closed := make(chan error)
		go func() { closed <- l.Close(t.Context()) }()
		l.cut()
		wantError(t, l.Publish(t.Context(), &newSend("late", 1).Message), ErrNotSent, ErrClosed)
		time.Sleep(time.Second)
		wantWritten(t, l, "a", "a")
		l.Confirm(l.flight("a"))
		wantError(t, <-closed, nil)
		wantError(t, <-s.outcome, nil)
		wantError(t, l.Connect(t.Context()), ErrClosed)
	})
}

func TestCloseReportsWhatIsLeft(t *testing.T) {
	withLink(t, Options{}, func(t *testing.T, l *fakeLink) {
		written := l.send("written")
		l.takeWritten()
		l.Stall(&Error{Kind: ErrBlocked, Text: "low on disk"})
		queued := l.send("queued")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := l.Close(ctx)
		wantError(t, err, ErrClosed, ErrOutcomeUnknown, context.DeadlineExceeded)
		if text := err.Error(); !strings.Contains(text, "1 not sent, 1 not confirmed") || !strings.Contains(text, "low on disk") {
			t.Fatal(err)
		}
		wantError(t, <-written.outcome, ErrClosed, ErrOutcomeUnknown)
		wantError(t, <-queued.outcome, ErrClosed, ErrNotSent)
	})
}

// Under any mix of events, each message is settled once, and truthfully.
func TestRandomFaults(t *testing.T) {
	withLink(t, Options{MaxInFlight: 16}, func(t *testing.T, l *fakeLink) {
		const senders, each = 32, 50
		var sends [senders * each]*fakeSend
		var outcomes [senders * each]error
		var running sync.WaitGroup
		for sender := range senders {
			running.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(sender)))
				for i := sender * each; i < (sender+1)*each; i++ {
					s := newSend(strconv.Itoa(i), 1)
					s.AtMostOnce, s.Deadline = i%2 == 0, time.Now().Add(time.Duration(random.IntN(60))*time.Millisecond)
					sends[i] = s
					if outcomes[i] = l.Publish(t.Context(), &s.Message); outcomes[i] == nil {
						if i%5 == 0 {
							time.Sleep(time.Duration(random.IntN(5)) * time.Millisecond)
							l.Abandon(&s.Message, context.Canceled)
						}
						outcomes[i] = <-s.outcome
					}
				}
			})
		}
		writes, confirmed, random := map[string]int{}, map[string]bool{}, rand.New(rand.NewPCG(2, 2))
		for range 3000 {
			ids := l.takeWritten()
			cut := len(ids) > 0 && random.IntN(20) == 0
			for _, id := range ids {
				if writes[id]++; !cut {
					confirmed[id] = true
					l.mu.Lock()
					f := l.flights[id]
					l.mu.Unlock()
					l.Confirm(f)
				}
			}
			if cut {
				l.cut()
			}
		}
		running.Wait()
		for i, s := range sends {
			err, id := outcomes[i], s.TaskID
			if len(s.outcome) > 0 || err == nil && !confirmed[id] || s.AtMostOnce && writes[id] > 1 ||
				errors.Is(err, ErrNotSent) != (writes[id] == 0) {
				t.Fatalf("message %s: %d writes, confirmed %v, outcome %v", id, writes[id], confirmed[id], err)
			}
		}
	})
}
