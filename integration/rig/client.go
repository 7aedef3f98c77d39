package rig

import (
	"context"

	"github.com/celery-headroom/headroom/celery"
)

// Client returns a client that is closed when t ends.
func Client(t T, config celery.Config) *celery.Client {
	t.Helper()
	client, err := celery.New(config)
	Check(t, err)
	t.Cleanup(func() { _ = client.Close(context.Background()) })
	return client
}
