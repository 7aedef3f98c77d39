package redisurl

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/celery-headroom/headroom/internal/urltext"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var goodURLs = []struct{ url, location, username, password string }{
	{"redis://", "redis://localhost:6379/0", "", ""},
	{" \ufeffREDIS://h:1/2\r\n", "redis://h:1/2", "", ""},
	{"redis://h//", "redis://h:6379/0", "", ""},
	{"redis://h/3/;", "redis://h:6379/3", "", ""},
	{"redis://[::1]/1", "redis://[::1]:6379/1", "", ""},
	{"redis://:p%2F%40+x@h", "redis://h:6379/0", "", "p/@+x"},
	{"redis://me:a@b;c^ 100%@h?db=4", "redis://h:6379/4", "me", "a@b;c^ 100%"},
	{"redis://h?health_check_interval=5&socket_timeout=0.5&", "redis://h:6379/0", "", ""},
	{"rediss://:pw@h/1?ssl_cert_reqs=CERT_REQUIRED", "rediss://h:6379/1", "", "pw"},
	{"redis+socket:///run/r.sock?virtual_host=5", "redis+socket:///run/r.sock?virtual_host=5", "", ""},
	{"socket://:pw@/run/a@b.sock", "socket:///run/a@b.sock?virtual_host=0", "", "pw"},
	{"sentinel://:pw@a ; sentinel://:pw@b:1/2?master_name=m", "sentinel://a:26379;sentinel://b:1/2", "", "pw"},
}

func TestParse(t *testing.T) {
	for _, c := range goodURLs {
		got, err := Parse(c.url, Options{})
		if err != nil {
			t.Errorf("%q: %v", c.url, err)
		} else if got.Location != c.location || got.username != c.username || got.password != c.password {
			t.Errorf("%q: got %s as %q with %q", c.url, got.Location, got.username, got.password)
		}
	}
}

func TestErrorsNameTheCauseAndNoPassword(t *testing.T) {
	for rawURL, want := range map[string]string{
		"":                                         "must start with",
		"amqp://:secret@h":                         "must start with",
		"redis://:secret@h/x":                      "the database",
		"redis://:secret@h/-1":                     "the database",
		"redis://:secret@h/1?db=2":                 "two different values",
		"redis://:secret@h:99999":                  "port",
		"redis://user:secret":                      "host or port",
		"redis://::1":                              "host or port",
		"redis://a:1,b:2":                          "url1;url2",
		"redis://:1/secret@h":                      "%2F",
		"redis://:1?secret=1@h":                    "%3F",
		"redis://:1#secret@h":                      "%23",
		"redis://:sec\nret@h":                      "line break",
		"redis://h?ssl_cert_reqs=none":             "rediss://",
		"redis://h?sockt_timeout=1":                `"sockt_timeout"`,
		"redis://h?socket_timeout=1m":              "seconds",
		"rediss://h?ssl_cert_reqs=maybe":           "required, optional or none",
		"rediss://h?ssl_ca_certs=missing.pem":      "missing.pem",
		"rediss://h?ssl_ca_certs=tls.go":           "no PEM certificate",
		"rediss://h?ssl_keyfile=k":                 "needs ssl_certfile",
		"redis+socket://run/r.sock":                "absolute path",
		"redis://a;redis://b":                      "several servers",
		"sentinel://:secret@a":                     "master_name",
		"sentinel://a?master_name=m;redis://b":     "mixes",
		"sentinel://:secret@a;sentinel://:other@b": `"password"`,
	} {
		_, err := Parse(rawURL, Options{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want a mention of %s", rawURL, err, want)
		}
	}
}

func TestParseAllKeepsServersApart(t *testing.T) {
	targets, err := ParseAll("redis://:x@a/1; rediss://:y@b/2", Options{})
	if err != nil || len(targets) != 2 {
		t.Fatal(targets, err)
	}
	if a, b := targets[0], targets[1]; a.password != "x" || a.tls != nil || b.password != "y" || b.tls == nil {
		t.Errorf("got %+v and %+v", a, b)
	}
}

func TestTLSVerifiesUnlessTold(t *testing.T) {
	base := &tls.Config{ServerName: "own", MinVersion: tls.VersionTLS13}
	for rawURL, skip := range map[string]bool{
		"redis://h":                          false,
		"rediss://h":                         false,
		"rediss://h?ssl_cert_reqs=optional":  false,
		"rediss://h?ssl_cert_reqs=CERT_NONE": true,
	} {
		got, err := Parse(rawURL, Options{TLS: base})
		if err != nil || got.tls.InsecureSkipVerify != skip || got.tls.ServerName != "own" || base.InsecureSkipVerify {
			t.Errorf("%q: %+v, %v", rawURL, got, err)
		}
	}
}

type recordingLogger struct{ lines []string }

func (l *recordingLogger) Printf(_ context.Context, format string, args ...any) {
	l.lines = append(l.lines, fmt.Sprintf(format, args...))
}

func TestFailedDialIsReturnedAndNotLogged(t *testing.T) {
	logger := &recordingLogger{}
	redis.SetLogger(logger)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	closed := listener.Addr().String()
	_ = listener.Close()
	for _, rawURL := range []string{
		"redis://" + closed, "sentinel://" + closed, "redis+socket://" + filepath.Join(t.TempDir(), "none"),
	} {
		client, err := NewClient(rawURL, Options{MasterName: "m", NoRetry: true})
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		var dialErr *net.OpError
		if err := client.Ping(ctx).Err(); !errors.As(err, &dialErr) || dialErr.Op != "dial" {
			t.Errorf("%s: got %v", rawURL, err)
		}
		cancel()
		_ = client.Close()
	}
	if len(logger.lines) > 0 {
		t.Errorf("go-redis logged %q", logger.lines)
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range goodURLs {
		f.Add(c.url)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(urltext.Unescape(text), "ssl_") {
			return // would read whichever file the fuzzer names
		}
		if target, err := Parse(text, Options{MasterName: "m"}); err == nil && target.ClientOptions().Addr == "" {
			t.Errorf("%q gave no address", text)
		}
		got, err := Parse("redis://"+url.UserPassword("u", text).String()+"@h", Options{})
		if err != nil || got.password != text {
			t.Errorf("the escaped password %q gave %+v, %v", text, got, err)
		}
		const secret = "Zq7Zq7"
		if _, err := Parse("redis://:"+text+secret+"@h", Options{}); err != nil && strings.Contains(err.Error(), secret) {
			t.Errorf("the raw password %q is in: %v", text, err)
		}
	})
}
