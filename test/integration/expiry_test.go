package integration_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"testing"
	"time"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
)

func (n tenant) certificate(end time.Time) string {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	n.Must(err)
	template := &x509.Certificate{NotBefore: end.Add(-time.Hour), NotAfter: end}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	n.Must(err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func (n tenant) createToken(name string, end time.Time) {
	encode := base64.RawURLEncoding.EncodeToString
	secret := fixture.NewSecret(name)
	secret.Data["token"] = []byte(encode([]byte(`{"alg":"HS256"}`)) + "." + encode(fmt.Appendf(nil, `{"exp":%d}`, end.Unix())) + ".c2ln")
	n.CreateSecret(hub, secret)
}

func TestExpiryIsToldAndExportedWhileInUse(t *testing.T) {
	n := newTenant(t, annotations{syncer.AnnotationSecrets: "old, fresh, mangled", syncer.AnnotationConfigMaps: "ca"})
	past, soon, far := time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour), time.Now().AddDate(1, 0, 0)
	n.createToken("old", past)
	n.createToken("fresh", far)
	n.createConfigMap("ca", n.certificate(soon))
	mangled := fixture.NewSecret("mangled")
	mangled.Data["tls.crt"] = bytes.Repeat([]byte("-----BEGIN CERTIFICATE-----\nAAAA\n"), 30_000)
	n.CreateSecret(hub, mangled)

	run := n.send(n.NewRun("build").AddPreStep(), east)
	n.gate(run, east)
	n.Eventually(passed(run, east), n.copied(east, "old", "mangled"),
		run.Told(syncer.ReasonExpired, `Secret "old"`, past.UTC().Format(time.RFC3339)), run.Told(syncer.ReasonExpiring, `ConfigMap "ca"`),
		run.ToldOnly("Normal Delivered", "Warning Expired", "Warning Expiring"))
	const metric = "syncer_object_expiry_timestamp_seconds"
	for name, end := range map[string]time.Time{"old": past, "fresh": far, "ca": soon} {
		n.Eventually(sampleIs(float64(end.Unix()), metric, n.Namespace, `name="`+name+`"`))
	}

	n.Must(run.Finish(n.Context(), east))
	n.Eventually(noSample(metric, n.Namespace))
}
