package amqplink

import (
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/internal/urltext"
)

func TestURLs(t *testing.T) {
	for text, want := range map[string]string{
		"amqp://":                                  "guest guest localhost:5672 /",
		"pyamqp://guest@localhost//":               "guest guest localhost:5672 /",
		" \tAMQP://ann:pw@mq:5673/\r\n":            "ann pw mq:5673 /",
		"amqp://ann:pw@mq":                         "ann pw mq:5672 /",
		"amqp://ann:pw@mq/%2F":                     "ann pw mq:5672 /",
		"amqp://ann:pw@mq/shop":                    "ann pw mq:5672 shop",
		"amqp://ann:pw@mq//shop":                   "ann pw mq:5672 /shop",
		"amqp://a%40b:p%2F%23%3F+w@mq/my%20shop":   "a@b p/#?+w mq:5672 my shop",
		"amqp://ann:p@s:s;w 100%[密]@mq":            "ann p@s:s;w 100%[密] mq:5672 /",
		"amqp://[::1]:5673":                        "guest guest [::1]:5673 /",
		"amqps://mq":                               "guest guest mq:5671 / tls",
		"amqp://mq:5671/?ssl=1":                    "guest guest mq:5671 / tls",
		"amqp://mq?ssl_cert_reqs=CERT_REQUIRED":    "guest guest mq:5671 / tls",
		"amqp://a:b@one// ; amqps://c:d@two/v;\n;": "a b one:5672 /, c d two:5671 v tls",
	} {
		nodes, err := parseURLs(text)
		var got []string
		for _, n := range nodes {
			got = append(got, strings.Join([]string{n.user, n.password, n.address, n.vhost}, " ")+map[bool]string{true: " tls"}[n.secure])
		}
		if err != nil || strings.Join(got, ", ") != want {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestURLOptions(t *testing.T) {
	nodes, err := parseURLs("amqps://mq/?heartbeat=20&connect_timeout=1.5&login_method=external&ssl_ca_certs=/a%20b.pem&certfile=c.pem&ssl_check_hostname=False")
	if err != nil {
		t.Fatal(err)
	}
	n := nodes[0]
	if n.heartbeat != 20*time.Second || n.connectTimeout != 1500*time.Millisecond || n.mechanism != "EXTERNAL" ||
		n.tlsOptions != (tlsOptions{caFile: "/a b.pem", certFile: "c.pem", skipHostname: true}) {
		t.Fatalf("%+v", n)
	}
}

func TestBadURLsNameTheCauseButNoPassword(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "must start with",
		"ann:SECRET@mq":                         "must start with",
		"amqp://mq;redis://:SECRET@mq":          "URL 2 of 2",
		"amqp://ann:SEC/RET@mq":                 "%2F",
		"amqp://ann:123/SECRET@mq":              "%2F",
		"amqp://ann:SEC@RET#x@mq":               "%23",
		"amqp://ann:1?SECRET@mq":                "%3F",
		"amqp://]":                              "host or port",
		"amqp://ann:SECRET":                     "host or port",
		"amqp://ann:SECRET@mq:99999":            "65535",
		"amqp://ann:SECRET@one,two":             "several nodes",
		"amqp://ann:SECRET@one/;two":            "its own amqp://",
		"amqp://mq?password=SECRET":             "unknown option",
		"amqp://mq?heartbeat=NaN":               "heartbeat must be a number",
		"amqp://mq?ssl_cert_reqs=SECRET":        "ssl_cert_reqs must be",
		"amqp://mq/" + strings.Repeat("v", 256): "255 bytes",
	} {
		_, err := parseURLs(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SEC") || strings.Contains(err.Error(), "RET") {
			t.Errorf("%q: got %v; want %q", text, err, want)
		}
	}
}

func FuzzURL(f *testing.F) {
	for _, seed := range []string{"amqp://a:b@c:1//;amqps://[::1]/v?heartbeat=1", "p@ss/w#rd?", "1;amqp://x", "%zz"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		nodes, _ := parseURLs(text)
		for _, n := range nodes {
			if _, _, err := net.SplitHostPort(n.address); err != nil {
				t.Fatal(err)
			}
		}

		const secret = "zq7secret"
		password := secret + text + secret
		nodes, err := parseURLs("amqp://" + url.UserPassword("ann", password).String() + "@mq/v")
		if err != nil || len(nodes) != 1 || nodes[0].password != password {
			t.Fatalf("escaped, it reads as %+v, %v", nodes, err)
		}
		nodes, err = parseURLs("amqp://ann:" + password + "@mq/v")
		if err != nil && strings.Contains(err.Error(), secret) {
			t.Fatal(err)
		}
		for _, n := range nodes {
			if len(nodes) == 1 && n.password != urltext.Unescape(password) {
				t.Fatalf("not escaped, it reads as %+v", n)
			}
		}
	})
}
