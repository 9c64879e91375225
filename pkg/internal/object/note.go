package object

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
)

// Note is something to tell a user: a reason, and a sentence that names the
// object and the remedy. It never holds a Secret's value.
type Note struct {
	Reason  syncer.Reason `json:"reason"`
	Message string        `json:"message"`
}

// Notef makes a Note. Users' text goes in the arguments, never in the format.
func Notef(reason syncer.Reason, format string, args ...any) Note {
	return Note{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Error lets a Note travel as an error that has already been put into words.
func (n Note) Error() string { return n.Message }

// NoteOf gives the Note that an error carries, or the zero Note.
func NoteOf(err error) Note {
	note, _ := errors.AsType[Note](err)
	return note
}

// Quote quotes a user's text of any length for a message.
func Quote(text string) string { return strconv.Quote(Shorten(text, 80)) }

// Shorten cuts text to at most limit bytes, between characters, and marks the cut.
func Shorten(text string, limit int) string {
	const mark = "…"
	if len(text) <= limit {
		return text
	}
	end := limit - len(mark)
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + mark
}

// Join puts several notes into one, under the first one's reason.
func Join(notes []Note) Note {
	const most = 5
	messages := make([]string, 0, most+1)
	for _, note := range notes[:min(len(notes), most)] {
		messages = append(messages, note.Message)
	}
	if len(notes) > most {
		messages = append(messages, fmt.Sprintf("There are %d more; `kubectl syncer explain` lists all.", len(notes)-most))
	}
	return Note{Reason: notes[0].Reason, Message: strings.Join(messages, " ")}
}

// Enumerate lists names for a message, and counts those past the first ten.
func Enumerate(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
