package expiry_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/expiry"
)

const begin = "-----BEGIN CERTIFICATE-----\n"

func year(y int) time.Time { return time.Date(y, 1, 1, 0, 0, 0, 0, time.UTC) }

func certificate(t testing.TB, subject, issuer string, isCA bool, until int) string {
	t.Helper()
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{Subject: pkix.Name{CommonName: subject}, NotAfter: year(until), IsCA: isCA, BasicConstraintsValid: isCA}
	der, err := x509.CreateCertificate(rand.Reader, template, &x509.Certificate{Subject: pkix.Name{CommonName: issuer}}, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func jwt(claims string) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"RS256"}`)) + "." + encode([]byte(claims)) + ".c2lnbmF0dXJl"
}

func token(until int) string { return jwt(fmt.Sprintf(`{"exp":%d}`, year(until).Unix())) }

func TestScanOneValue(t *testing.T) {
	leaf := certificate(t, "server", "middle", false, 2031)
	root := func(name string, until int) string { return certificate(t, name, name, true, until) }
	middle := func(until int) string { return certificate(t, "middle", "root", true, until) }
	block, _ := pem.Decode([]byte(leaf))
	auth := base64.StdEncoding.EncodeToString([]byte("me:" + token(2028)))

	for _, test := range []struct {
		name, value, kind string
		want              int
	}{
		{"a leaf", leaf + middle(2035), expiry.KindCertificate, 2031},
		{"a leaf whose issuer ends first", leaf + middle(2029) + root("root", 2040), expiry.KindCertificate, 2029},
		{"a leaf whose issuer was renewed", leaf + middle(2020) + middle(2035), expiry.KindCertificate, 2031},
		{"a leaf beside another's expired root", leaf + root("other", 2001), expiry.KindCertificate, 2031},
		{"issuers in a circle", leaf + middle(2035) + certificate(t, "root", "middle", true, 2030), expiry.KindCertificate, 2030},
		{"a bundle with expired roots", root("a", 2001) + "# b\n" + root("b", 2040) + root("c", 2020), expiry.KindCertificate, 2040},
		{"a bundle that starts with a root without the flag", certificate(t, "a", "a", false, 2001) + root("b", 2040), expiry.KindCertificate, 2040},
		{"a single CA", root("a", 2020), expiry.KindCertificate, 2020},
		{"DER", string(block.Bytes), expiry.KindCertificate, 2031},
		{"CRLF and a BOM", "\ufeff" + strings.ReplaceAll(leaf, "\n", "\r\n"), expiry.KindCertificate, 2031},
		{"a broken block first", begin + "!!\n" + leaf, expiry.KindCertificate, 2031},
		{"a token", token(2027) + "\n", expiry.KindToken, 2027},
		{"a header's value", "Bearer " + token(2027), expiry.KindToken, 2027},
		{"a Docker config", `{"auths":{"a":{"auth":"!"},"b":{"auth":"` + auth + `"},"c":{"password":"` + token(2030) + `"}}}`, expiry.KindToken, 2028},
		{"a .dockercfg", `{"a":{"identitytoken":"` + token(2030) + `"}}`, expiry.KindToken, 2030},
		{"git credentials", "https://me:plain@a.example\r\nhttps://me:" + token(2029) + "@b.example/repo\n", expiry.KindToken, 2029},
		{"nothing", "", "", 0},
		{"a password", "0hunter2", "", 0},
		{"a token that never ends", jwt(`{"sub":"me"}`), "", 0},
		{"a token with an impossible end", jwt(`{"exp":1e300}`), "", 0},
		{"a token with a malformed end", jwt(`{"exp":"soon"}`), "", 0},
		{"a token in a text", "curl -H 'Authorization: Bearer " + token(2001) + "'", "", 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			var want expiry.Finding
			if test.kind != "" {
				want = expiry.Finding{Key: "key", Kind: test.kind, NotAfter: year(test.want)}
			}
			got, found := expiry.Scan(map[string][]byte{"key": []byte(test.value)})
			if got != want || found != (test.kind != "") {
				t.Errorf("got %v, %v; want %v", got, found, want)
			}
		})
	}
}

// oversized gives values that are past what Scan reads.
func oversized(t testing.TB) map[string]string {
	return map[string]string{
		"more of a bundle than is read": strings.Repeat(certificate(t, "a", "a", true, 2001), 1100) + certificate(t, "b", "b", true, 2040),
		"a megabyte of headers":         strings.Repeat(begin, 40000),
		"a megabyte of brackets":        `{"auths":` + strings.Repeat("[", 1<<20),
		"more than an object can hold":  certificate(t, "server", "ca", false, 2031) + strings.Repeat(" ", 3<<20),
	}
}

func TestOversizedValuesSayNothing(t *testing.T) {
	for name, value := range oversized(t) {
		if got, found := expiry.Scan(map[string][]byte{"key": []byte(value)}); found || got != (expiry.Finding{}) {
			t.Errorf("%s: got %v, %v", name, got, found)
		}
	}
}

func BenchmarkLimits(b *testing.B) {
	for name, value := range oversized(b) {
		data := map[string][]byte{"key": []byte(value)}
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				expiry.Scan(data)
			}
		})
	}
}

func TestScanGivesTheFirstValueToStopWorking(t *testing.T) {
	got, _ := expiry.Scan(map[string][]byte{
		"ca.crt":  []byte(certificate(t, "old", "old", true, 2001) + certificate(t, "ca", "ca", true, 2040)),
		"tls.crt": []byte(certificate(t, "server", "ca", false, 2028)),
		"token":   []byte(token(2030)),
	})
	if want := (expiry.Finding{Key: "tls.crt", Kind: expiry.KindCertificate, NotAfter: year(2028)}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOfConfig(t *testing.T) {
	config := &rest.Config{BearerToken: "opaque"}
	if got, found := expiry.OfConfig(config); found {
		t.Errorf("an opaque token ends at %v", got)
	}
	check := func(want int) {
		t.Helper()
		if got, found := expiry.OfConfig(config); !found || !got.Equal(year(want)) {
			t.Errorf("got %v, want %d", got, want)
		}
	}
	config.CAData = []byte(certificate(t, "ca", "ca", true, 2040))
	check(2040)
	config.CertData = []byte(certificate(t, "me", "ca", false, 2030))
	check(2030)
	config.BearerToken = token(2027)
	check(2027)
}

func FuzzScan(f *testing.F) {
	f.Add([]byte(certificate(f, "server", "ca", false, 2030)))
	f.Add([]byte(`{"auths":{"a":{"password":"` + token(2030) + `"}}}`))
	f.Add([]byte("https://me:" + token(2030) + "@a.example"))
	f.Fuzz(func(t *testing.T, value []byte) {
		got, found := expiry.Scan(map[string][]byte{"key": value})
		if found != (got.Key == "key") || got.NotAfter.Year() > 10000 {
			t.Errorf("got %v, %v", got, found)
		}
	})
}
