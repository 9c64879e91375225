package gittoken

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
)

// Repo is a git repository, in lower case, as both providers compare them.
type Repo struct {
	// Host has a port only if that is not https's.
	Host string `json:"host"`
	// Path is owner/repository, with any subgroups between the two.
	Path string `json:"path"`
	// Plain is true if its URL is http.
	Plain bool `json:"plain,omitempty"`
}

func (r Repo) String() string { return r.Host + "/" + r.Path }

// InSubgroup reports whether the path has more than an owner and a name, as only GitLab's may.
func (r Repo) InSubgroup() bool { return strings.Count(r.Path, "/") > 1 }

// Same reports whether two URLs led to one repository.
func (r Repo) Same(other Repo) bool { return r.Host == other.Host && r.Path == other.Path }

var (
	hostPattern = regexp.MustCompile(`^([a-z0-9]([a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(:[0-9]{1,5})?$`)
	pathPattern = regexp.MustCompile(`^[a-z0-9_.-]+(/[a-z0-9_.-]+)+$`)
	globPattern = regexp.MustCompile(`^[a-z0-9_.:*?-]+(/[a-z0-9_.*?-]+)*$`)
)

const maxURLBytes = 1024

// ParseRepo reads a Repository's spec.url. It takes only what every reader would take for the same
// repository, so no escapes and no dot segments. Its errors do not quote the URL, which may hold a password.
func ParseRepo(text string) (Repo, error) {
	if len(text) > maxURLBytes {
		return Repo{}, fmt.Errorf("it is longer than %d bytes", maxURLBytes)
	}
	scheme, rest, _ := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "://")
	host, repoPath, _ := strings.Cut(rest, "/")
	repo := Repo{Host: strings.TrimSuffix(host, ":443"), Path: trimPath(repoPath), Plain: scheme == "http"}
	wellFormed := hostPattern.MatchString(host) && pathPattern.MatchString(repo.Path) &&
		path.Clean("/"+repo.Path) == "/"+repo.Path
	if scheme != "https" && !repo.Plain || !wellFormed {
		return Repo{}, errors.New("it is not of the form https://host/owner/repository")
	}
	if repo.Plain && !isLoopback(repo.Host) {
		return Repo{}, errors.New("it is http, over which git would send the token in the clear")
	}
	return repo, nil
}

func trimPath(text string) string { return strings.TrimSuffix(strings.TrimRight(text, "/"), ".git") }

func isLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, err := netip.ParseAddr(name)
	return name == "localhost" || err == nil && address.IsLoopback()
}

// Globs match host/owner/repository.
type Globs []string

// ParseGlobs reads a list's entries, which may have been pasted as URLs. One that cannot be read spoils the list.
func ParseGlobs(entries []string) (Globs, error) {
	var globs Globs
	for _, entry := range entries {
		glob := trimPath(strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(entry), "https://"), "http://"))
		glob = strings.Replace(glob, ":443/", "/", 1)
		complete := strings.Count(glob, "/") >= 2 || strings.HasSuffix(glob, "*")
		if len(glob) > maxURLBytes || !globPattern.MatchString(glob) || !complete {
			return nil, fmt.Errorf("%s is not of the form host/owner/repository, in which * and ? may stand",
				message.Quote(entry))
		}
		globs = append(globs, glob)
	}
	slices.Sort(globs)
	return slices.Compact(globs), nil
}

// Match reports whether some glob covers the repository.
func (g Globs) Match(repo Repo) bool { return MatchAny(g, repo.String()) }

// MatchAny matches as Pipelines-as-Code does, where * also stands for slashes, but in any letter case.
// A pattern that is not well formed matches nothing.
func MatchAny(patterns []string, name string) bool {
	flatten := func(text string) string { return strings.ReplaceAll(strings.ToLower(text), "/", " ") }
	name = flatten(name)
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, err := path.Match(flatten(strings.TrimSpace(pattern)), name)
		return matched && err == nil
	})
}
