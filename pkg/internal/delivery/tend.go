package delivery

import (
	"context"
	"errors"
	"maps"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/expiry"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// maxIdleWatches bounds the names that are watched only to spare a run a needless warning.
const maxIdleWatches = 256

// tend is one pass over one name: look, read the source, decide, write, tell.
func (c *Courier) tend(ctx context.Context, key object.Key) queue.Result {
	// Whatever mends a cache has every name looked at again.
	if c.hub.Err() != nil || c.spoke.Err() != nil {
		return queue.Result{}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.parcel(key)
	defer c.conclude(p)
	if err := c.look(ctx, p); err != nil {
		p.fail(err)
		return queue.Result{}
	}
	source, err := c.read(ctx, p)
	var next queue.Result
	if err == nil && c.look(ctx, p) == nil {
		next, err = c.take(ctx, p, c.decide(p, source))
	}
	p.fail(err)
	if lookErr := c.look(ctx, p); lookErr != nil {
		p.fail(lookErr)
	} else if errors.Is(err, spoke.ErrExists) && p.Found != nil {
		return queue.After(0)
	}
	return next.And(spoke.Retry(err))
}

// unlocked makes a request. Claims may change meanwhile; if they do, the name gets another pass.
func (c *Courier) unlocked(request func()) {
	c.mu.Unlock()
	defer c.mu.Lock()
	request()
}

// look finds out what has the name. Our copies are all cached; anything else takes a watch of its own.
func (c *Courier) look(ctx context.Context, p *parcel) (err error) {
	var found *object.Object
	defer func() { c.see(p, found, err) }()
	p.probed = false
	if found, err = c.spoke.Copy(p.key); err != nil {
		return err
	}
	if found != nil || !c.needsWatch(p) {
		c.stopWatch(p)
		p.probed, p.taken = true, false
		return nil
	}
	if p.watch == nil {
		p.watch = c.spoke.WatchName(ctx, p.key)
		c.watches++
	}
	found, err = p.watch.Get()
	if p.probed = err == nil; p.probed {
		p.linked = found != nil && len(recordOf(found)[p.Hub]) > 0
	}
	return err
}

// glance is look without starting a watch. A run is judged on the caches as they are,
// not as the name's last pass saw them, which may have been before an outage.
func (c *Courier) glance(p *parcel) {
	found, err := c.spoke.Copy(p.key)
	if found == nil && err == nil && p.watch != nil {
		found, err = p.watch.Get()
	}
	c.see(p, found, err)
}

func (c *Courier) see(p *parcel, found *object.Object, err error) {
	if p.Found, p.known, p.Shared = found, err == nil, false; p.ours() {
		p.Made, p.Shared = found.UID, c.liveOwners(found) >= EnoughOwners
	}
}

func (c *Courier) liveOwners(found *object.Object) (live int) {
	for _, owner := range found.OwnerReferences {
		if c.spoke.Alive(found.Namespace, owner) {
			live++
		}
	}
	return live
}

func (c *Courier) needsWatch(p *parcel) bool {
	return p.linked || p.find(func(_ *member, s *share) bool {
		if s.active && s.item.Permitted() && (p.taken || p.key.ID == object.DefaultAccount) {
			return true
		}
		return s.seeksOwn() && (s.item.Blocks || p.watch != nil || c.watches < maxIdleWatches)
	}) != nil
}

func (c *Courier) stopWatch(p *parcel) {
	if p.watch != nil {
		p.watch.Stop()
		p.watch = nil
		c.watches--
	}
}

// read gives the source, if some claim was granted the version that the hub has now.
// A later one may have gained a `deny`, so it waits until the plans have seen it.
func (c *Courier) read(ctx context.Context, p *parcel) (*object.Object, error) {
	granted := func(version string) bool {
		return p.find(func(_ *member, s *share) bool { return s.delivers(version) }) != nil
	}
	current := c.hub.Source(p.key)
	if current == nil || !granted(current.Version) {
		return nil, nil
	}
	if p.Source == nil || p.Source.ResourceVersion != current.Version {
		var source *object.Object
		var finding expiry.Finding
		var err error
		c.unlocked(func() {
			if source, err = c.hub.Read(ctx, p.key); source != nil {
				source, finding = portable(source), scan(source)
			}
		})
		if source == nil {
			return nil, err
		}
		p.Source, p.expiry = source, finding
	}
	if !granted(p.Source.ResourceVersion) {
		return nil, nil
	}
	return p.Source, nil
}

func scan(source *object.Object) expiry.Finding {
	data := source.Data
	if len(source.Text) > 0 {
		data = map[string][]byte{}
		maps.Copy(data, source.Data)
		for key, text := range source.Text {
			data[key] = []byte(text)
		}
	}
	finding, _ := expiry.Scan(data)
	return finding
}

// conclude tells the members, and forgets a name that there is no more to know about.
func (c *Courier) conclude(p *parcel) {
	c.announce(p)
	if len(p.shares) > 0 {
		return
	}
	p.Source, p.applied, p.expiry = nil, nil, expiry.Finding{}
	if p.known && !p.linked && (p.Found == nil || p.Found.Labels[syncer.LabelHub] != p.Hub) {
		c.stopWatch(p)
		delete(c.parcels, p.key)
	}
}
