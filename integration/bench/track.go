package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/integration/rig"
)

// track gives each run fresh queues on the same servers, and checks that its
// tasks all arrived.
type track struct {
	t        rig.T
	profiles string
	vhost    *rig.Vhost
	channel  *amqp.Channel
	redis    *rig.Database
	// These start when a race first needs them.
	results  func() *rig.Database
	site     func() *rig.Site
	tlsFront func() tlsFront
	bucket   func() rig.Bucket
	command  func() string
}

func newTrack(t rig.T, profiles string) *track {
	k := &track{t: t, profiles: profiles, vhost: rig.Newest.Vhost(t), redis: rig.RedisDB(t)}
	k.channel = rig.Channel(t, k.vhost.URL)
	k.results = sync.OnceValue(k.finishTasks)
	k.site = sync.OnceValue(func() *rig.Site {
		return rig.Newest.Start(t, rig.App{}, rig.WorkerOptions{Args: []string{"--loglevel=WARNING"}})
	})
	k.tlsFront = sync.OnceValue(func() tlsFront { return startTLSFront(t, k.vhost) })
	k.bucket = sync.OnceValue(func() rig.Bucket { return rig.S3(t) })
	k.command = sync.OnceValue(k.buildCommand)
	return k
}

func (k *track) check(err error) {
	if err != nil {
		k.t.Fatalf("%v", err)
	}
}

const finishedTasks = 5000

func finishedID(i int) string { return fmt.Sprint("finished-", i) }

// finishTasks stores results as a worker does.
func (k *track) finishTasks() *rig.Database {
	const record = `{"status": "SUCCESS", "result": %d, "traceback": null, "children": [], ` +
		`"date_done": "2027-01-02T03:04:05.000006+00:00", "task_id": %q}`
	db := rig.RedisDB(k.t)
	for i := range finishedTasks {
		k.check(db.Client.Set(ctx, "celery-task-meta-"+finishedID(i), fmt.Sprintf(record, i, finishedID(i)), 0).Err())
	}
	return db
}

func (k *track) run(j job) measurement {
	j.Warmup = min(j.Tasks/10+1, 2000)
	if k.profiles != "" {
		name := fmt.Sprintf("%s-%s-%d-%d.pprof", strings.ReplaceAll(j.Contender, "/", "-"), j.Shape, j.Size, j.Goroutines)
		j.Profile = filepath.Join(k.profiles, name)
	}
	switch strings.TrimPrefix(j.Contender, "python-") {
	case "build", "build-batch", "build-chord", "build-chain", "body", "encoding/json", "budget":
		return k.start(j)
	case "collect":
		j.Broker, j.Backend, j.Tasks = k.vhost.URL, k.results().URL, min(j.Tasks, finishedTasks)
		return k.start(j)
	case "round-trip":
		j.Broker, j.Backend = k.site().Vhost.URL, k.site().Backend.URL
		return k.start(j)
	case "group":
		j.Backend = k.results().URL
	case "cli-send", "cli-from", "celery-call":
		j.Warmup = 0
	}
	return k.runOnQueue(j)
}

func (k *track) runOnQueue(j job) measurement {
	j.Broker, j.Queue = k.vhost.URL, rig.Name("bench")
	switch {
	case j.Redis:
		j.Broker = k.redis.URL
	case j.TLS:
		j.Broker, j.Certificate = k.tlsFront().url, k.tlsFront().certificate
	}
	switch j.StoreKind {
	case "file":
		j.Store = "file://" + rig.TempDir(k.t)
	case "redis":
		j.Store = k.redis.URL
	case "s3":
		j.Store = k.bucket().URL
	}
	if !j.Redis {
		_, err := k.channel.QueueDeclare(j.Queue, true, false, false, false, nil)
		k.check(err)
	}
	m := k.start(j)
	if arrived := k.empty(j); arrived != j.Tasks+j.Warmup {
		k.t.Fatalf("%s sent %d tasks, and %d arrived", j.Contender, j.Tasks+j.Warmup, arrived)
	}
	return m
}

// empty deletes the job's queue and returns how many tasks it held.
func (k *track) empty(j job) int {
	if j.Redis {
		arrived, err := k.redis.Client.LLen(ctx, j.Queue).Result()
		k.check(err)
		k.check(k.redis.Client.Del(ctx, j.Queue).Err())
		return int(arrived)
	}
	arrived, err := k.channel.QueueDelete(j.Queue, false, false, false)
	k.check(err)
	return arrived
}

func (k *track) start(j job) (m measurement) {
	encoded := string(must(json.Marshal(j)))
	cmd := exec.Command(must(os.Executable()), "-job", encoded)
	switch {
	case strings.HasPrefix(j.Contender, "cli-"), j.Contender == "celery-call":
		return k.timeCommand(j)
	case strings.HasPrefix(j.Contender, "python-"):
		cmd = pythonApp(j).Command(k.t, filepath.Join(rig.Root(), "integration", "bench", "contender.py"), encoded)
	case j.StoreKind == "s3":
		cmd.Env = append(os.Environ(), k.bucket().Env()...)
	}
	k.check(json.Unmarshal(k.output(cmd), &m))
	return m
}

func pythonApp(j job) rig.App {
	return rig.App{Broker: j.Broker, Backend: j.Backend, Config: map[string]any{
		"broker_transport_options": map[string]any{"confirm_publish": true},
	}}
}

func (k *track) output(cmd *exec.Cmd) []byte {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		k.t.Fatalf("%.300s: %v\n%s", cmd, err, &stderr)
	}
	return output
}
