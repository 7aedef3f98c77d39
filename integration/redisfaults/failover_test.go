package redisfaults_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func startSentinel(t *testing.T, master *rig.Redis, config ...string) *rig.Redis {
	return rig.StartRedis(t, rig.RedisOptions{Sentinel: true, Config: append([]string{
		fmt.Sprintf("sentinel monitor main 127.0.0.1 %d 1", master.Port),
		"sentinel down-after-milliseconds main 1500", "sentinel failover-timeout main 5000",
	}, config...)})
}

func TestSendingGoesOnAcrossASentinelFailover(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"crash", "planned"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			master, old := start(t, "repl-diskless-sync-delay 0")
			_, promoted := start(t, fmt.Sprint("replicaof 127.0.0.1 ", master.Port))
			rig.Eventually(t, "the replica", func() bool {
				return strings.Contains(promoted.Info(t.Context(), "replication").Val(), "master_link_status:up")
			})
			sentinel := startSentinel(t, master)
			sentinel.WaitLog(t, "+slave")
			down := fmt.Sprint("127.0.0.1:", rig.FreePort(t))
			client := newClient(t, celery.Config{
				BrokerURL: "sentinel://" + down + ";sentinel://" + sentinel.Addr, Broker: celery.BrokerOptions{MasterName: "main"},
			})
			l := startLoad(t, client, 4, 5*time.Millisecond)
			l.awaitAcks(t, 100)
			if way == "crash" {
				master.Kill()
			} else {
				// Without this, the old master takes writes until the Sentinel announces the new one.
				rig.Check(t, old.ConfigSet(t.Context(), "min-replicas-to-write", "1").Err())
				admin := redis.NewSentinelClient(&redis.Options{Addr: sentinel.Addr})
				defer admin.Close()
				rig.Eventually(t, "the failover to start", func() bool { return admin.Failover(t.Context(), "main").Err() == nil })
			}
			sentinel.WaitLog(t, "+switch-master")
			l.awaitAcks(t, 100)
			l.stop()

			last := send(t, client, task).ID
			ids, lost := queued(t, promoted, "celery"), 0
			for id, err := range l.outcomes.Range {
				if err != nil {
					t.Errorf("task %s: %v", id, err)
				} else if ids[id.(string)] == 0 {
					lost++
				}
			}
			// Redis replicates after it acknowledges, so the last moment's tasks may go with the master.
			if t.Logf("the new master lacks %d of %d tasks", lost, l.acked.Load()); ids[last] != 1 || lost > 50 {
				t.Errorf("it has the last task %d times", ids[last])
			}
		})
	}
}

func TestServerListPassesOverTheDeadAndTheReadOnly(t *testing.T) {
	t.Parallel()
	down := rig.FreePort(t)
	replica, _ := start(t, fmt.Sprint("replicaof 127.0.0.1 ", down))
	db := rig.RedisDB(t)
	client := newClient(t, celery.Config{
		BrokerURL: fmt.Sprintf("redis://127.0.0.1:%d;%s;%s", down, replica.URL, db.URL),
		Defaults:  celery.Task{Delivery: celery.AtMostOnce},
	})
	if id := send(t, client, task).ID; queued(t, db.Client, "celery")[id] != 1 {
		t.Error("the task is not on the third server")
	}
	if nodes := client.Nodes(t.Context()); len(nodes) != 3 || nodes[0].Err == nil || nodes[2].Product != "Redis" {
		t.Errorf("got %+v", nodes)
	}
}
