package results_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// relay forwards connections from addr to target until cut is called.
func relay(t *testing.T, addr, target string) (cut func()) {
	listener, err := net.Listen("tcp", addr)
	rig.Check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	var all sync.WaitGroup
	all.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			context.AfterFunc(ctx, func() { _, _ = near.Close(), far.Close() })
			all.Go(func() { _, _ = io.Copy(far, near) })
			all.Go(func() { _, _ = io.Copy(near, far) })
		}
	})
	return func() { cancel(); all.Wait() }
}

func TestRPCReplyWaitsOutALostConnection(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		f := flavour{siteOf(t, pair), pair, "rpc", "json"}
		addr, broker := fmt.Sprint("127.0.0.1:", rig.FreePort(t)), f.Vhost.Broker.Addr
		cut := relay(t, addr, broker)
		client := rig.Client(t, celery.Config{BrokerURL: strings.Replace(f.App.Broker, broker, addr, 1), ResultBackend: "rpc://"})
		gate := t.TempDir()
		result := send(t, client, f.task("progress", gate))

		cut()
		for _, step := range []string{"1", "2"} {
			rig.Check(t, os.WriteFile(filepath.Join(gate, step), nil, 0o600))
		}
		f.Worker.WaitLog(t, result.ID+"] succeeded")
		relay(t, addr, broker)
		if got := get[string](t, result); got != "done" {
			t.Errorf("got %q", got)
		}
	})
}
