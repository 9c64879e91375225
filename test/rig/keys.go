package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// keys is the one self-signed certificate, with its key, that a rig's servers share.
type keys struct {
	certPEM           []byte
	certFile, keyFile string
}

func (r *Rig) writeKeys() error {
	key, keyPEM, err := newKey()
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "rig"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames:              []string{"localhost"},
		IPAddresses:           []net.IP{loopback.AsSlice()},
	}
	for _, address := range r.opts.Addresses {
		template.IPAddresses = append(template.IPAddresses, address.Addr().AsSlice())
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	r.Certificate = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	// Kueue looks for these two file names.
	r.keys = keys{
		certPEM:  pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		certFile: filepath.Join(r.Dir, "tls.crt"),
		keyFile:  filepath.Join(r.Dir, "tls.key"),
	}
	return errors.Join(os.WriteFile(r.keys.certFile, r.keys.certPEM, 0o600), os.WriteFile(r.keys.keyFile, keyPEM, 0o600))
}

func newKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return key, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), err
}
