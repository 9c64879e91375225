package redact_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/report/redact"
)

func redactor(t testing.TB, values ...string) *redact.Redactor {
	t.Helper()
	var all [][]byte
	for _, value := range values {
		all = append(all, []byte(value))
	}
	r, err := redact.New(all...)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestWhatStepsPrintByAccident(t *testing.T) {
	const (
		password = "p@ss w/ord's+&<1>"
		key      = "-----BEGIN KEY-----\nAAAAfirstlineAAAA\nBBBBsecondlineBBB\n-----END KEY-----\n"
	)
	docker := fmt.Sprintf(`{"auths": {"registry.example.com": {"auth": %q}}}`, b64("robot:hunter2hunter2"))
	for name, tc := range map[string]struct{ value, printed, want string }{
		"plain":              {password, "a " + password + " b", "a [redacted] b"},
		"twice":              {"token1", "token1 and token1", "[redacted] and [redacted]"},
		"short":              {"42", "pin 42.", "pin [redacted]."},
		"overlapping":        {"abab", "xababab", "x[redacted]"},
		"stored with a \\n":  {"token1\n", "t=token1;", "t=[redacted];"},
		"in a query":         {password, "?p=" + url.QueryEscape(password), "?p=[redacted]"},
		"as curl escapes it": {password, "p%40ss%20w%2ford%27s%2b%26%3c1%3e", "[redacted]"},
		"as JavaScript does": {password, "p%40ss%20w%2Ford's%2B%26%3C1%3E", "[redacted]"},
		"by set -x":          {password, `+ login 'p@ss w/ord'\''s+&<1>'`, "+ login '[redacted]'"},
		"in JSON":            {password, `"p@ss w/ord's+\u0026\u003c1\u003e"`, `"[redacted]"`},
		"in base64":          {password, b64(password), "[redacted]"},
		"echo | base64":      {password, b64(password + "\n"), "[redacted]"},
		"coloured by grep":   {"secret-token", "sec\x1b[01;31m\x1b[Kret\x1b[m-token!", "[redacted]!"},
		"wrapped":            {"secret-token", "secret\r\n-token\nnext", "[redacted]\nnext"},
		"a key, prefixed":    {key, "> AAAAfirstlineAAAA\n> BBBBsecondlineBBB", "> [redacted]\n> [redacted]"},
		"a git credential":   {"https://git:to%2Fken99@git.invalid/a", "using to/ken99 for git.invalid", "using [redacted] for git.invalid"},
		"a Docker password":  {docker, "login -p hunter2hunter2", "login -p [redacted]"},
		"from an env file":   {"A=1\nexport TOKEN=\"s3cr3t-value\"\n", "got s3cr3t-value 1", "got [redacted] 1"},
		"from a .netrc":      {"machine h login u password s3cr3t-value", "got s3cr3t-value", "got [redacted]"},
		"an empty value":     {" \n", "a b\n", "a b\n"},
	} {
		if got := redactor(t, tc.value).Redact(tc.printed); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func randomText(random *rand.Rand, alphabet string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(text)
}

func TestNoSpellingOfAnyValueIsLeft(t *testing.T) {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/=&%?\"\\ <>\xff"
	random := rand.New(rand.NewPCG(15, 0))
	for range 200 {
		value := "v" + randomText(random, alphabet, 10+random.IntN(700)) + "v"
		inJSON, _ := json.Marshal(value)
		var wrapped []string
		for line := range slices.Chunk([]byte(b64(value)), 76) {
			wrapped = append(wrapped, string(line))
		}
		r := redactor(t, "another value", value)
		for _, spelt := range []string{
			value, url.QueryEscape(value), url.PathEscape(value), strings.Trim(string(inJSON), `"`), strings.Join(wrapped, "\n"),
		} {
			if got := r.Redact("( " + spelt + " )"); got != "( [redacted] )" {
				t.Fatalf("of %q, spelt %q, this is left: %q", value, spelt, got)
			}
		}
		// As in basic authentication. A character at each end also stands for a neighbour's bits.
		user := strings.Repeat("u", random.IntN(6)) + ":"
		before, after, found := strings.Cut(r.Redact(b64(user+value+":")), redact.Mark)
		if !found || len(before) > len(user)*8/6+1 || len(after) > 5 {
			t.Fatalf("of %q after %q, this is left: %q and %q", value, user, before, after)
		}
	}
}

// Two letters make many values that start alike, which is what the search has to get right.
func TestTheSearchAgreesWithASimpleOne(t *testing.T) {
	random := rand.New(rand.NewPCG(15, 1))
	for range 300 {
		text, values := randomText(random, "~^", 40), make([]string, 1+random.IntN(5))
		hidden := make([]bool, len(text))
		for i := range values {
			values[i] = randomText(random, "~^", 3+random.IntN(5))
			for at := range text {
				if strings.HasPrefix(text[at:], values[i]) {
					copy(hidden[at:], slices.Repeat([]bool{true}, len(values[i])))
				}
			}
		}
		var want strings.Builder
		for i := range text {
			if !hidden[i] {
				want.WriteByte(text[i])
			} else if i == 0 || !hidden[i-1] {
				want.WriteString(redact.Mark)
			}
		}
		if got := redactor(t, values...).Redact(text); got != want.String() {
			t.Fatalf("%q without %q is %q, want %q", text, values, got, &want)
		}
	}
}

func TestTooManyValuesAreRefused(t *testing.T) {
	if _, err := redact.New(make([]byte, redact.MaxValues), []byte("x")); !errors.Is(err, redact.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkRedact(b *testing.B) {
	random := rand.New(rand.NewPCG(15, 2))
	log := strings.Repeat("ok  example.com/app/pkg 0.012s\n", 2000)
	for _, size := range []int{64, 200 << 10, redact.MaxValues} {
		var value bytes.Buffer
		for value.Len()+64 <= size {
			value.WriteString("k=" + randomText(random, "abcdefghijklmnopqrstuvwxyz+/", 61) + "\n")
		}
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				redactor(b, value.String()).Redact(log)
			}
		})
	}
}
