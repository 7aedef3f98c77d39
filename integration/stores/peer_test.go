// Package stores_test runs the Go stores and the plug-in's against real servers
// and each other.
package stores_test

import (
	"encoding/json"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/budget/filestore"
	"github.com/celery-headroom/headroom/budget/redisstore"
	"github.com/celery-headroom/headroom/budget/s3store"
	"github.com/celery-headroom/headroom/integration/rig"
)

func TestMain(m *testing.M) {
	// No endpoint: each URL names its own.
	for _, setting := range (rig.Bucket{}).Env() {
		name, value, _ := strings.Cut(setting, "=")
		_ = os.Setenv(name, value)
	}
	rig.Main(m)
}

type store interface {
	budget.Store
	Location() string
}

func open(t *testing.T, url string) (store, error) {
	switch scheme, _, _ := strings.Cut(strings.ToLower(url), ":"); {
	case strings.HasSuffix(scheme, "file"):
		return filestore.Open(url)
	case strings.HasSuffix(scheme, "s3"):
		return s3store.Open(t.Context(), url)
	}
	s, err := redisstore.Open(url)
	if err == nil {
		t.Cleanup(func() { _ = s.Close() })
	}
	return s, err
}

func s3URL(b rig.Bucket) string { return b.URL + "?endpoint_url=" + b.Endpoint }

// eachStore gives test an empty store of each kind.
func eachStore(t *testing.T, test func(t *testing.T, url string, s store)) {
	for kind, newURL := range map[string]func(t *testing.T) string{
		"file":  func(t *testing.T) string { return "file://" + t.TempDir() + "/caf%C3%A9 100%" },
		"redis": func(t *testing.T) string { return rig.RedisDB(t).URL },
		"s3":    func(t *testing.T) string { return s3URL(rig.S3(t)) },
	} {
		t.Run(kind, func(t *testing.T) {
			url := newURL(t)
			s, err := open(t, url)
			rig.Check(t, err)
			test(t, url, s)
		})
	}
}

// peer is a Python process that runs testdata/peer.py.
type peer struct {
	mu  sync.Mutex
	in  *json.Encoder
	out *json.Decoder
}

type command struct {
	Op     string `json:"op"`
	URL    string `json:"url"`
	Key    string `json:"key"`
	Text   string `json:"text"`
	Repeat int    `json:"repeat,omitzero"`
	Size   int    `json:"size"`
	Until  int64  `json:"until"`
}

type reply struct {
	Value, Error string
	PeakGrowth   int
}

func startPeer(t rig.T, celery string) *peer {
	cmd := rig.App{Celery: celery, Plugin: true}.Command(t, "testdata/peer.py")
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	rig.Check(t, err)
	out, err := cmd.StdoutPipe()
	rig.Check(t, err)
	rig.Check(t, cmd.Start())
	t.Cleanup(func() {
		_ = in.Close()
		_ = cmd.Wait()
	})
	return &peer{in: json.NewEncoder(in), out: json.NewDecoder(out)}
}

func eachPeer(t *testing.T, test func(t *testing.T, python *peer)) {
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		test(t, rig.Shared(t, pair.Celery, func(t rig.T) *peer { return startPeer(t, pair.Celery) }))
	})
}

func (p *peer) try(t *testing.T, c command) (r reply) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	rig.Check(t, p.in.Encode(c))
	rig.Check(t, p.out.Decode(&r))
	return r
}

func (p *peer) do(t *testing.T, c command) reply {
	t.Helper()
	r := p.try(t, c)
	if r.Error != "" {
		t.Fatalf("Python's %s: %s", c.Op, r.Error)
	}
	return r
}

func (p *peer) fails(t *testing.T, c command, exception string) {
	t.Helper()
	if r := p.try(t, c); !strings.HasPrefix(r.Error, exception+":") || strings.Contains(r.Error, "secret") {
		t.Errorf("Python's %s: got %+v, want %s", c.Op, r, exception)
	}
}
