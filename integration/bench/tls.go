package main

import (
	"crypto/tls"
	"io"
	"net"
	"net/http/httptest"

	"github.com/celery-headroom/headroom/integration/rig"
)

// tlsFront ends TLS before the broker, as a load balancer does.
type tlsFront struct {
	url         string
	certificate []byte
}

func startTLSFront(t rig.T, vhost *rig.Vhost) tlsFront {
	// The server is there only for its certificate, which is valid for loopback.
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	listener := must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: donor.TLS.Certificates}))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			broker := must(net.Dial("tcp", vhost.Broker.Addr))
			go forward(client, broker)
			go forward(broker, client)
		}
	}()
	return tlsFront{"amqps://guest:guest@" + listener.Addr().String() + "/" + vhost.Name, donor.Certificate().Raw}
}

func forward(to, from net.Conn) {
	defer to.Close()
	_, _ = io.Copy(to, from)
}
