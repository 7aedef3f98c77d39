package celery_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/internal/backend"
	"github.com/celery-headroom/headroom/internal/transport"
)

// instantBroker confirms without looking, which leaves the client's own cost.
type instantBroker struct{ heldBroker }

func (*instantBroker) FrameSize() int { return transport.DefaultFrameSize }

func (*instantBroker) Publish(_ context.Context, m *transport.Message) error {
	m.Owner.Settle(nil)
	return nil
}

func BenchmarkBuild(b *testing.B) {
	manyHeaders := func(n int) celery.Task {
		headers := make(map[string]any, n)
		for i := range n {
			headers[fmt.Sprint("header-", i)] = strings.Repeat("v", 40)
		}
		return celery.Task{Headers: headers}
	}
	for _, c := range []struct {
		name string
		task celery.Task
	}{
		{"100B", celery.Task{Args: []any{strings.Repeat("x", 100)}}},
		{"4KB", celery.Task{Args: []any{strings.Repeat("x", 4096)}}},
		{"100KB", celery.Task{Args: []any{strings.Repeat("x", 100<<10)}}},
		{"spill245KB", celery.Task{Headers: map[string]any{"context": celery.Pickle(strings.Repeat("x", 245_600))}}},
		{"headers20", manyHeaders(20)},
		{"headers5000", manyHeaders(5000)},
		{"headers50000", manyHeaders(50_000)},
	} {
		b.Run(c.name, func(b *testing.B) {
			client, err := celery.Assemble(celery.Config{}, &instantBroker{}, &backend.Memory{})
			if err != nil {
				b.Fatal(err)
			}
			c.task.Name = "reports.render"
			b.ReportAllocs()
			for b.Loop() {
				if _, err := client.Send(context.Background(), c.task); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
