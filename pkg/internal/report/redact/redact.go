// Package redact takes Secrets' values out of text. It is for what a step prints by
// accident: one that means to show a value can always spell it some other way.
package redact

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// Mark stands where something was taken out.
const Mark = "[redacted]"

const (
	// MaxValues is the most bytes of values that a Redactor takes.
	MaxValues = 2 << 20
	// MaxPiece is the most that is looked for in one piece. Less than this is left of a value whose start was cut off.
	MaxPiece = 256
)

// ErrTooLarge is for values past MaxValues.
var ErrTooLarge = errors.New("the Secrets hold more than 2 MiB")

// Redactor finds some values. It holds them: never log it, and do not keep it.
type Redactor struct {
	// needles are sorted, so that a search takes about as long however many there are.
	needles []string
}

// New makes a Redactor for the values, and for the credentials within them.
func New(values ...[]byte) (*Redactor, error) {
	size := 0
	for _, value := range values {
		size += len(value)
	}
	if size > MaxValues {
		return nil, ErrTooLarge
	}
	r := &Redactor{}
	for _, value := range values {
		r.addValue(string(value))
	}
	slices.Sort(r.needles)
	r.needles = slices.Compact(r.needles)
	return r, nil
}

// Redact puts one Mark in place of each stretch of text that belongs to some value.
func (r *Redactor) Redact(text string) string {
	flat, positions := flatten(text)
	var out strings.Builder
	hiddenTo := 0
	for i := range len(flat) {
		length := r.longestAt(flat[i:])
		if length == 0 {
			continue
		}
		if start := positions[i]; start > hiddenTo || hiddenTo == 0 {
			out.WriteString(text[hiddenTo:start] + Mark)
		}
		hiddenTo = max(hiddenTo, positions[i+length-1]+1)
	}
	return out.String() + text[hiddenTo:]
}

// longestAt gives the length of the longest needle with which the text starts, or 0.
func (r *Redactor) longestAt(text string) int {
	for text != "" {
		i, found := slices.BinarySearch(r.needles, text)
		if found {
			return len(text)
		}
		if i == 0 {
			break
		}
		// A needle that starts the text also starts the one that is sorted just before the text.
		before, shared := r.needles[i-1], 0
		for shared < len(before) && shared < len(text) && before[shared] == text[shared] {
			shared++
		}
		text = text[:shared]
	}
	return 0
}

var colour = regexp.MustCompile(`^\x1b\[[0-9;]{0,32}[mK]`)

// flatten leaves out line breaks and colours, which `base64` and `grep` put in the middle of a value.
// It also gives where in the text each byte was.
func flatten(text string) (string, []int) {
	flat, positions := make([]byte, 0, len(text)), make([]int, 0, len(text))
	for i := 0; i < len(text); i++ {
		if text[i] == '\x1b' {
			if length := len(colour.FindString(text[i:])); length > 0 {
				i += length - 1
				continue
			}
		}
		if text[i] != '\n' && text[i] != '\r' {
			flat, positions = append(flat, text[i]), append(positions, i)
		}
	}
	return string(flat), positions
}
