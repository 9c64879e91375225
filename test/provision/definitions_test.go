package provision_test

import (
	"testing"

	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

const (
	pipeline ref = "pipelines.v1.tekton.dev/ci"
	task     ref = "tasks.v1.tekton.dev/build"
	action   ref = "stepactions.v1beta1.tekton.dev/run"
	signed   ref = "verificationpolicies.v1alpha1.tekton.dev/signed"
)

const definitions = `
{apiVersion: tekton.dev/v1, kind: Pipeline, metadata: {name: ci}, spec: {tasks: [{name: build, taskRef: {name: build}}]}}
---
{apiVersion: tekton.dev/v1, kind: Task, metadata: {name: build}, spec: {steps: [{name: run, ref: {name: run}}]}}
---
{apiVersion: tekton.dev/v1beta1, kind: StepAction, metadata: {name: run}, spec: {image: localhost/shell, script: "true"}}
---
apiVersion: tekton.dev/v1alpha1
kind: VerificationPolicy
metadata: {name: signed}
spec: {resources: [{pattern: "git.invalid/.*"}], authorities: [{name: team, key: {data: not-a-real-key}}]}
`

func TestDefinitionsAreThereForARunWithNoHold(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	n.Apply(hub, definitions)
	n.annotate(namespace, map[string]string{"clusters": east.Name})
	n.createRepository(asking)
	n.await(east, queue)
	n.has(east, pipeline, task, action, signed)

	run := n.NewRun("named")
	run.PipelineRun.Spec.PipelineSpec, run.PipelineRun.Spec.PipelineRef = nil, &tektonv1.PipelineRef{Name: "ci"}
	n.Must(run.Submit(t.Context()))
	done, err := run.AwaitDone(t.Context(), fixture.Patience)
	if n.Must(err); !done.IsSuccessful() {
		t.Fatalf("the run failed: %v", done.Status.Conditions)
	}
	n.awaitGone(east, "pipelineruns.v1.tekton.dev/named")
	n.has(east, pipeline, task, action)

	n.patch(hub, action, `{"spec": {"script": "false"}}`)
	n.awaitField(east, action, "false", "spec", "script")
	n.Apply(hub, `{apiVersion: tekton.dev/v1, kind: Task, metadata: {name: later}, spec: {steps: [{name: run, ref: {name: run}}]}}`)
	n.await(east, "tasks.v1.tekton.dev/later")
	n.annotate(task, map[string]string{"deny": "true"})
	n.remove(hub, pipeline)
	n.remove(hub, signed)
	n.awaitGone(east, task, pipeline, signed)
	if warnings := n.messages(t.Context(), "", " Warning "); len(warnings) > 0 {
		t.Errorf("warned: %q", warnings)
	}
	n.annotate(repository, map[string]string{"provision": ""})
	n.awaitGone(east, action, namespace)
}

func TestRolesNeedTheConsentOfBothClusters(t *testing.T) {
	const role, bound, dangling ref = "roles.v1.rbac.authorization.k8s.io/deployer",
		"rolebindings.v1.rbac.authorization.k8s.io/deployer", "rolebindings.v1.rbac.authorization.k8s.io/dangling"
	permit := func(verbs string) {
		fixture.Must(t, east.ApplyYAML(t.Context(), "", `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: copy-roles}
rules: [{apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [`+verbs+`]}]`),
			fixture.ErrOf(east.Identity(t.Context(), rig.SpokeAccount, "copy-roles")))
	}
	n := newTenant(t)
	n.Apply(hub, `
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: deployer},
 rules: [{apiGroups: [apps], resources: [deployments], verbs: [patch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: deployer},
 roleRef: {kind: Role, name: deployer}, subjects: [{kind: ServiceAccount, name: default}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: dangling},
 roleRef: {kind: Role, name: absent}, subjects: [{kind: ServiceAccount, name: default}]}`)
	n.annotate(namespace, map[string]string{"clusters": east.Name})

	// The hub alone agrees, and all else is provisioned.
	configure(t, map[string]string{"provision-roles": "true"})
	n.createRepository(asking)
	n.awaitEvent(syncer.ReasonProvisionRoleMissing, `Role "deployer" is not made`)
	n.await(east, everything...)
	n.lacks(east, role, bound)

	permit("list, watch, create, update, delete")
	n.awaitEvent(syncer.ReasonBindForbidden, `the rights of Role "deployer"`)
	n.lacks(east, role, bound)

	permit("list, watch, create, update, delete, bind, escalate")
	n.await(east, role, bound)
	n.lacks(east, dangling)

	// The spoke alone agrees.
	fixture.Must(t, hub.Configure(t.Context(), map[string]string{"provision-roles": ""}))
	n.awaitGone(east, role, bound)
	n.has(east, everything...)
}
