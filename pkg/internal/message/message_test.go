package message_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

func TestUsersTextStaysShortAndPrintable(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	pieces := []string{"a", "é", "語", "🔑", "\n", "\x1b[2J", "%s", `"`, "\u202e"}
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	for range 2000 {
		var text string
		for range random.IntN(100) {
			text += pieces[random.IntN(len(pieces))]
		}
		limit := 3 + random.IntN(100)
		short := message.Shorten(text, limit)
		kept, marked := strings.CutSuffix(short, "…")
		if len(short) > limit || !utf8.ValidString(short) || !strings.HasPrefix(text, kept) || marked != (len(text) > limit) {
			t.Fatalf("Shorten(%q, %d) = %q", text, limit, short)
		}
		if quoted := message.Quote(text); len(quoted) > 400 || strings.ContainsFunc(quoted, unprintable) {
			t.Fatalf("Quote(%q) = %s", text, quoted)
		}
		if id := (object.ID{Kind: object.Secret, Name: text}).String(); strings.ContainsFunc(id, unprintable) {
			t.Fatalf("an ID prints as %q", id)
		}
	}
}

func TestLongListsAreCounted(t *testing.T) {
	notes := slices.Repeat([]message.Message{message.New(syncer.ReasonDenied, "%s.", "100%d")}, 7)
	notes[0].Reason = syncer.ReasonConflict
	if got := message.Join(notes[:2]); got != (message.Message{Reason: syncer.ReasonConflict, Text: "100%d. 100%d."}) {
		t.Errorf("two notes join as %+v", got)
	}
	if got := message.Join(notes).String(); strings.Count(got, "100%d.") != 5 || !strings.Contains(got, "2 more") {
		t.Errorf("seven notes join as %q", got)
	}
	for count, want := range map[int]string{2: "a, b", 10: "a, b, c, d, e, f, g, h, i, j", 12: "a, b, c, d, e, f, g, h, i, j and 2 more"} {
		if got := message.Enumerate(strings.Split("abcdefghijkl", "")[:count]); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheFixStaysAFieldOfItsOwn(t *testing.T) {
	cause := message.New(syncer.ReasonSpokeError, "It failed. Twice.").WithFix("See %s. Then retry.", "the log")
	got := message.Join([]message.Message{cause, cause}).Prefix("%d runs wait.", 2)
	if want := "2 runs wait. It failed. Twice. See the log. Then retry. It failed. Twice."; got.Text != want || got.Fix != cause.Fix {
		t.Errorf("got the text %q and the fix %q", got.Text, got.Fix)
	}
}
