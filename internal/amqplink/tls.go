package amqplink

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/celery-headroom/headroom/internal/tlsverify"
)

// tlsOptions are the TLS settings in a URL.
type tlsOptions struct {
	caFile, certFile, keyFile string
	serverName                string
	skipChain, skipHostname   bool
}

// config lays the options over base, which may be nil.
func (o tlsOptions) config(base *tls.Config, address string) (*tls.Config, error) {
	config := cmp.Or(base, &tls.Config{}).Clone()
	host, _, _ := net.SplitHostPort(address)
	config.ServerName = cmp.Or(o.serverName, config.ServerName, host)
	if o.caFile != "" {
		pem, err := os.ReadFile(o.caFile)
		if err != nil {
			return nil, fmt.Errorf("reading the CA certificates: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no certificate in PEM form", o.caFile)
		}
	}
	if o.certFile != "" || o.keyFile != "" {
		if _, err := o.clientCertificate(nil); err != nil {
			return nil, err
		}
		config.GetClientCertificate = o.clientCertificate
	}
	if o.skipChain {
		config.InsecureSkipVerify = true
	} else if o.skipHostname {
		tlsverify.ChainOnly(config)
	}
	return config, nil
}

// clientCertificate reads the files for each connection, so that they can be renewed.
func (o tlsOptions) clientCertificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if o.certFile == "" {
		return nil, errors.New("a key file needs ssl_certfile too")
	}
	certificate, err := tls.LoadX509KeyPair(o.certFile, cmp.Or(o.keyFile, o.certFile))
	if err != nil {
		return nil, fmt.Errorf("reading the client certificate: %w", err)
	}
	return &certificate, nil
}

// isTLSRefusal reports whether one side has turned the other's certificate down.
func isTLSRefusal(err error) bool {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return true
	}
	alert, ok := errors.AsType[*net.OpError](err)
	return ok && alert.Op == "remote error"
}
