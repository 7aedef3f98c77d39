// Package celerytest is a Celery client for unit tests. It needs no broker, but
// runs the real routing, encoding and budget, so it refuses what the real client
// refuses. It records each task as a worker would see it, and gives the results
// and failures that a test has scripted.
package celerytest

import (
	"slices"
	"sync"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/internal/backend"
	"github.com/celery-headroom/headroom/internal/transport"
)

// Client is a celery.Client whose broker is a list. Give its Client field to
// the code under test. It is safe for concurrent use and starts no goroutine.
type Client struct {
	*celery.Client

	store   budget.Store
	results backend.Memory

	mu        sync.Mutex
	frameSize int
	sent      []Task
	revoked   []string
	outcomes  map[string]outcome
	refusals  map[string]*celery.SendError
}

// New takes the settings of the real client. BrokerURL may be empty; a Redis URL
// selects Redis's rules. Results always work as with a Redis backend. A
// Budget.Store is really written to; storetest.Memory is one that needs no server.
func New(config celery.Config) (*Client, error) {
	c := &Client{
		store: config.Budget.Store, frameSize: transport.DefaultFrameSize,
		outcomes: map[string]outcome{}, refusals: map[string]*celery.SendError{},
	}
	var err error
	if c.Client, err = celery.Assemble(config, &broker{c}, &c.results); err != nil {
		return nil, err
	}
	return c, nil
}

// SetFrameSize sets the broker's frame_max, which is 131,072 at first.
func (c *Client) SetFrameSize(bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.frameSize = bytes
}

// Sent returns the tasks that were published, in order; if names are given,
// only the tasks of those names. The later steps of a canvas are inside the
// task that leads to them.
func (c *Client) Sent(names ...string) []Task {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.sent), func(task Task) bool {
		return len(names) > 0 && !slices.Contains(names, task.Name)
	})
}

// Revoked returns the ids of the tasks that were revoked, in order.
func (c *Client) Revoked() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.revoked)
}

// Reset forgets what was sent and revoked. The scripts stay.
func (c *Client) Reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sent, c.revoked = nil, nil
}
