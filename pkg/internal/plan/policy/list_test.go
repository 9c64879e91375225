package policy_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/policy"
)

var clean = policy.List{"push", "scan-*"}

// typed are ways in which people write clean.
var typed = []string{
	"push,scan-*",
	"scan-*, push",
	"push scan-*",
	"push\tscan-*",
	"push; scan-*",
	"push\nscan-*\n",
	"push\r\nscan-*\r\n",
	"push\rscan-*",
	"push, scan-*,",
	"push,, scan-*, push",
	"[push, scan-*]",
	"[ push, scan-*, ]\n",
	`["push","scan-*"]`,
	`'push', 'scan-*'`,
	`"push, scan-*"`,
	`"[push, scan-*]"`,
	"[\n  push,\n  scan-*\n]",
	"“push”, ‘scan-*’",
	"\ufeffpush,\u00a0scan-*\u200b",
	"- push\n- scan-*\n",
	"  - \"push\"\r\n  - 'scan-*'\r\n",
	"# for the build\npush # to quay\n\nscan-*\t# optional",
}

func TestParseListReadsWhatPeopleType(t *testing.T) {
	for _, text := range typed {
		if got, err := policy.ParseList(text); err != nil || !slices.Equal(got, clean) {
			t.Errorf("ParseList(%q) = %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"", " \n", "[]", "[ ]", `""`, ",", "# none"} {
		if got, err := policy.ParseList(text); err != nil || len(got) > 0 {
			t.Errorf("ParseList(%q) = %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"*, push", "* , push", "*\npush", "push *"} {
		if got, err := policy.ParseList(text); err != nil || !slices.Equal(got, policy.List{"*", "push"}) {
			t.Errorf("ParseList(%q) = %q, %v", text, got, err)
		}
	}
}

func numbered(n int) string {
	var list strings.Builder
	for i := range n {
		fmt.Fprintf(&list, "s%d,", i)
	}
	return list.String()
}

func TestParseListNamesWhatItCannotRead(t *testing.T) {
	for text, want := range map[string]string{
		"push, Scan":                     `"Scan" is neither`,
		"push, team/scan":                `"team/scan" is neither`,
		"scan_token":                     `"scan_token" is neither`,
		"scan-[0-9]":                     `"scan-[0-9]" is neither`,
		"scan-{a,b}":                     `is neither`,
		"[push, scan":                    `"[push" is neither`,
		"scan- *":                        `"scan-" is neither`,
		"!push":                          `"!push" is neither`,
		"{{ secret }}":                   `"{{" is neither`,
		"%s\x1b[2J":                      `"%s\x1b[2J" is neither`,
		"* push\n* scan":                 `the * in "* push" may be a bullet`,
		"  *\u00a0push":                  `may be a bullet`,
		strings.Repeat("a", 254):         `…" is neither`,
		strings.Repeat("*", 254):         `…" is neither`,
		numbered(policy.MaxEntries + 1):  "257 entries, and the limit is 256",
		strings.Repeat(" ", 1+(64<<10)):  "65537 bytes, and the limit is 65536",
		strings.Repeat("push,", 200_000): "1000000 bytes",
	} {
		if got, err := policy.ParseList(text); got != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseList(%.40q) = %q, %v; want an error with %s", text, got, err, want)
		}
	}
	if got, err := policy.ParseList(numbered(policy.MaxEntries)); err != nil || len(got) != policy.MaxEntries {
		t.Errorf("a list at the limit gives %d entries, %v", len(got), err)
	}
}

func TestParseBool(t *testing.T) {
	for text, want := range map[string]bool{"true": true, "True": true, " TRUE\r\n": true, `"true"`: true, "false": false, "'False'": false} {
		if got, err := policy.ParseBool(text); err != nil || got != want {
			t.Errorf("ParseBool(%q) = %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "yes", "1", "ture", "true false"} {
		if got, err := policy.ParseBool(text); err == nil || got {
			t.Errorf("ParseBool(%q) = %v, %v", text, got, err)
		}
	}
}

// A regular expression is the second opinion.
func TestMatchesAgreesWithRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	word := func(letters string) string {
		text := make([]byte, 1+random.IntN(5))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		return string(text)
	}
	matches := 0
	for range 3000 {
		glob, name := word("ab.*?"), word("ab.")
		want := regexp.MustCompile("^" + strings.NewReplacer(".", `\.`, "*", ".*", "?", ".").Replace(glob) + "$").MatchString(name)
		if got := (policy.List{"other", glob}).Matches(name); got != want {
			t.Fatalf("%q matches %q: %v", glob, name, got)
		}
		if want {
			matches++
		}
	}
	if matches < 100 {
		t.Errorf("only %d cases matched", matches)
	}
}

func FuzzParseList(f *testing.F) {
	for _, text := range typed {
		f.Add(text)
	}
	f.Add("* push\n\xff[a-\\")
	entryPattern := regexp.MustCompile(`^[a-z0-9.*?-]{1,253}$`)
	f.Fuzz(func(t *testing.T, text string) {
		list, err := policy.ParseList(text)
		if err != nil {
			if message := err.Error(); list != nil || len(message) > 512 || strings.ContainsFunc(message, unicode.IsControl) {
				t.Fatalf("got %q with the error %q", list, message)
			}
			return
		}
		for i, entry := range list {
			if !entryPattern.MatchString(entry) || !strings.Contains(text, entry) || i > 0 && list[i-1] >= entry {
				t.Fatalf("entry %d of %q is malformed, invented or out of order", i, list)
			}
			if name := strings.NewReplacer("*", "", "?", "x").Replace(entry); !list.Matches(name) {
				t.Fatalf("%q does not match %q", list, name)
			}
		}
		if again, err := policy.ParseList(strings.Join(list, ",")); err != nil || !slices.Equal(again, list) {
			t.Fatalf("%q is read back as %q, %v", list, again, err)
		}
		if windows := strings.ReplaceAll(text, "\n", "\r\n"); len(windows) <= policy.MaxListBytes {
			if again, err := policy.ParseList(windows); err != nil || !slices.Equal(again, list) {
				t.Fatalf("with CRLF, %q is read as %q, %v", list, again, err)
			}
		}
	})
}
