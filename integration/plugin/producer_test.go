package plugin_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/integration/rig"
	"github.com/celery-headroom/headroom/protocol/spill"
)

// produce sends four tasks from Python, and prints their ids.
const produce = `
import sys
from celery import chord
from spilled import watch
headers = {"context": eval(sys.argv[1])}
plain = watch.apply_async(headers=headers)
retried = watch.apply_async(kwargs={"retries": 3}, headers=headers)
chained = (watch.s() | watch.s().set(headers=headers)).delay()
body = chord([watch.s(), watch.s()], watch.s().set(headers=headers)).delay()
print(plain.id, retried.id, chained.id, body.id)
`

func (s *site) checkPythonProducer(t *testing.T) {
	t.Helper()
	value := bytes.Repeat([]byte{0xff, 0}, headerSize/2)
	ids := strings.Fields(s.App.Run(t, produce, `b"\xff\0" * (245 * 512)`))
	for i, runs := range []int{1, 4, 1, 1} {
		s.checkSucceeds(t, ids[i], value, runs)
	}
	s.checkUnharmed(t)
}

func TestAPythonProducerSpills(t *testing.T) {
	eachSite(t, false, func(t *testing.T, s *site) { s.checkPythonProducer(t) })
}

func TestAPythonProducerGuardsAStockWorker(t *testing.T) {
	t.Parallel()
	rig.EachPair(t, func(t *testing.T, pair rig.Pair) {
		s, value := stockSite(t, pair), strings.Repeat("x", headerSize)
		producer := s.App
		producer.Plugin, producer.Store = true, ""
		ids := strings.Fields(producer.Run(t, produce, `"x" * (245 * 1024)`))
		s.checkSucceeds(t, ids[0], value, 1)
		for i, runs := range []int{1, 0, 0} {
			s.checkFails(t, ids[1+i], "KeyError", spill.Notice)
			s.checkRuns(t, ids[1+i], value, runs)
		}
		s.checkUnharmed(t)
	})
}

func TestThePluginUsesTheNegotiatedFrameSize(t *testing.T) {
	if !rig.Soak() {
		t.Skip("it starts a broker of its own; make soak runs it")
	}
	t.Parallel()
	vhost := rig.StartRabbit(t, rig.RabbitOptions{Config: []string{"frame_max = 8192"}}).Vhost(t)
	backend := rig.RedisDB(t)
	app := rig.App{Celery: rig.Celery56, Broker: vhost.URL, Backend: backend.URL, Plugin: true, Modules: []string{"spilled"}}
	s := &site{Site: &rig.Site{App: app, Vhost: vhost, Backend: backend, Worker: app.Start(t, rig.WorkerOptions{})}}
	value := strings.Repeat("x", 9000)
	s.checkSucceeds(t, send(t, s.client(t, nil), watch(value, 3)), value, 4)
	s.checkSucceeds(t, strings.Fields(app.Run(t, produce, `"x" * 9000`))[1], value, 4)
	s.checkUnharmed(t)
}
