package proxy

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Request describes a request as RBAC would. It holds no body.
type Request struct {
	// At is when it reached the Proxy.
	At time.Time
	// Client is the program that its User-Agent names, with no version.
	Client string
	// Verb is get, list, watch, create, update, patch, delete or deletecollection.
	Verb string
	// Resource is like "secrets" or "customruns/status". Outside the resource API it is the path.
	Resource string
	// Name is empty for a create, whose name is in the body.
	Namespace, Name string
	// Code is the status that the client was sent, or 0.
	Code int
}

func (r Request) String() string {
	return fmt.Sprintf("%s %s %s %s/%s: %d", r.At.Format("15:04:05.000"), r.Verb, r.Resource, r.Namespace, r.Name, r.Code)
}

func describe(r *http.Request) *Request {
	request := &Request{At: time.Now(), Verb: strings.ToLower(r.Method), Resource: r.URL.Path}
	request.Client, _, _ = strings.Cut(r.UserAgent(), "/")
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		parts = parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		parts = parts[3:]
	default:
		return request
	}
	if parts[0] == "namespaces" && len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
		request.Namespace, parts = parts[1], parts[2:]
	}
	request.Resource = parts[0]
	if len(parts) > 1 {
		request.Name = parts[1]
	}
	if len(parts) > 2 {
		request.Resource += "/" + parts[2]
	}
	switch watch, _ := strconv.ParseBool(r.URL.Query().Get("watch")); {
	case r.Method == http.MethodPost:
		request.Verb = "create"
	case r.Method == http.MethodPut:
		request.Verb = "update"
	case watch:
		request.Verb = "watch"
	case r.Method == http.MethodGet && request.Name == "":
		request.Verb = "list"
	case r.Method == http.MethodDelete && request.Name == "":
		request.Verb = "deletecollection"
	}
	return request
}

// Match selects requests. It is called under the Proxy's lock.
type Match func(Request) bool

// Matches for common cases.
var (
	All     Match = func(Request) bool { return true }
	Watches       = Verb("watch")
	// Writes leaves out access reviews, which are posted but store nothing.
	Writes = Verb("create", "update", "patch", "delete", "deletecollection").
		And(func(r Request) bool { return !strings.HasSuffix(r.Resource, "reviews") })
)

// Client matches the requests of one program.
func Client(program string) Match {
	return func(r Request) bool { return r.Client == program }
}

// Verb matches any of the verbs.
func Verb(verbs ...string) Match {
	return func(r Request) bool { return slices.Contains(verbs, r.Verb) }
}

// Resource matches any of the resources.
func Resource(resources ...string) Match {
	return func(r Request) bool { return slices.Contains(resources, r.Resource) }
}

// Namespace matches the requests within one namespace.
func Namespace(namespace string) Match {
	return func(r Request) bool { return r.Namespace == namespace }
}

// Since matches the requests that arrived at that time or later.
func Since(start time.Time) Match {
	return func(r Request) bool { return !r.At.Before(start) }
}

// Not matches what m does not.
func Not(m Match) Match { return func(r Request) bool { return !m(r) } }

// And matches what both do.
func (m Match) And(other Match) Match { return func(r Request) bool { return m(r) && other(r) } }
