package rig

import "context"

// StartBare starts one more cluster, with what a spoke runs and none of its roles or queues. No hub knows
// it, and it is not among Spokes. Unlike the others, it fills in the Secrets of ServiceAccounts' tokens.
func (r *Rig) StartBare(ctx context.Context, name string) (*Cluster, error) {
	crds, err := r.readCRDs(ctx)
	if err != nil {
		return nil, err
	}
	c := &Cluster{rig: r, Name: name, bare: true}
	return c, c.start(ctx, crds)
}

// tokenControllerArgs add to the controller manager's.
func (c *Cluster) tokenControllerArgs() []string {
	if !c.bare {
		return nil
	}
	return []string{"--controllers=serviceaccount-token", "--service-account-private-key-file=" + c.file("signing.key")}
}
