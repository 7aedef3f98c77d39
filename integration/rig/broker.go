package rig

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Broker is a running RabbitMQ node, shared or private. Its user is guest:guest.
type Broker struct {
	Version        string
	Addr           string // host:port of AMQP
	ManagementAddr string // host:port of the HTTP API
	LogPath        string
}

// SharedBroker returns the shared node of a RabbitMQ version. Tests that stop a
// node, or change it for everyone, use [StartRabbit] instead.
func SharedBroker(t T, version string) Broker {
	t.Helper()
	broker, ok := sharedServers(t).Rabbits[version]
	if !ok {
		t.Fatalf("RabbitMQ %s is not among the shared servers", version)
	}
	return broker
}

// Vhost returns a fresh vhost on the pair's shared broker.
func (p Pair) Vhost(t T) *Vhost {
	t.Helper()
	return SharedBroker(t, p.Rabbit).Vhost(t)
}

// URL returns the URL of the node's default vhost, as Celery spells it.
func (b Broker) URL() string { return "amqp://guest:guest@" + b.Addr + "//" }

// API calls the management API, as in API(t, "PUT", "/users/ann", body), and
// returns the reply. It is far quicker than [Rabbit.Ctl]. Statistics are off.
func (b Broker) API(t T, method, path string, body any) []byte {
	t.Helper()
	status, reply, err := b.request(method, path, body)
	Check(t, err)
	if status >= http.StatusBadRequest {
		t.Fatalf("%s %s: status %d: %s", method, path, status, reply)
	}
	return reply
}

func (b Broker) request(method, path string, body any) (status int, reply []byte, err error) {
	var payload []byte
	if body != nil {
		if payload, err = json.Marshal(body); err != nil {
			return 0, nil, err
		}
	}
	request, err := http.NewRequest(method, "http://guest:guest@"+b.ManagementAddr+"/api"+path, bytes.NewReader(payload))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	return roundTrip(request)
}

func roundTrip(request *http.Request) (status int, reply []byte, err error) {
	request.Close = true // An idle connection would show up in goroutine leak checks.
	response, err := (&http.Client{Timeout: Patience}).Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	return response.StatusCode, reply, err
}

// Vhost is a virtual host that one test, or one package, has to itself.
type Vhost struct {
	Broker Broker
	Name   string
	URL    string // for Headroom, Celery and amqp091-go alike

	logStart int64
}

// Vhost creates a vhost, and deletes it when t ends.
func (b Broker) Vhost(t T) *Vhost {
	t.Helper()
	log, err := os.Stat(b.LogPath)
	Check(t, err)
	name := Name("test")
	b.API(t, http.MethodPut, "/vhosts/"+name, struct{}{}) // Its creator gets every permission.
	t.Cleanup(func() { _, _, _ = b.request(http.MethodDelete, "/vhosts/"+name, nil) })
	return &Vhost{Broker: b, Name: name, URL: "amqp://guest:guest@" + b.Addr + "/" + name, logStart: log.Size()}
}

var erlangPid = regexp.MustCompile(`<\d+\.\d+\.\d+>`)

// Log returns the lines of the broker's log that come from this vhost's
// connections and channels, so that another test's frame_too_large does not show.
func (v *Vhost) Log() string {
	log := readFrom(v.Broker.LogPath, v.logStart)
	ours := map[string]bool{}
	for line := range strings.Lines(log) {
		if strings.Contains(line, "'"+v.Name+"'") {
			ours[erlangPid.FindString(line)] = true
		}
	}
	var lines strings.Builder
	for line := range strings.Lines(log) {
		if ours[erlangPid.FindString(line)] {
			lines.WriteString(line)
		}
	}
	return lines.String()
}

// Channel opens a plain amqp091-go channel, on a connection of its own that is
// closed when t ends.
func Channel(t T, url string) *amqp.Channel {
	t.Helper()
	connection, err := amqp.Dial(url)
	Check(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	channel, err := connection.Channel()
	Check(t, err)
	return channel
}

// Queue declares a durable queue with a fresh name, and returns the name.
func (v *Vhost) Queue(t T, arguments amqp.Table) string {
	t.Helper()
	name := Name("queue")
	_, err := Channel(t, v.URL).QueueDeclare(name, true, false, false, false, arguments)
	Check(t, err)
	return name
}
