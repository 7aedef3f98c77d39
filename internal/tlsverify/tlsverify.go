// Package tlsverify holds the certificate check that crypto/tls has no setting for.
package tlsverify

import (
	"crypto/tls"
	"crypto/x509"
)

// ChainOnly makes config check all that crypto/tls would, except the host's
// name. Set config.RootCAs first.
func ChainOnly(config *tls.Config) {
	roots, next := config.RootCAs, config.VerifyConnection
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		opts := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, cert := range state.PeerCertificates[1:] {
			opts.Intermediates.AddCert(cert)
		}
		if _, err := state.PeerCertificates[0].Verify(opts); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		if next != nil {
			return next(state)
		}
		return nil
	}
}
