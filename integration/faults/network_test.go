package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// behindProxy returns a connected client whose default queue is new.
func behindProxy(t *testing.T, options celery.BrokerOptions) (c *client, p *proxy, queued func() []string) {
	vhost := rig.Newest.Vhost(t)
	queue, p := vhost.Queue(t, nil), newProxy(t, vhost)
	c = newClient(t, celery.Config{BrokerURL: p.url, DefaultQueue: queue, Broker: options})
	rig.Check(t, c.send(t.Context(), task("", "first")))
	drain(t, vhost.URL, queue)
	return c, p, func() []string { return drain(t, vhost.URL, queue) }
}

func TestSendAfterASilentDrop(t *testing.T) {
	t.Parallel()
	c, proxy, queued := behindProxy(t, celery.BrokerOptions{})
	proxy.dropIdle(time.Second)
	time.Sleep(1500 * time.Millisecond)
	start := time.Now()
	rig.Check(t, c.send(t.Context(), task("", "next")))
	t.Logf("the send took %v", time.Since(start).Round(time.Millisecond))
	if ids := queued(); !slices.Contains(ids, "next") || !strings.Contains(c.log(), "silent") {
		t.Fatalf("queued %v", ids)
	}
}

func TestIdleHalfOpenConnectionIsNoticed(t *testing.T) {
	t.Parallel()
	c, proxy, _ := behindProxy(t, celery.BrokerOptions{Heartbeat: 2 * time.Second})
	proxy.swallow("downstream")
	rig.Eventually(t, "the loss to be logged", func() bool { return strings.Contains(c.log(), "silent") })
}

func TestHeartbeatsOutpaceABalancer(t *testing.T) {
	t.Parallel()
	// The short form is the default heartbeat and 30 s, five times as fast.
	c, proxy, _ := behindProxy(t, celery.BrokerOptions{Heartbeat: scale(2*time.Second, 0)})
	idle := scale(6*time.Second, 30*time.Second)
	proxy.dropIdle(idle)
	time.Sleep(idle + time.Second)
	rig.Check(t, c.send(t.Context(), task("", "")))
	if c.connections() != 1 {
		t.Fatal("the connection was lost")
	}
}

func TestSlowNetworkIsNotTakenForADeadOne(t *testing.T) {
	t.Parallel()
	c, proxy, queued := behindProxy(t, celery.BrokerOptions{Heartbeat: 3 * time.Second})
	proxy.add("upstream", "bandwidth", `{"rate":100}`)
	rig.Check(t, c.send(t.Context(), padded(task("", "slow"), 500_000)))
	if ids := queued(); len(ids) != 1 || c.connections() != 1 {
		t.Fatalf("queued %v", ids)
	}
}

func TestLostConfirm(t *testing.T) {
	t.Parallel()
	c, proxy, queued := behindProxy(t, celery.BrokerOptions{Heartbeat: time.Hour})
	once := task("", "once")
	once.Delivery = celery.AtMostOnce
	proxy.swallow("downstream")
	again, err := c.SendAsync(t.Context(), task("", "again"))
	rig.Check(t, err)
	_, err = c.SendAsync(t.Context(), once)
	rig.Check(t, err)
	var ids []string
	rig.Eventually(t, "both to arrive", func() bool {
		ids = append(ids, queued()...)
		return slices.Contains(ids, "once")
	})
	proxy.heal()

	_, err = again.Wait(t.Context())
	rig.Check(t, err)
	wantError(t, c.Flush(t.Context()), celery.ErrOutcomeUnknown, "task once", "lost")
	if ids = append(ids, queued()...); !slices.Equal(ids, []string{"again", "once", "again"}) {
		t.Fatalf("queued %v", ids)
	}
}

