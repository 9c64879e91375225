package doctor

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

// Kueue's feature gates. Its own constants are in a package that registers them all, and lacks those of later releases.
const (
	gateWaitForAdmitted = "MultiKueueWaitForWorkloadAdmitted"
	gateAnnotations     = "WorkloadIdentifierAnnotations"
	gateNoPodsReady     = "DisableWaitForPodsReady"
)

// within reports whether Kueue is known to be of a release from the first up to, and without, the second.
func (k *kueueSetup) within(from, before string) bool {
	return k.version != nil && k.version.AtLeast(version.MustParseGeneric(from)) &&
		k.version.LessThan(version.MustParseGeneric(before))
}

func (k *kueueSetup) gate(name string, byDefault bool) bool {
	if on, set := k.FeatureGates[name]; set {
		return on
	}
	return byDefault
}

func (k *kueueSetup) setGate(name string, on bool) string {
	where := "featureGates in " + k.where
	if k.gatesOnCommandLine {
		where = "--feature-gates in Kueue's Deployment"
	}
	return fmt.Sprintf("Set %s to %t under %s, and restart Kueue.", name, on, where)
}

func (k *kueueSetup) describeVersion() string {
	if k.version == nil {
		return "Kueue's version could not be read, so the gates that it needs were not checked."
	}
	return fmt.Sprintf("Kueue %s has the gates that it needs.", k.version)
}

// checkHubVersion checks what only MultiKueue's side needs.
func (k *kueueSetup) checkHubVersion(c *check) {
	for _, name := range []string{"MultiKueue", "MultiKueueAdaptersForCustomJobs"} {
		if !k.gate(name, true) {
			c.problem(finding.ReasonKueueMisconfigured, "Kueue's gate "+name+" is off, so it dispatches no run.",
				k.setGate(name, true))
		}
	}
	if k.gate(gateAnnotations, k.within("0.18", "1.0")) {
		c.problem(finding.ReasonKueueMisconfigured, "Kueue names a twin's Workload in an annotation, which tekton-kueue "+
			"does not read, so it queues each twin a second time.", k.setGate(gateAnnotations, false))
	}
	const placesEarly = "gives a run to the first spoke that reserves quota, even while a hold there is Pending."
	if k.within("0.0", "0.15.3") {
		c.warning(finding.ReasonVersionTooOld, fmt.Sprintf("Kueue %s %s", k.version, placesEarly),
			"Upgrade Kueue on the hub.")
	} else if !k.gate(gateWaitForAdmitted, true) {
		c.warning(finding.ReasonKueueMisconfigured, "Kueue "+placesEarly, k.setGate(gateWaitForAdmitted, true))
	}
	if k.within("0.0", "0.17.7") || k.within("0.18.0", "0.18.3") {
		c.warning(finding.ReasonVersionTooOld, fmt.Sprintf("Kueue %s copies a run's finalizers to its twin. With that of "+
			"Pipelines-as-Code, the twin is never removed.",
			k.version), "Upgrade Kueue on the hub to 0.17.7, or to 0.18.3 or later.")
	}
}

// checkPodsReady holds for the hub and the spokes alike.
func (k *kueueSetup) checkPodsReady(c *check) {
	const text = "Kueue waits for a run's pods to be ready, which tekton-kueue never reports, so it evicts long runs."
	switch {
	case k.gate(gateNoPodsReady, false):
	case k.within("0.19", "1.0"):
		c.problem(finding.ReasonKueueMisconfigured, text, k.setGate(gateNoPodsReady, true))
	case k.WaitForPodsReady != nil:
		c.problem(finding.ReasonKueueMisconfigured, text,
			"Remove waitForPodsReady from "+k.where+". From Kueue 0.19, also turn on the gate "+gateNoPodsReady+".")
	}
}
