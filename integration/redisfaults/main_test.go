// Package redisfaults_test sends to Redis servers that break, refuse and move.
package redisfaults_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestMain(m *testing.M) {
	// toxiproxy leaves goroutines behind when it cuts a busy connection.
	const toxiproxy = "github.com/Shopify/toxiproxy/v2"
	goleak.VerifyTestMain(m,
		goleak.IgnoreAnyFunction(toxiproxy+"/toxics.(*ToxicStub).Run"), goleak.IgnoreAnyFunction(toxiproxy+".(*ToxicLink).read"))
}

var task = celery.Task{Name: "rig.add", Args: []any{1, 2}}

func newClient(t testing.TB, config celery.Config) *celery.Client {
	t.Helper()
	if config.Timeout == 0 {
		config.Timeout = rig.Patience
	}
	return rig.Client(t, config)
}

func send(t *testing.T, client *celery.Client, task celery.Task) *celery.Result {
	t.Helper()
	result, err := client.Send(t.Context(), task)
	rig.Check(t, err)
	return result
}

func start(t *testing.T, config ...string) (*rig.Redis, *redis.Client) {
	server := rig.StartRedis(t, rig.RedisOptions{Config: config})
	return server, rig.OpenRedis(t, server.URL).Client
}

// expectError checks the outcome, the kind and the words of an error.
func expectError(t *testing.T, err, outcome, kind error, words string) {
	t.Helper()
	if text := fmt.Sprint(err); !errors.Is(err, outcome) || !errors.Is(err, kind) || !strings.Contains(text, words) || strings.Contains(text, "secret") {
		t.Errorf("got %v; want %v: %v: %s", err, outcome, kind, words)
	}
}

// queued counts the envelopes in a list by task id.
func queued(t *testing.T, db *redis.Client, list string) map[string]int {
	t.Helper()
	envelopes, err := db.LRange(t.Context(), list, 0, -1).Result()
	rig.Check(t, err)
	ids, tags := map[string]int{}, map[string]bool{}
	for _, text := range envelopes {
		var envelope struct {
			Properties struct {
				ID  string `json:"correlation_id"`
				Tag string `json:"delivery_tag"`
			}
		}
		rig.Check(t, json.Unmarshal([]byte(text), &envelope))
		ids[envelope.Properties.ID]++
		tags[envelope.Properties.Tag] = true
	}
	if len(tags) != len(envelopes) {
		t.Errorf("%d envelopes have %d delivery tags", len(envelopes), len(tags))
	}
	return ids
}
