package stores_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/integration/rig"
)

// Opening a store connects to nothing.
func TestGoAndPythonReadURLsAlike(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	good := map[string]string{
		"file://" + dir: "file://" + dir,
		"\ufeff FILE://localhost/" + dir + "/\r\n":  "file://" + dir,
		"file://" + dir + "/a%20b/../%E4%B8%AD 5%+": "file://" + dir + "/中 5%+",
		"s3://bucket": "s3://bucket",
		"S3://bucket//a%20b/c+/?region=eu-west-1\n": "s3://bucket/a b/c+",
		"redis://":                        "redis://localhost:6379/0",
		"redis://me:secret@;x@[::1]:1/2/": "redis://[::1]:1/2",
		"rediss://:secret@h?db=3&ssl_cert_reqs=CERT_NONE":  "rediss://h:6379/3",
		"redis+socket://:secret@/r.sock?virtual_host=4":    "redis+socket:///r.sock?virtual_host=4",
		"sentinel://a ; sentinel://b:1/5?master_name=main": "sentinel://a:26379;sentinel://b:1/5",
	}
	bad := map[string]string{
		dir:                           "must start with",
		"file://relative/dir":         "absolute path",
		"file://" + dir + "#1":        "%23",
		"file://" + dir + "\n/x":      "line break",
		"s3://":                       "s3://bucket/prefix",
		"s3://id:secret@bucket":       "no credentials",
		"s3://bucket/a/../b":          "..",
		"s3://bucket?password=secret": "only the parameters",
		"s3://bucket?endpoint_url=h":  "endpoint_url must",
		"redis://:1/secret@h":         "%2F",
		"redis://user:secret":         "host or port",
		"redis://:secret@h/x":         "the database",
		"redis://h?ssl_cert_reqs=x":   "rediss://",
		"redis://h?sockt_timeout=1":   "sockt_timeout",
		"redis://h?db=1&db=2":         "two different values",
		"s3://b?region=a&region=b":    "once each",
		"redis://a;redis://b":         "several servers",
		"sentinel://:secret@a":        "master_name",
	}
	eachPeer(t, func(t *testing.T, python *peer) {
		for url, want := range good {
			s, err := open(t, url)
			rig.Check(t, err)
			if theirs := python.do(t, command{Op: "location", URL: url}).Value; s.Location() != want || theirs != want {
				t.Errorf("%q: Go has %q and Python %q, want %q", url, s.Location(), theirs, want)
			}
		}
		for url, want := range bad {
			_, err := open(t, url)
			for _, message := range []string{fmt.Sprint(err), python.try(t, command{Op: "location", URL: url}).Error} {
				if !strings.Contains(message, want) || strings.Contains(message, "secret") {
					t.Errorf("%q: got %q, want a mention of %q", url, message, want)
				}
			}
		}
	})
}

func TestRefusalsAreNotTakenForAnOutage(t *testing.T) {
	t.Parallel()
	full := rig.StartRedis(t, rig.RedisOptions{Config: []string{"requirepass right-secret", "maxmemory 1"}})
	noBucket := rig.S3(t)
	noBucket.URL = "s3://" + rig.Name("missing")
	eachPeer(t, func(t *testing.T, python *peer) {
		for url, want := range map[string]string{
			"redis://:wrong-secret@" + full.Addr: "WRONGPASS",
			"redis://:right-secret@" + full.Addr: "OOM",
			s3URL(noBucket):                      "NoSuchBucket",
		} {
			s, err := open(t, url)
			rig.Check(t, err)
			err = s.Put(t.Context(), key("x"), []byte("x"), time.Now())
			if message := fmt.Sprint(err); !strings.Contains(message, want) || strings.Contains(message, "secret") {
				t.Errorf("got %v, want %s", err, want)
			}
			python.fails(t, command{Op: "put", URL: url, Key: key("x"), Text: "x"}, "StoreError")
		}
	})
}
