package redisurl

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/celery-headroom/headroom/internal/tlsverify"
)

// tlsConfig returns nil for a connection without TLS. Unlike kombu, it
// verifies the server unless the URL says otherwise.
func (s settings) tlsConfig(p parts, base *tls.Config) (*tls.Config, error) {
	hasParams := false
	for name := range s {
		hasParams = hasParams || strings.HasPrefix(name, "ssl_")
	}
	switch {
	case p.isSocket(), p.scheme != "rediss" && base == nil && !hasParams:
		return nil, nil
	case p.scheme == "redis" && base == nil:
		return nil, errors.New("it has ssl_ parameters, so it must start with rediss://")
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if base != nil {
		config = base.Clone()
	}
	if err := cmp.Or(s.loadAuthorities(config), s.loadCertificate(config)); err != nil {
		return nil, err
	}
	checkHostname, err := s.flag("ssl_check_hostname")
	if err != nil {
		return nil, err
	}
	switch strings.TrimPrefix(strings.ToLower(s.take("ssl_cert_reqs")), "cert_") {
	case "none":
		config.InsecureSkipVerify = true
	case "", "required", "optional": // a server always has a certificate
		if !checkHostname {
			tlsverify.ChainOnly(config)
		}
	default:
		return nil, errors.New("ssl_cert_reqs must be required, optional or none")
	}
	return config, nil
}

func (s settings) loadAuthorities(config *tls.Config) error {
	path := s.take("ssl_ca_certs")
	if path == "" {
		return nil
	}
	pem, err := os.ReadFile(path) //nolint:gosec // the URL names the file
	if err != nil {
		return fmt.Errorf("ssl_ca_certs: %w", err)
	}
	config.RootCAs = x509.NewCertPool()
	if !config.RootCAs.AppendCertsFromPEM(pem) {
		return fmt.Errorf("ssl_ca_certs: %q holds no PEM certificate", path)
	}
	return nil
}

func (s settings) loadCertificate(config *tls.Config) error {
	certFile, keyFile := s.take("ssl_certfile"), s.take("ssl_keyfile")
	if certFile == "" {
		if keyFile != "" {
			return errors.New("ssl_keyfile needs ssl_certfile")
		}
		return nil
	}
	cert, err := tls.LoadX509KeyPair(certFile, cmp.Or(keyFile, certFile))
	if err != nil {
		return fmt.Errorf("ssl_certfile and ssl_keyfile: %w", err)
	}
	config.Certificates = []tls.Certificate{cert}
	return nil
}
