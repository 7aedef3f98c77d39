package backend

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/celery-headroom/headroom/internal/transport"
)

// The tests with a real Redis are in integration/results.

// silentRedis returns a backend whose server reads commands and never answers.
func silentRedis() (b Backend, dialled signal) {
	dialled = newSignal()
	return NewRedis(redis.NewClient(&redis.Options{
		ReadTimeout: -1,
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			client, server := net.Pipe()
			go func() {
				_, _ = io.CopyN(io.Discard, server, 1)
				dialled.raise()
				_, _ = io.Copy(io.Discard, server)
			}()
			return client, nil
		},
	}), Options{}), dialled
}

func TestSilentRedisHoldsUpNeitherCancelNorClose(t *testing.T) {
	for _, want := range []error{context.Canceled, transport.ErrClosed} {
		b, dialled := silentRedis()
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() {
			_, err := b.Wait(ctx, []Step{{Ref: Ref{ID: "a"}, Wanted: true}})
			done <- err
		}()
		<-dialled
		if errors.Is(want, context.Canceled) {
			cancel()
		} else {
			_ = b.Close()
		}
		if err := <-done; !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		cancel()
		_ = b.Close()
	}
}