func TestContextEndsEveryWait(t *testing.T) {
	t.Parallel()
	const brief = 300 * time.Millisecond
	patient := celery.BrokerOptions{Heartbeat: time.Hour}
	t.Run("dialling", func(t *testing.T) {
		proxy := newProxy(t, rig.Newest.Vhost(t))
		proxy.swallow("downstream")
		c := newClient(t, celery.Config{BrokerURL: proxy.url + "?connect_timeout=3600", Timeout: brief})
		wantError(t, c.send(t.Context(), task("", "")), celery.ErrNotSent, context.DeadlineExceeded, proxy.Listen)
		wantError(t, c.Ping(t.Context()), context.DeadlineExceeded)
		rig.Check(t, c.Close(t.Context()))
	})
	t.Run("full socket", func(t *testing.T) {
		c, proxy, _ := behindProxy(t, patient)
		proxy.add("upstream", "bandwidth", `{"rate":1}`)
		big := padded(task("", ""), 15<<20)
		_, err := c.SendAsync(t.Context(), big)
		rig.Check(t, err)
		wantError(t, c.send(within(t, time.Second), task("", "")), celery.ErrNotSent, context.DeadlineExceeded)
		wantError(t, c.Close(within(t, brief)), celery.ErrClosed, celery.ErrOutcomeUnknown)
	})
	t.Run("confirm", func(t *testing.T) {
		c, proxy, queued := behindProxy(t, patient)
		proxy.add("downstream", "latency", `{"latency":3600000}`)
		neighbour, err := c.SendAsync(t.Context(), task("", "neighbour"))
		rig.Check(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		var ids []string
		cancelled := make(chan error)
		go func() { cancelled <- c.send(ctx, task("", "cancelled")) }()
		rig.Eventually(t, "both to arrive", func() bool { ids = append(ids, queued()...); return len(ids) == 2 })
		cancel()
		wantError(t, <-cancelled, celery.ErrOutcomeUnknown, context.Canceled)
		proxy.heal()
		_, err = neighbour.Wait(t.Context())
		rig.Check(t, err)
		if c.connections() != 1 {
			t.Fatal("cancelling cost the connection")
		}
	})
}

func TestRefusedLoginFailsAtOnce(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		url := pair.Vhost(t).URL
		for wrong, code := range map[string]int{strings.Replace(url, ":guest@", ":hunter2@", 1): 403, url + "-typo": 530} {
			c := newClient(t, celery.Config{BrokerURL: wrong})
			err := c.send(t.Context(), task("", ""))
			wantError(t, err, celery.ErrAccessRefused, celery.ErrNotSent)
			wantError(t, c.Ping(t.Context()), celery.ErrAccessRefused)
			failure, _ := errors.AsType[*celery.SendError](err)
			if failure.Code != code || failure.Text == "" || errors.Is(err, context.DeadlineExceeded) || strings.Contains(err.Error()+c.log(), "hunter2") {
				t.Fatal(err)
			}
		}
	})
}

// Wherever in the handshake the cut comes, it is no wrong password.
func TestCutHandshakeIsTriedAgain(t *testing.T) {
	t.Parallel()
	vhost := rig.Newest.Vhost(t)
	proxy := newProxy(t, vhost)
	c := newClient(t, celery.Config{BrokerURL: proxy.url})
	for bytes := 1; ; bytes += 16 {
		proxy.add("downstream", "limit_data", fmt.Sprintf(`{"bytes":%d}`, bytes))
		err := c.Nodes(t.Context())[0].Err
		if proxy.heal(); err == nil {
			break
		}
		if errors.Is(err, celery.ErrAccessRefused) {
			t.Fatalf("cut after %d bytes: %v", bytes, err)
		}
	}
}

func TestFailoverPassesDeadNodes(t *testing.T) {
	t.Parallel()
	vhost := rig.Newest.Vhost(t)
	down, mute := newProxy(t, vhost), newProxy(t, vhost)
	down.Stop()
	mute.swallow("downstream")
	wantError(t, newClient(t, celery.Config{BrokerURL: down.url}).Ping(t.Context()), "connection refused")

	c := newClient(t, celery.Config{BrokerURL: down.url + "; " + mute.url + "?connect_timeout=0.2;" + vhost.URL})
	rig.Check(t, c.send(t.Context(), task(vhost.Queue(t, nil), "")))
	rig.Check(t, c.Ping(t.Context()))
}

func TestRepliesSurviveACut(t *testing.T) {
	t.Parallel()
	site := rig.Newest.Start(t, rig.App{Backend: "rpc://"}, rig.WorkerOptions{})
	proxy := newProxy(t, site.Vhost)
	c := newClient(t, celery.Config{BrokerURL: proxy.url, ResultBackend: "rpc://"})
	for i := range 3 {
		result, err := c.Send(t.Context(), celery.Task{Name: "rig.sleep", ID: "sleep" + strconv.Itoa(i), Args: []any{0.2}})
		rig.Check(t, err)
		proxy.Stop()
		site.Worker.WaitLog(t, result.ID+"] succeeded")
		proxy.start()
		rig.Check(t, result.Get(within(t, rig.Patience), nil))
	}
}
