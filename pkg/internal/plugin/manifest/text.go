package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// toUTF8 takes what kubectl takes: UTF-8, or UTF-16 with a byte order mark.
func toUTF8(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil {
		return nil, errors.New("the file is neither UTF-8 nor UTF-16: save it as UTF-8")
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d is not UTF-8: save the file as UTF-8", number)
		}
	}
	// Files that were joined with cat keep their marks.
	return bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")), nil
}

var jsonEscape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\.`)

// unescapeJSON writes out the two escapes of JSON's that the YAML parser lacks: a slash, and a surrogate pair.
func unescapeJSON(text []byte) []byte {
	if !json.Valid(text) {
		return text
	}
	return jsonEscape.ReplaceAllFunc(text, func(escape []byte) []byte {
		var character string
		if len(escape) == len(`\/`) && escape[1] != '/' || json.Unmarshal([]byte(`"`+string(escape)+`"`), &character) != nil {
			return escape
		}
		return []byte(character)
	})
}

var (
	// A stand-in is a plain scalar wherever YAML allows one, and to Tekton a variable that it does not know.
	standIn    = regexp.MustCompile(`\$\(pac\.([\w.-]*)\)`)
	notInAName = regexp.MustCompile(`[^\w.-]+`)
)

// fillPlaceholders works on the text, as Pipelines-as-Code does: `value: {{ revision }}` is not YAML before that.
func fillPlaceholders(text []byte, values map[string]string) ([]byte, error) {
	added := 0
	filled := keys.ParamsRe.ReplaceAllFunc(text, func(placeholder []byte) []byte {
		if bytes.ContainsAny(placeholder, "\r\n") || added > MaxBytes {
			return placeholder
		}
		name := strings.TrimSpace(string(placeholder[len("{{") : len(placeholder)-len("}}")]))
		if value, known := values[name]; known {
			added += len(value)
			return []byte(value)
		}
		return []byte("$(pac." + notInAName.ReplaceAllString(name, "_") + ")")
	})
	if added > MaxBytes {
		return nil, fmt.Errorf("the values of its placeholders come to more than %d MiB", MaxBytes>>20)
	}
	return filled, nil
}

// HasPlaceholder reports whether text holds the stand-in for a placeholder that had no value.
func HasPlaceholder(text string) bool { return standIn.MatchString(text) }

// Restore turns stand-ins back into placeholders, for a message.
func Restore(text string) string { return standIn.ReplaceAllString(text, "{{ $1 }}") }

var (
	// The parser's own complaints are fixed phrases. The decoder's quote values.
	parserComplaint = regexp.MustCompile(`^yaml: ((?:line \d+: )?(?:did not|could not|found|mapping (?:values|keys)|block sequence|control characters|exceeded max)[^\n]*)$`)
	anyLine         = regexp.MustCompile(`line \d+: `)
)

// slips are what pasting leaves in a file. The parser stumbles over them some lines later, or in vague words.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence: remove it"},
	{regexp.MustCompile(`(?m)^(?:<{7}|>{7}) `), "is a mark of a merge conflict: resolve it"},
	{regexp.MustCompile(`(?m)^[ -]*(?:[\w./"-]+:)?\x{a0}`), "has a no-break space: type a plain one"},
	{regexp.MustCompile(`(?m)^ *// `), "starts with //: a comment starts with #"},
}

func syntaxError(err error, text []byte) error {
	words := err.Error()
	if match := parserComplaint.FindStringSubmatch(words); match != nil {
		for _, slip := range slips {
			if at := slip.pattern.FindIndex(text); at != nil {
				return fmt.Errorf("%s; line %d %s", match[1], 1+bytes.Count(text[:at[0]], []byte("\n")), slip.advice)
			}
		}
		return fmt.Errorf("%s: indent with plain spaces, and put quotes round a value that holds ': ' or starts with *, @ or %%", match[1])
	}
	if strings.Contains(words, "unknown anchor") {
		return errors.New("an alias names no anchor: define the anchor earlier in the same document, or put quotes round a value that starts with *")
	}
	return fmt.Errorf("%sthe YAML cannot be read: check its tags, anchors and braces", anyLine.FindString(words))
}
