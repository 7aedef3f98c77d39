package redisfaults_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/budget/redisstore"
	"github.com/celery-headroom/headroom/budget/storetest"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// writeCertificate writes one file with a key and its certificate for
// "localhost", which serves the server, the client and both as their authority.
func writeCertificate(t *testing.T, path string) {
	public, private, err := ed25519.GenerateKey(nil)
	rig.Check(t, err)
	template := &x509.Certificate{
		DNSNames: []string{"localhost"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	template.Subject.CommonName = "localhost"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	rig.Check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	rig.Check(t, err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	rig.Check(t, os.WriteFile(path, both, 0o600))
}

const readBlobs = `
import hashlib, sys
from celery_headroom.stores import open_store
for url in sys.argv[1:]:
    assert open_store(url).get(hashlib.sha256(url.encode()).hexdigest(), len(url)) == url.encode()
print("read", len(sys.argv) - 1)
`

func TestEveryURLFormServesBrokerBackendAndStore(t *testing.T) {
	t.Parallel()
	dir, tlsPort := rig.TempDir(t), rig.FreePort(t)
	cert, socket := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "redis.sock")
	writeCertificate(t, cert)
	withTLS := func(port int) string {
		return fmt.Sprintf("tls-port %d\ntls-cert-file %s\ntls-key-file %[2]s\ntls-ca-cert-file %[2]s", port, cert)
	}
	server, _ := start(t, `requirepass "p@ss/;secret"`, "user ann on >ann+secret ~* &* +@all", "unixsocket "+socket, withTLS(tlsPort))
	sentinel := startSentinel(t, server, `sentinel auth-pass main "p@ss/;secret"`, "requirepass sentinel-secret")
	sentinelTLSPort := rig.FreePort(t)
	startSentinel(t, &rig.Redis{Port: tlsPort}, `sentinel auth-pass main "p@ss/;secret"`, "tls-replication yes", withTLS(sentinelTLSPort))
	const login = ":p@ss%2F;secret@"
	secure := func(host, params string) string {
		return fmt.Sprintf("rediss://%s%s:%d/2?ssl_certfile=%s&%s", login, host, tlsPort, cert, params)
	}
	urls := []string{
		"redis://" + login + server.Addr + "/2",
		"redis://ann:ann+secret@" + server.Addr + "?db=2",
		"redis+socket://" + login + socket + "?virtual_host=2",
		secure("localhost", "ssl_cert_reqs=required&ssl_ca_certs="+cert+"&ssl_keyfile="+cert),
		secure("127.0.0.1", "ssl_check_hostname=false&ssl_ca_certs="+cert),
		secure("127.0.0.1", "ssl_cert_reqs=CERT_NONE"),
		"sentinel://" + login + sentinel.Addr + "/2?master_name=main&sentinel_password=sentinel-secret",
		fmt.Sprintf("sentinel://%slocalhost:%d/2?master_name=main&ssl_check_hostname=no&ssl_ca_certs=%s&ssl_certfile=%[3]s", login, sentinelTLSPort, cert),
	}
	db := rig.OpenRedis(t, "redis://ann:ann+secret@"+server.Addr+"/2").Client
	for _, url := range urls {
		client := newClient(t, celery.Config{BrokerURL: url, ResultBackend: url})
		result := send(t, client, task)
		rig.Check(t, db.Set(t.Context(), "celery-task-meta-"+result.ID, `{"status":"SUCCESS","result":3}`, 0).Err())
		var sum int
		if err := result.Get(t.Context(), &sum); err != nil || sum != 3 || queued(t, db, "celery")[result.ID] != 1 {
			t.Errorf("%s: got %d, %v", url, sum, err)
		}
		store, err := redisstore.Open(url)
		rig.Check(t, err)
		rig.Check(t, store.Put(t.Context(), storetest.Key([]byte(url)), []byte(url), time.Now().Add(time.Hour)))
		rig.Check(t, store.Close())
	}
	for _, pair := range rig.Pairs() {
		if got := (rig.App{Celery: pair.Celery, Plugin: true}).Run(t, readBlobs, urls...); got != fmt.Sprint("read ", len(urls)) {
			t.Errorf("the plug-in printed %q", got)
		}
	}

	for url, cause := range map[string]string{
		secure("localhost", ""):                         "unknown authority",
		secure("127.0.0.1", "ssl_check_hostname=false"): "unknown authority",
		secure("127.0.0.1", "ssl_ca_certs="+cert):       "127.0.0.1",
	} {
		expectError(t, newClient(t, celery.Config{BrokerURL: url}).Ping(t.Context()), celery.ErrNotSent, celery.ErrNotSent, cause)
	}
}
