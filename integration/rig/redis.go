package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Database 0 of the shared Redis holds the counter that hands out the others.
const (
	sharedDatabases   = 4096
	sharedRedisConfig = "databases 4096"
)

// RedisOptions describes a private Redis server.
type RedisOptions struct {
	// Config holds more lines of redis.conf, such as "appendonly yes" or
	// "replicaof 127.0.0.1 PORT". Snapshots are off.
	Config []string
	// Sentinel runs a sentinel; Config then says what it monitors.
	Sentinel bool
}

// Redis is a private Redis server. It keeps its port and files over a restart.
type Redis struct {
	*process
	Addr string
	Port int
	URL  string // of database 0

	dir  string
	args []string
}

// StartRedis starts a private server and waits until it listens.
func StartRedis(t T, options RedisOptions) *Redis {
	t.Helper()
	dir, port := TempDir(t), FreePort(t)
	r := &Redis{Addr: loopback(port), Port: port, URL: "redis://" + loopback(port) + "/0", dir: dir}
	r.args = []string{filepath.Join(dir, "redis.conf")}
	config := []string{"bind 127.0.0.1", fmt.Sprint("port ", port)}
	if options.Sentinel {
		r.args = append(r.args, "--sentinel")
	} else {
		config = append(config, `save ""`)
	}
	writeLines(t, r.args[0], append(config, options.Config...))
	t.Cleanup(func() {
		if r.process != nil {
			r.Kill()
		}
	})
	r.Start(t)
	return r
}

// Start starts the server again after Kill.
func (r *Redis) Start(t T) {
	t.Helper()
	cmd := exec.Command(installed(t, "redis", "bin/redis-server"), r.args...)
	cmd.Dir = r.dir
	r.process = startProcess(t, "Redis", filepath.Join(r.dir, "log"), cmd)
	r.await(t, "listen", func() bool { return listening(r.Addr) })
}

// Database is a Redis database that one test, or one package, has to itself.
// It serves as a broker, a result backend or a store.
type Database struct {
	URL    string
	Client *redis.Client
}

// RedisDB returns an empty database on the shared Redis.
func RedisDB(t T) *Database {
	t.Helper()
	ctx, addr := context.Background(), sharedServers(t).RedisAddr
	counter := redis.NewClient(&redis.Options{Addr: addr})
	defer counter.Close()
	count, err := counter.Incr(ctx, "databases").Result()
	Check(t, err)
	db := OpenRedis(t, fmt.Sprintf("redis://%s/%d", addr, 1+count%(sharedDatabases-1)))
	Check(t, db.Client.FlushDB(ctx).Err())
	t.Cleanup(func() { db.Client.FlushDB(ctx) })
	return db
}

// OpenRedis connects to a database of any server until t ends.
func OpenRedis(t T, url string) *Database {
	t.Helper()
	options, err := redis.ParseURL(url)
	Check(t, err)
	options.ReadTimeout = Patience
	client := redis.NewClient(options)
	t.Cleanup(func() { _ = client.Close() })
	return &Database{URL: url, Client: client}
}

// Meta is a task's state as a worker stored it, read without Headroom's help.
type Meta struct {
	Status    string          `json:"status"`
	Result    json.RawMessage `json:"result"`
	Traceback string          `json:"traceback"`
}

// RawMeta returns the bytes stored for a task, or nil if there are none.
func (d *Database) RawMeta(t T, id string) []byte {
	t.Helper()
	raw, err := d.Client.Get(context.Background(), "celery-task-meta-"+id).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil
	}
	Check(t, err)
	return raw
}

// Meta returns a task's present state, which is PENDING if nothing is stored.
func (d *Database) Meta(t T, id string) Meta {
	t.Helper()
	meta := Meta{Status: "PENDING"}
	if raw := d.RawMeta(t, id); raw != nil {
		Check(t, json.Unmarshal(raw, &meta))
	}
	return meta
}

// Wait waits until a task is SUCCESS, FAILURE or REVOKED.
func (d *Database) Wait(t T, id string) (meta Meta) {
	t.Helper()
	Eventually(t, "task "+id+" to end", func() bool {
		meta = d.Meta(t, id)
		return meta.Status == "SUCCESS" || meta.Status == "FAILURE" || meta.Status == "REVOKED"
	})
	return meta
}

// Result waits for a task, fails the test unless it succeeded, and decodes its
// JSON result into out.
func (d *Database) Result(t T, id string, out any) {
	t.Helper()
	meta := d.Wait(t, id)
	if meta.Status != "SUCCESS" {
		t.Fatalf("task %s is %s: %s\n%s", id, meta.Status, meta.Result, strings.TrimSpace(meta.Traceback))
	}
	Check(t, json.Unmarshal(meta.Result, out))
}
