package gittoken

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

var (
	start    = time.Date(2030, 1, 1, 9, 0, 0, 0, time.UTC)
	app      = Repo{Host: "git.invalid", Path: "team/app"}
	gitHub   = Host{Name: app.Host, Provider: GitHub}
	fresh    = &Request{Host: gitHub, Repo: app, Allowed: Globs{"git.invalid/team/*"}}
	readOnly = &Request{Host: gitHub, Repo: app, ReadOnly: true}
	outage   = message.New(syncer.ReasonGitProviderUnavailable, "Down.")
)

func tokenFor(request *Request, now time.Time) *Token {
	return &Token{
		Scope: Scope{Repo: request.Repo, ReadOnly: request.ReadOnly}, Request: request,
		User: "a+b", Value: fmt.Sprint("v/+", now.UnixNano()), Issued: now, Expires: now.Add(time.Hour),
	}
}

func TestNeed(t *testing.T) {
	for name, c := range map[string]struct {
		Stay
		want Need
	}{
		"served":                          {Stay{Served: true, OnHub: Here, SpokeKnown: true}, Supply},
		"refused since":                   {Stay{Served: true, Withheld: true, OnHub: Here, SpokeKnown: true, Running: true}, Revoke},
		"between its hold and its twin":   {Stay{OnHub: Here, SpokeKnown: true, Copied: true}, Keep},
		"a candidate that gave way":       {Stay{OnHub: Here, SpokeKnown: true}, Revoke},
		"its twin is done":                {Stay{OnHub: Here, SpokeKnown: true, Done: true, Copied: true}, Revoke},
		"in finally after an eviction":    {Stay{OnHub: Recalled, SpokeKnown: true, Running: true, Copied: true}, Keep},
		"evicted, and out of reach":       {Stay{OnHub: Recalled}, Revoke},
		"over, with a twin that runs on":  {Stay{OnHub: Over, SpokeKnown: true, Running: true, Copied: true}, Revoke},
		"running, and out of reach":       {Stay{OnHub: Here}, Keep},
		"running, and the hub is unknown": {Stay{SpokeKnown: true, Running: true}, Keep},
		"nothing is known":                {Stay{}, Keep},
	} {
		if got := c.Need(); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestALongRunAlwaysHasHalfAnHourLeft(t *testing.T) {
	var lease Lease
	mints := 0
	for now := start; now.Before(start.Add(5 * time.Hour)); {
		switch step := lease.Next(Supply, fresh, now); {
		case step.Revoke != nil:
			t.Fatalf("at %s, a token that a step may be using is revoked", now)
		case step.Mint:
			lease.Add(tokenFor(fresh, now))
			mints++
		default:
			if now = step.At; lease.Serving(fresh, now).Expires.Sub(now) < 30*time.Minute {
				t.Fatalf("at %s, the token is about to end", now)
			}
		}
	}
	if values, complete := lease.Values(); mints != 10 || len(values) != mints || !complete {
		t.Errorf("five hours took %d mints, of which %d values are known", mints, len(values))
	}
}

func TestFailedMintsBackOffAndKeepTheProvidersPause(t *testing.T) {
	var lease Lease
	var waits []time.Duration
	now := start
	for range 7 {
		lease.MintFailed(outage, now, time.Time{})
		at := lease.Next(Supply, fresh, now).At
		waits, now = append(waits, at.Sub(now)), at
	}
	lease.MintFailed(outage, now, now.Add(time.Hour))
	waits = append(waits, lease.Next(Supply, fresh, now).At.Sub(now))
	if got := fmt.Sprint(waits); got != "[1s 2s 4s 8s 16s 30s 30s 1h0m0s]" {
		t.Errorf("the waits are %s", got)
	}
}

// Whatever the policy and the provider do, a token is never served too wide or revoked, and none outlasts the run.
func TestNoTokenOutlastsItsRun(t *testing.T) {
	for seed := range uint64(200) {
		random, now := rand.New(rand.NewPCG(seed, 16)), start
		var lease Lease
		var valid []*Token
		act := func(need Need, request *Request, fails bool) {
			switch step := lease.Next(need, request, now); {
			case step.Mint && fails:
				lease.MintFailed(outage, now, time.Time{})
			case step.Mint:
				valid = append(valid, tokenFor(request, now))
				lease.Add(valid[len(valid)-1])
			case step.Revoke != nil && fails:
				lease.RevokeFailed(step.Revoke, now, time.Time{})
			case step.Revoke != nil:
				valid = slices.DeleteFunc(valid, func(t *Token) bool { return t == step.Revoke })
				lease.Revoked(step.Revoke)
			}
		}
		for range 60 {
			request := []*Request{fresh, fresh, fresh, readOnly, nil}[random.IntN(5)]
			act([]Need{Supply, Supply, Supply, Keep, Revoke}[random.IntN(5)], request, random.IntN(4) == 0)
			if token := lease.Serving(request, now); token != nil && (token.ReadOnly != request.ReadOnly || !slices.Contains(valid, token)) {
				t.Fatalf("seed %d: the copy is to hold a token that is revoked or of another scope", seed)
			}
			now = now.Add(time.Duration(1+random.IntN(600)) * time.Second)
		}
		now = now.Add(lastRetry)
		for range len(valid) + 1 {
			act(Revoke, nil, false)
		}
		if !lease.Empty() || slices.ContainsFunc(valid, func(t *Token) bool { return !t.expired(now) }) {
			t.Fatalf("seed %d: a token is left", seed)
		}
	}
}

func TestANarrowedListTakesAnExtraRepositoryAway(t *testing.T) {
	var lease Lease
	wide, narrowed := tokenFor(fresh, start), *fresh
	wide.Extra, narrowed.Allowed = []string{"team/lib"}, Globs{app.String()}
	if lease.Add(wide); lease.Next(Supply, fresh, start).Revoke != nil || lease.Next(Supply, &narrowed, start).Revoke != wide {
		t.Error("the token is not revoked exactly when it is too wide")
	}
}

func TestACopyIsReadBackOnlyAsItWasMade(t *testing.T) {
	token, stamp := tokenFor(fresh, start), Stamp{Workload: "w", Stay: "stay", Term: "term", Successor: true}
	made := token.Secret(object.Key{}, stamp)
	if got, want := string(made.Data[keyCredentials]), "https://a%2Bb:v%2F%2B1893488400000000000@git.invalid/team/app"; got != want {
		t.Errorf("the credentials are %s, want %s", got, want)
	}
	if shown := fmt.Sprintf("%v %+v %#v %v", token, token, token, made.ObjectMeta); strings.Contains(shown, token.Value) {
		t.Errorf("the token shows in %s", shown)
	}
	read, readStamp := ReadBack(made, nil)
	if read == nil || read.Value != token.Value || read.User != token.User || read.Version() != token.Version() || readStamp != stamp {
		t.Fatalf("read back %v, %+v", read, readStamp)
	}
	edited := token.Secret(object.Key{}, stamp)
	edited.Data[keyToken] = []byte("other")
	if got, _ := ReadBack(edited, nil); got != nil {
		t.Error("an edited copy is read back")
	}
	if got, _ := ReadBack(made, made); got != nil {
		t.Error("the hub's own token is taken for ours, and could be revoked")
	}

	for name, c := range map[string]struct {
		stay    types.UID
		request *Request
		serves  bool
	}{
		"the same stay":    {"stay", fresh, true},
		"an unknown stay":  {"", fresh, true},
		"an earlier stay":  {"later", fresh, false},
		"narrowed since":   {"stay", readOnly, false},
		"its run has gone": {"stay", nil, false},
	} {
		var lease Lease
		lease.Resume(read, stamp, c.stay, c.request, Hosts{gitHub})
		step := lease.Next(Supply, c.request, start)
		_, complete := lease.Values()
		if serves := lease.Serving(c.request, start) != nil; serves != c.serves || serves == (step.Revoke != nil) || step.Mint || complete {
			t.Errorf("%s: serves: %t, all values known: %t, and next is %+v", name, serves, complete, step)
		}
	}
}

func TestADeployTokenEndsAtTheFirstMidnightThatLeavesAnHour(t *testing.T) {
	for after, want := range map[time.Duration]time.Duration{0: 15 * time.Hour, 14*time.Hour + 30*time.Minute: 39 * time.Hour} {
		if got := DeployTokenExpiry(start.Add(after)).Sub(start); got != want {
			t.Errorf("one made after %s ends after %s, want %s", after, got, want)
		}
	}
}
