package amqplink

import (
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/celery-headroom/headroom/internal/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestPeerThatIsNoBroker(t *testing.T) {
	const tune = "\x01\x00\x00\x00\x00\x00\x0c\x00\x0a\x00\x1e\x00\x00\x00\x00\x00\x00\x00\x00\xce"
	for name, greeting := range map[string]string{
		"web server":         "HTTP/1.1 400 Bad Request\r\n\r\n",
		"frame of 4 GiB":     "\x01\x00\x00\xff\xff\xff\xff",
		"frames out of turn": tune + tune,
	} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			go func() {
				if peer, err := listener.Accept(); err == nil {
					defer peer.Close()
					_, _ = io.WriteString(peer, greeting)
					_, _ = io.Copy(io.Discard, peer)
				}
			}()
			nodes, err := parseURLs("amqp://" + listener.Addr().String() + "?connect_timeout=60")
			if err != nil {
				t.Fatal(err)
			}
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err = nodes[0].dial(t.Context())
			runtime.ReadMemStats(&after)
			if err == nil || errors.Is(err, transport.ErrAccessRefused) || !strings.Contains(err.Error(), "another protocol") {
				t.Fatal(err)
			}
			if spent := after.TotalAlloc - before.TotalAlloc; spent > 1<<20 {
				t.Fatalf("allocated %d bytes", spent)
			}
		})
	}
}
