package object

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// arbitrary draws on few and short texts, so that objects often agree or differ only in where a text ends.
func arbitrary(random *rand.Rand) *Object {
	text := func() string { return []string{"", "a", "aa", "\x01a"}[random.IntN(4)] }
	o := &Object{Kind: ConfigMap, Data: map[string][]byte{}, Text: map[string]string{}}
	for range random.IntN(3) {
		switch random.IntN(3) {
		case 0:
			o.Data[text()] = []byte(text())
		case 1:
			o.Text[text()] = text()
		default:
			o.Spec = &Spec{ClusterQueue: text()}
		}
	}
	return o
}

func TestSummariesCompareAsTheirObjectsDo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 5000 {
		a, b := arbitrary(random), arbitrary(random)
		want := a.SameData(b)
		if a.Summary().SameData(b.Summary()) != want || a.Summary().SameData(b) != want || a.SameData(b.Summary()) != want {
			t.Fatalf("%q %q %v and %q %q %v: the summaries do not give %t", a.Data, a.Text, a.Spec, b.Data, b.Text, b.Spec, want)
		}
	}
}

func TestASummaryIsSmallAndFillsOnlyWithTheSameValues(t *testing.T) {
	long := strings.Repeat("x", 10000)
	build := func(value, note string) *Object {
		annotations := map[string]string{"short": "a", "note": note, "odd": abridged + "typed by a user"}
		return &Object{Kind: ConfigMap, Text: map[string]string{"key": value}, ObjectMeta: metav1.ObjectMeta{Annotations: annotations}}
	}
	whole := build(long, long)
	summary := whole.Summary()
	if kept := fmt.Sprint(summary.Text, summary.Annotations); len(kept) > 200 || summary.Size() != whole.Size() || whole.Size() < 20000 {
		t.Errorf("the summary keeps %d bytes, and has the size %d for %d", len(kept), summary.Size(), whole.Size())
	}
	otherValue, otherNote := build(long+"y", long), build(long, long+"y")
	if summary.Fill() != nil || summary.Fill(nil, otherValue) != nil || summary.Fill(otherNote) != nil {
		t.Error("it is filled with other values")
	}
	if filled := summary.Fill(otherNote, otherValue); filled == nil || !reflect.DeepEqual(filled.Typed().(metav1.Object).GetAnnotations(), whole.Annotations) ||
		!reflect.DeepEqual(filled.Text, whole.Text) {
		t.Error("it is not filled from two objects that have a part each")
	}
}

func TestASummaryCannotBeSent(t *testing.T) {
	for name, o := range map[string]*Object{
		"values":     (&Object{Kind: Secret, Data: map[string][]byte{"a": nil}}).Summary(),
		"annotation": (&Object{Kind: Secret, ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"a": strings.Repeat("x", 999)}}}).Summary(),
		"unread":     MetadataOnly(Secret, metav1.ObjectMeta{}),
	} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("%s: it can", name)
				}
			}()
			o.Editable().Typed()
		}()
	}
	if unread := MetadataOnly(Secret, metav1.ObjectMeta{}); unread.SameData(&Object{Kind: Secret}) || unread.Fill(&Object{Kind: Secret}) != nil {
		t.Error("an unread object passes for an empty one")
	}
}
