package connect

import (
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
)

// maxAbandoned bounds the requests that pile up behind a plugin that hangs.
const maxAbandoned = 100

// pluginTransport makes up for how client-go runs a credentials plugin: with no deadline, deaf to a request's
// context, and with an error that looks like the network's. A spoke's components could otherwise never be stopped.
type pluginTransport struct {
	spoke     string
	next      http.RoundTripper
	abandoned atomic.Int32
}

func (t *pluginTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.abandoned.Load() >= maxAbandoned {
		return nil, t.blame("does not end", "Restart the controller, and give the plugin a time limit.")
	}
	var response *http.Response
	done := make(chan error)
	go func() {
		answer, err := t.next.RoundTrip(request)
		response = answer
		select {
		case done <- err:
		case <-request.Context().Done():
			if err == nil {
				_ = answer.Body.Close()
			}
			t.abandoned.Add(-1)
		}
	}()
	select {
	case err := <-done:
		// The rest of that error may quote what the plugin printed.
		if err != nil && strings.HasPrefix(err.Error(), "getting credentials: ") {
			return nil, t.blame("gives no credentials",
				"Check that its command is in the controller's pod. What it says is in the log.")
		}
		return response, err
	case <-request.Context().Done():
		t.abandoned.Add(1)
		return nil, request.Context().Err()
	}
}

func (t *pluginTransport) blame(what, fix string) message.Message {
	return message.New(syncer.ReasonSpokeUnauthorized, "The credentials plugin for spoke %q %s.", t.spoke, what).
		WithFix("%s", fix)
}
