package mainjob

import (
	"crypto/tls"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// addUser adds a user who may use vhost, until t ends.
func addUser(t *testing.T, vhost *rig.Vhost, name, password string) {
	t.Helper()
	path := "/users/" + url.PathEscape(name)
	vhost.Broker.API(t, http.MethodPut, path, map[string]string{"password": password, "tags": ""})
	t.Cleanup(func() { vhost.Broker.API(t, http.MethodDelete, path, nil) })
	vhost.Broker.API(t, http.MethodPut, "/permissions/"+url.PathEscape(vhost.Name)+"/"+url.PathEscape(name),
		map[string]string{"configure": ".*", "write": ".*", "read": ".*"})
}

// addVhost adds a vhost of any name, until t ends.
func addVhost(t *testing.T, broker rig.Broker, name string) *rig.Vhost {
	t.Helper()
	path := "/vhosts/" + url.PathEscape(name)
	broker.API(t, http.MethodPut, path, struct{}{})
	t.Cleanup(func() { broker.API(t, http.MethodDelete, path, nil) })
	return &rig.Vhost{Broker: broker, Name: name, URL: "amqp://guest:guest@" + broker.Addr + "/" + url.PathEscape(name)}
}

// wantArrival fails unless a client with config reaches a new queue of vhost.
func wantArrival(t *testing.T, config celery.Config, vhost *rig.Vhost) {
	t.Helper()
	queue := vhost.Queue(t, nil)
	channel := rig.Channel(t, vhost.URL)
	t.Cleanup(func() { _, _ = channel.QueueDelete(queue, false, false, false) })
	result := send(t, newClient(t, config), celery.Task{Name: "any", Queue: queue})
	wantEqual(t, "the task in the queue", consume(t, vhost, queue)().CorrelationId, result.ID)
}

func TestBrokerURLForms(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		named := pair.Vhost(t)
		broker, addr := named.Broker, named.Broker.Addr
		root := &rig.Vhost{Broker: broker, Name: "/", URL: "amqp://guest:guest@" + addr + "/"}
		slashed := addVhost(t, broker, "/"+rig.Name("slashed"))
		user, mailUser := rig.Name("user"), rig.Name("user")+"@127.0.0.1"
		const password = "p@ss/w:rd#?%; +é"
		addUser(t, named, user, password)
		addUser(t, named, mailUser, "a+b!$&=;c")

		for _, row := range []struct {
			name, url string
			vhost     *rig.Vhost
		}{
			{"two trailing slashes", "amqp://guest:guest@" + addr + "//", root},
			{"one trailing slash", "amqp://guest:guest@" + addr + "/", root},
			{"no vhost", "amqp://guest:guest@" + addr, root},
			{"escaped default vhost", "amqp://guest:guest@" + addr + "/%2F", root},
			{"no credentials", "amqp://" + addr + "//", root},
			{"no password", "pyamqp://guest@" + addr + "//", root},
			{"named vhost", named.URL, named},
			{"pyamqp", "py" + named.URL, named},
			{"upper-case scheme", "AMQP" + strings.TrimPrefix(named.URL, "amqp"), named},
			{"stray whitespace", " \t" + named.URL + " \r\n", named},
			{"trailing semicolon", named.URL + ";", named},
			{"two nodes", named.URL + "; " + named.URL, named},
			{"vhost that begins with a slash", "amqp://guest:guest@" + addr + "/" + slashed.Name, slashed},
			{"escaped vhost", slashed.URL, slashed},
			{"escaped password", "amqp://" + user + ":p%40ss%2Fw%3Ard%23%3F%25%3B%20%2B%C3%A9@" + addr + "/" + named.Name, named},
			{"unescaped signs", "amqp://" + mailUser + ":a+b!$&=;c@" + addr + "/" + named.Name, named},
		} {
			t.Run(row.name, func(t *testing.T) { wantArrival(t, celery.Config{BrokerURL: row.url}, row.vhost) })
		}
	})
}

func TestTLS(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		broker := privateBroker(t, pair)
		vhost := broker.Vhost(t)
		brokerURL := "amqps://guest:guest@" + broker.tlsAddr + "/" + vhost.Name
		wantArrival(t, celery.Config{BrokerURL: brokerURL, Broker: celery.BrokerOptions{TLS: &tls.Config{RootCAs: broker.roots}}}, vhost)

		// By default, the server's certificate is verified.
		_, err := newClient(t, celery.Config{BrokerURL: brokerURL, Timeout: 5 * time.Second}).Send(t.Context(), celery.Task{Name: "any"})
		wantNotSent(t, err, celery.ErrNotSent, "certificate")
	})
}

func TestWrongCredentialsAreNamedWithoutThePassword(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		vhost := pair.Vhost(t)
		user := rig.Name("user")
		const password = "correct-horse"
		addUser(t, vhost, user, password)
		for name, row := range map[string]struct{ url, word string }{
			"wrong password": {"amqp://" + user + ":" + password + "-not@" + vhost.Broker.Addr + "/" + vhost.Name, "login was refused"},
			"missing vhost":  {"amqp://" + user + ":" + password + "@" + vhost.Broker.Addr + "/absent", "absent"},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				_, err := newClient(t, celery.Config{BrokerURL: row.url}).Send(t.Context(), celery.Task{Name: "any"})
				wantNotSent(t, err, celery.ErrAccessRefused, row.word)
				if strings.Contains(err.Error(), password) {
					t.Errorf("the error has the password: %v", err)
				}
			})
		}
	})
}

func TestMalformedURLsAreRefusedWithoutThePassword(t *testing.T) {
	for _, brokerURL := range []string{
		"",
		"guest:hunter2@127.0.0.1",
		"http://guest:hunter2@127.0.0.1/",
		`"amqp://guest:hunter2@127.0.0.1//"`,
		"amqp://guest:hunter2@127.0.0.1:port//",
		"amqp://guest:hunter2@127.0.0.1:99999//",
		"amqp://guest:hunter2/x@127.0.0.1//",
		"amqp://guest:hunter2#x@127.0.0.1//",
		"amqp://guest:hunter2?x@127.0.0.1//",
	} {
		_, err := celery.New(celery.Config{BrokerURL: brokerURL})
		if err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "URL") {
			t.Errorf("%s: the error is %v", brokerURL, err)
		}
	}
}
