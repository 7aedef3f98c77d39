// Package plugin_test runs the Python plug-in on real workers behind real brokers.
package plugin_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/budget/filestore"
	"github.com/celery-headroom/headroom/budget/redisstore"
	"github.com/celery-headroom/headroom/budget/s3store"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const headerSize = 245 << 10

var storeKinds = []string{"file", "redis", "s3"}

// setup is a worker's pool and the kind of its store, if it has one.
type setup struct{ pool, store string }

func (s setup) String() string { return strings.TrimSuffix(s.pool+"+"+s.store, "+") }

// setups has each pool and each store once; a soak has every combination.
func setups() []setup {
	all := []setup{{"solo", ""}, {"prefork", "file"}, {"threads", "redis"}, {"gevent", "s3"}}
	if rig.Soak() {
		all = all[:1]
		for _, pool := range []string{"solo", "prefork", "threads", "gevent"} {
			for _, store := range storeKinds {
				all = append(all, setup{pool, store})
			}
		}
	}
	return all
}

// site is a worker, and the Go side of its store.
type site struct {
	*rig.Site
	store budget.Store
}

func start(t rig.T, pair rig.Pair, plugin bool, s setup) *site {
	store, url := openStore(t, s.store)
	app := rig.App{Plugin: plugin, Store: url, Modules: []string{"spilled"}}
	return &site{pair.Start(t, app, rig.WorkerOptions{Pool: s.pool}), store}
}

func pluginSite(t *testing.T, pair rig.Pair, s setup) *site {
	t.Helper()
	return rig.Shared(t, fmt.Sprint(pair, s), func(t rig.T) *site { return start(t, pair, true, s) })
}

// eachSite runs test against the shared plug-in workers of both pairs.
func eachSite(t *testing.T, withStore bool, test func(t *testing.T, s *site)) {
	t.Helper()
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		for _, s := range setups() {
			if s.store != "" || !withStore {
				t.Run(s.String(), func(t *testing.T) { test(t, pluginSite(t, pair, s)) })
			}
		}
	})
}

// eachWay runs test with a client that spills into the body, and one that uses the site's store.
func eachWay(t *testing.T, test func(t *testing.T, s *site, client *celery.Client)) {
	t.Helper()
	eachSite(t, false, func(t *testing.T, s *site) {
		t.Run("body", func(t *testing.T) { test(t, s, s.client(t, nil)) })
		if s.store != nil {
			t.Run("store", func(t *testing.T) { test(t, s, s.client(t, s.store)) })
		}
		s.checkUnharmed(t)
	})
}

func openStore(t rig.T, kind string) (store budget.Store, url string) {
	var err error
	switch kind {
	case "file":
		dir := rig.TempDir(t)
		url = "file://" + dir
		store, err = filestore.New(dir)
	case "redis":
		db := rig.RedisDB(t)
		url = db.URL
		store, err = redisstore.New(db.Client)
	case "s3":
		bucket := rig.S3(t)
		url = bucket.URL
		store, err = s3store.New(s3.New(s3.Options{
			BaseEndpoint: aws.String(bucket.Endpoint), Region: rig.S3Region, UsePathStyle: true,
			Credentials: credentials.NewStaticCredentialsProvider(rig.S3AccessKey, rig.S3SecretKey, ""),
		}), bucket.Name, bucket.Prefix)
	}
	rig.Check(t, err)
	return store, url
}

func (s *site) config(store budget.Store) celery.Config {
	return celery.Config{
		BrokerURL: s.App.Broker, ResultBackend: s.App.Backend, Workers: celery.Workers(s.App.Celery),
		Budget: budget.Policy{Store: store}, Timeout: rig.Patience,
	}
}

func (s *site) client(t *testing.T, store budget.Store) *celery.Client {
	t.Helper()
	return connect(t, s.config(store))
}

func connect(t *testing.T, config celery.Config) *celery.Client {
	t.Helper()
	client, err := celery.New(config)
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, client.Close(context.Background())) })
	return client
}

func send(t *testing.T, client *celery.Client, signature celery.Signature) string {
	t.Helper()
	result, err := client.Send(t.Context(), signature)
	rig.Check(t, err)
	return result.ID
}

// watch is a task that notes its header "context" and retries a number of times.
func watch(value any, retries int) celery.Task {
	return celery.Task{
		Name: "watch", ID: rig.Name("task"),
		Kwargs: map[string]any{"retries": retries}, Headers: map[string]any{"context": value},
	}
}

// randomBytes differ at each call, so that no test finds another's blob.
func randomBytes(size int) []byte {
	var seed [32]byte
	copy(seed[:], fmt.Sprint(rand.Uint64()))
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(data)
	return data
}

// digest is what spilled.py notes for a value.
func digest(value any) string {
	if text, ok := value.(string); ok {
		return fmt.Sprintf("str:%x", sha256.Sum256([]byte(text)))
	}
	return fmt.Sprintf("bytes:%x", sha256.Sum256(value.([]byte)))
}

// checkRuns checks that a task's body has seen value so many times, and nothing else.
func (s *site) checkRuns(t *testing.T, id string, value any, times int) {
	t.Helper()
	s.checkNotes(t, id, digest(value), times)
}

func (s *site) checkNotes(t *testing.T, id, note string, times int) {
	t.Helper()
	runs, err := s.Backend.Client.LRange(t.Context(), "runs:"+id, 0, -1).Result()
	rig.Check(t, err)
	if want := slices.Repeat([]string{note}, times); !slices.Equal(runs, want) {
		t.Errorf("the task saw %q, want %q", runs, want)
	}
}

func (s *site) checkSucceeds(t *testing.T, id string, value any, runs int) {
	t.Helper()
	s.Backend.Result(t, id, new(any))
	s.checkRuns(t, id, value, runs)
}

// checkFails waits for a recorded failure of the given type whose message holds words.
func (s *site) checkFails(t *testing.T, id, exception, words string) {
	t.Helper()
	meta := s.Backend.Wait(t, id)
	var failure struct {
		Type    string `json:"exc_type"`
		Message []any  `json:"exc_message"`
	}
	_ = json.Unmarshal(meta.Result, &failure)
	if meta.Status != "FAILURE" || failure.Type != exception || !strings.Contains(fmt.Sprint(failure.Message), words) {
		t.Errorf("got %s %.300s, want a %s about %q", meta.Status, meta.Result, exception, words)
	}
}

func (s *site) checkUnharmed(t *testing.T) {
	t.Helper()
	if !s.Worker.Alive() {
		t.Errorf("the worker has ended:\n%s", s.Worker.Log())
	}
	if s.Vhost != nil && strings.Contains(s.Vhost.Log(), "frame_too_large") {
		t.Errorf("the broker refused a frame:\n%s", s.Vhost.Log())
	}
}
