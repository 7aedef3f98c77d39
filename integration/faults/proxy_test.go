package faults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"

	"github.com/celery-headroom/headroom/integration/rig"
)

// proxy is a toxiproxy in front of one vhost.
type proxy struct {
	*toxiproxy.Proxy
	t   *testing.T
	url string
}

func newProxy(t *testing.T, vhost *rig.Vhost) *proxy {
	t.Helper()
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	listen := fmt.Sprint("127.0.0.1:", rig.FreePort(t))
	p := &proxy{toxiproxy.NewProxy(server, "rabbit", listen, vhost.Broker.Addr), t, strings.Replace(vhost.URL, vhost.Broker.Addr, listen, 1)}
	p.start()
	t.Cleanup(p.Stop)
	return p
}

// cut closes every connection.
func (p *proxy) cut() {
	p.Stop()
	p.start()
}

// start has to wait if a process that another test is starting still holds the old listener.
func (p *proxy) start() {
	rig.Eventually(p.t, "the proxy to listen", func() bool { return p.Start() == nil })
}

// add adds a toxic, named after its stream: upstream or downstream.
func (p *proxy) add(stream, kind, attributes string) {
	_, err := p.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"name":%q,"stream":%[1]q,"type":%q,"attributes":%s}`, stream, kind, attributes)))
	rig.Check(p.t, err)
}

// swallow drops all that goes one way, until heal cuts those connections.
func (p *proxy) swallow(stream string) { p.add(stream, "timeout", "{}") }

func (p *proxy) heal() { p.Toxics.ResetToxics(p.t.Context()) }

// dropIdle makes the proxy a load balancer that forgets idle connections and tells nobody.
func (p *proxy) dropIdle(after time.Duration) {
	for _, stream := range []string{"upstream", "downstream"} {
		p.add(stream, "forgetful", fmt.Sprintf(`{"Idle":%d}`, after))
	}
}

func init() { toxics.Register("forgetful", new(forgetful)) }

type forgetful struct{ Idle time.Duration }

func (f *forgetful) Pipe(stub *toxics.ToxicStub) {
	for last := time.Now(); ; {
		select {
		case <-stub.Interrupt:
			return
		case chunk := <-stub.Input:
			if chunk == nil {
				stub.Close()
				return
			}
			if time.Since(last) < f.Idle {
				last = time.Now()
				stub.Output <- chunk
			}
		}
	}
}
