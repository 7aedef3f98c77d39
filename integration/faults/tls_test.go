package faults

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// pki names PEM files, each with a certificate and its key.
type pki struct{ ca, server, client, stranger string }

func newPKI(t rig.T) pki {
	dir := rig.TempDir(t)
	issue := func(name, issuer string) string {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		rig.Check(t, err)
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
			IsCA: issuer == "", BasicConstraintsValid: true,
		}
		signer := tls.Certificate{Leaf: template, PrivateKey: key}
		if issuer != "" {
			signer, err = tls.LoadX509KeyPair(issuer, issuer)
			rig.Check(t, err)
		}
		certificate, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
		rig.Check(t, err)
		secret, err := x509.MarshalPKCS8PrivateKey(key)
		rig.Check(t, err)
		path := filepath.Join(dir, name+".pem")
		rig.Check(t, os.WriteFile(path, append(
			pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
			pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})...), 0o600))
		return path
	}
	ca := issue("ca", "")
	return pki{ca: ca, server: issue("server", ca), client: issue("client", ca), stranger: issue("stranger", "")}
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	broker := privateBroker(t)
	vhost, files := broker.Vhost(t), broker.pki
	queue := vhost.Queue(t, nil)
	url := "amqps://" + broker.tlsAddr + "/" + vhost.Name
	send := func(url string, config *tls.Config) error {
		c := newClient(t, celery.Config{BrokerURL: url, Broker: celery.BrokerOptions{TLS: config}})
		return c.send(t.Context(), padded(task(queue, ""), 200_000))
	}
	trust, identity, otherName := "&ssl_ca_certs="+files.ca, "&ssl_certfile="+files.client, "&server_name_indication=other.invalid"

	certificate, err := tls.LoadX509KeyPair(files.client, files.client)
	rig.Check(t, err)
	ca, err := os.ReadFile(files.ca)
	rig.Check(t, err)
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(ca)
	rig.Check(t, send(url, config))
	rig.Check(t, send(strings.Replace(url, "amqps", "amqp", 1), config))
	for _, query := range []string{trust + identity, identity + "&ssl_cert_reqs=none", trust + identity + otherName + "&ssl_check_hostname=false"} {
		rig.Check(t, send(url+"?"+query, nil))
	}

	for query, cause := range map[string]string{
		identity:                               "unknown authority",
		identity + "&ssl_check_hostname=false": "unknown authority",
		trust + identity + otherName:           "other.invalid",
		trust:                                  "certificate required",
		trust + "&ssl_certfile=" + files.stranger: "remote error: tls",
	} {
		wantError(t, send(url+"?"+query, nil), celery.ErrAccessRefused, celery.ErrNotSent, cause)
	}
	if ids := drain(t, vhost.URL, queue); len(ids) != 5 {
		t.Fatalf("%d tasks are queued", len(ids))
	}

	for _, mixedUp := range []string{strings.Replace(url, "amqps", "amqp", 1), strings.Replace(vhost.URL, "amqp", "amqps", 1)} {
		wantError(t, newClient(t, celery.Config{BrokerURL: mixedUp}).Ping(t.Context()), "amqps://")
	}
}
