package mainjob

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/integration/rig"
)

// smallFrame is the smallest frame_max that RabbitMQ 4 allows.
const smallFrame = 8192

// customBroker has what the shared brokers lack: the small frame, and TLS.
type customBroker struct {
	rig.Broker
	tlsAddr string
	roots   *x509.CertPool
}

func privateBroker(t *testing.T, pair rig.Pair) customBroker {
	t.Helper()
	return rig.Shared(t, "private "+pair.String(), func(t rig.T) customBroker {
		broker := customBroker{tlsAddr: fmt.Sprint("127.0.0.1:", rig.FreePort(t)), roots: x509.NewCertPool()}
		certificate, key := selfSigned(t)
		broker.roots.AppendCertsFromPEM(certificate)
		path := filepath.Join(rig.TempDir(t), "server.pem")
		rig.Check(t, os.WriteFile(path, append(certificate, key...), 0o600))
		broker.Broker = rig.StartRabbit(t, rig.RabbitOptions{Version: pair.Rabbit, Config: []string{
			fmt.Sprint("frame_max = ", smallFrame),
			"listeners.ssl.1 = " + broker.tlsAddr,
			"ssl_options.cacertfile = " + path,
			"ssl_options.certfile = " + path,
			"ssl_options.keyfile = " + path,
			"ssl_options.verify = verify_none",
		}}).Broker
		return broker
	})
}

func selfSigned(t rig.T) (certificatePEM, keyPEM []byte) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "broker"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	rig.Check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	rig.Check(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
}
