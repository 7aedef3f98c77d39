package behaviour_test

import (
	"bufio"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestFailureIsATaskError(t *testing.T) {
	everywhere(t, func(t *trial) {
		err := t.send(call("rig.fail", "why")).Get(t.ctx, nil)
		if _, ok := errors.AsType[*celery.TaskError](err); !ok || !errors.Is(err, celery.ErrTaskFailed) {
			t.Errorf("got %v", err)
		}
	})
}

func TestResultsThroughTheBroker(t *testing.T) {
	everywhere(t, func(t *trial) {
		t.configure(func(c *celery.Config) { c.ResultBackend = "rpc://" })
		expect(t, t.send(call("reply_by_rpc", "中")), "中")
	})
}

func TestPingAndRevoke(t *testing.T) {
	everywhere(t, func(t *trial) {
		ping := func() {
			names, err := t.client.Control().To(t.worker.Node).Within(rig.Patience).Ping(t.ctx)
			if err != nil || !slices.Equal(names, []string{t.worker.Node}) {
				t.Fatalf("got %q, %v", names, err)
			}
		}
		t.check(t.client.Ping(t.ctx))
		ping()
		task := call("mark", rig.Name("revoked"))
		task.ID = rig.Name("id")
		t.check(t.client.Control().Revoke(t.ctx, task.ID))
		ping() // Commands keep their order, so the worker now knows.
		if err := t.send(task).Get(t.ctx, nil); !errors.Is(err, celery.ErrRevoked) {
			t.Errorf("got %v", err)
		}
		expect(t, t.send(call("count_marks", task.Args...)), 0)
	})
}

func TestInspection(t *testing.T) {
	everywhere(t, func(t *trial) {
		for queue, exists := range map[string]bool{"celery": true, "video": true, "ideo": false, "*": false} {
			if status, err := t.client.InspectQueue(t.ctx, queue); err != nil || status.Exists != exists {
				t.Errorf("%s: got %+v, %v", queue, status, err)
			}
		}
		if nodes := t.client.Nodes(t.ctx); len(nodes) != 1 || nodes[0].Err != nil || nodes[0].Version == "" {
			t.Errorf("got %+v", nodes)
		}
	})
}

func TestMonitorGetsTheSentEvent(t *testing.T) {
	everywhere(t, func(t *trial) {
		monitor := t.app.Command(t, "testdata/monitor.py")
		output, err := monitor.StdoutPipe()
		t.check(err)
		t.check(monitor.Start())
		seen := make(chan string, 1)
		go func() {
			line, _ := bufio.NewReader(output).ReadString('\n')
			seen <- line
		}()
		defer func() { _, _ = monitor.Process.Kill(), monitor.Wait() }()

		// An event from before the monitor listens is not kept.
		t.configure(func(c *celery.Config) { c.SendEvents = true })
		for {
			t.send(call("rig.add", 1, 2))
			select {
			case line := <-seen:
				if line != "rig.add (1, 2) celery\n" {
					t.Errorf("the monitor printed %q", line)
				}
				return
			case <-time.After(300 * time.Millisecond):
			}
		}
	})
}
