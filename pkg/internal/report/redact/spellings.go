package redact

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// minPart is the shortest part of a value, or of its base64, that is looked for. A whole value is, however short.
	minPart = 6
	// base64Piece stands for nine bytes. With pieces so short, base64 is found although its start or end is missing.
	base64Piece = 12
	// maxEscaped is the longest value that is looked for in a URL or a string literal. Its parts still are.
	maxEscaped = 16 << 10
)

var (
	urlPassword = regexp.MustCompile(`://[^/\s:@]*:([^/\s]+)@|://([^/\s:@]+)@`)
	// assigned is the value in a line of an env file, of YAML, of an INI file or of a .netrc.
	assigned = regexp.MustCompile(`(?m)^[ \t-]*(?:export )?[^\s=]+(?:[ \t]*=|: )[ \t]*["']?(.*?)["']?,?\s*$` +
		`|\bpassword[ \t]+(\S+)`)
	percent = regexp.MustCompile(`%[0-9A-F]{2}`)
	// JavaScript leaves these as they are.
	uriMarks = strings.NewReplacer("%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*")
)

func (r *Redactor) addValue(value string) {
	trimmed := strings.TrimSpace(value)
	if trimmed == "" {
		return
	}
	r.addSpellings(trimmed)
	if value != trimmed {
		r.addSpellings(value)
	}
	// A tail may begin in the middle of a value, and a tool may print each line with a prefix.
	for line := range strings.Lines(trimmed) {
		if line = strings.TrimSpace(line); len(line) >= minPart {
			r.addWhole(line)
		}
	}
	for _, part := range partsOf(trimmed) {
		if len(part) >= minPart {
			r.addSpellings(part)
		}
	}
}

// partsOf finds the credentials in a value that is a file, such as .git-credentials or .dockerconfigjson.
func partsOf(value string) (parts []string) {
	for _, match := range urlPassword.FindAllStringSubmatch(value, -1) {
		unescaped, _ := url.QueryUnescape(match[1] + match[2])
		parts = append(parts, match[1]+match[2], unescaped)
	}
	var document any
	if json.Unmarshal([]byte(value), &document) == nil {
		return appendStrings(parts, document)
	}
	for _, match := range assigned.FindAllStringSubmatch(value, -1) {
		parts = append(parts, match[1]+match[2])
	}
	return parts
}

func appendStrings(parts []string, document any) []string {
	switch document := document.(type) {
	case map[string]any:
		for _, child := range document {
			parts = appendStrings(parts, child)
		}
	case []any:
		for _, child := range document {
			parts = appendStrings(parts, child)
		}
	case string:
		parts = append(parts, document)
		if login, err := base64.StdEncoding.DecodeString(document); err == nil {
			_, password, _ := strings.Cut(string(login), ":")
			parts = append(parts, password)
		}
	}
	return parts
}

func (r *Redactor) addSpellings(value string) {
	r.addWhole(value)
	if len(value) <= maxEscaped {
		r.addWhole(escapesOf(value)...)
	}
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		r.addWhole(encoding.EncodeToString([]byte(value)), encoding.EncodeToString([]byte(value+"\n")))
		// Within something longer, such as user:password, a value starts at one of three places in a group.
		for offset := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, offset), value...))
			if first, end := (offset*8+5)/6, (offset+len(value))*8/6; end-first >= minPart {
				r.addPieces(encoded[first:end], base64Piece)
			}
		}
	}
}

// escapesOf spells a value as URLs, JSON, Go and `set -x` do.
func escapesOf(value string) []string {
	quoted, query := strconv.Quote(value), url.QueryEscape(value)
	inJSON, _ := json.Marshal(value) // No string fails.
	all := []string{quoted[1 : len(quoted)-1], string(inJSON[1 : len(inJSON)-1]), strings.ReplaceAll(value, "'", `'\''`)}
	strict := strings.ReplaceAll(query, "+", "%20")
	for _, escaped := range []string{query, strict, uriMarks.Replace(strict), url.PathEscape(value), url.User(value).String()} {
		all = append(all, escaped, percent.ReplaceAllStringFunc(escaped, strings.ToLower),
			strings.ReplaceAll(escaped, "%2F", "/"))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (r *Redactor) addWhole(needles ...string) {
	for _, needle := range needles {
		if strings.ContainsAny(needle, "\r\n\x1b") {
			needle, _ = flatten(needle)
		}
		r.addPieces(needle, MaxPiece)
	}
}

// addPieces covers the needle with pieces of that length. The last overlaps the one before it.
func (r *Redactor) addPieces(needle string, length int) {
	for end := length; end < len(needle); end += length {
		r.needles = append(r.needles, needle[end-length:end])
	}
	if needle != "" {
		r.needles = append(r.needles, needle[max(0, len(needle)-length):])
	}
}
