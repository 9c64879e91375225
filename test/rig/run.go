package rig

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"

	packeys "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	pacv1alpha1 "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/v1alpha1"
	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
)

const (
	// Repository is the PaC Repository that a new Run names. See Cluster.CreateRepository.
	Repository = "app"
	// TokenPrefix begins every Run's token, so that one search finds any that leaked.
	TokenPrefix = "rig-token-"
	// PreStepTask is the pipeline task that AddPreStep adds.
	PreStepTask = "secrets"

	repositoryURL  = "https://git.invalid/team/app"
	labelManagedBy = "app.kubernetes.io/managed-by"
	managedByPaC   = "pipelinesascode.tekton.dev"
	labelQueueName = "kueue.x-k8s.io/queue-name"
)

var pipelineRunKind = tektonv1.SchemeGroupVersion.WithKind("PipelineRun")

// Run is a PipelineRun and its git-auth Secret, as Pipelines-as-Code and tekton-kueue's
// webhook would make them. Edit the objects before creating them. One goroutine may use a Run at a time.
type Run struct {
	Hub             *Cluster
	Namespace, Name string
	// PipelineRun is as stored once Create has returned, and is not refreshed afterwards.
	PipelineRun *tektonv1.PipelineRun
	Secret      *corev1.Secret
	// Token is the credential in Secret.
	Token string
}

// NewRun returns a run in Queue with one task, "clone", that mounts the git-auth Secret.
// Nothing is created yet.
func (c *Cluster) NewRun(namespace, name string) *Run {
	const workspace = "basic-auth"
	run := c.newRun(namespace, name)
	run.PipelineRun.Spec.Workspaces = []tektonv1.WorkspaceBinding{{Name: workspace, Secret: &corev1.SecretVolumeSource{SecretName: run.Secret.Name}}}
	run.PipelineRun.Spec.PipelineSpec = &tektonv1.PipelineSpec{
		Workspaces: []tektonv1.PipelineWorkspaceDeclaration{{Name: workspace}},
		Tasks:      []tektonv1.PipelineTask{Task("clone")},
	}
	clone := &run.PipelineRun.Spec.PipelineSpec.Tasks[0]
	clone.Workspaces = []tektonv1.WorkspacePipelineTaskBinding{{Name: workspace}}
	clone.TaskSpec.Workspaces = []tektonv1.WorkspaceDeclaration{{Name: workspace}}
	return run
}

// Task returns a pipeline task of one step. The step has a script, as every step on the rig
// must have a script or a command: otherwise Tekton asks the image's registry for one.
func Task(name string) tektonv1.PipelineTask {
	step := tektonv1.Step{Name: "step", Image: "localhost/shell", Script: "true"}
	return tektonv1.PipelineTask{Name: name, TaskSpec: &tektonv1.EmbeddedTask{TaskSpec: tektonv1.TaskSpec{Steps: []tektonv1.Step{step}}}}
}

// LoadRun is NewRun with the spec of the PipelineRun in a file, such as examples/pipelinerun.yaml.
// Where that names its git-auth Secret, the run names its own.
func (c *Cluster) LoadRun(namespace, name, file string) (*Run, error) {
	object, err := c.rig.readOne(file, pipelineRunKind.Kind)
	if err != nil {
		return nil, err
	}
	spec, err := json.Marshal(object.Object["spec"])
	if err != nil {
		return nil, err
	}
	run := c.newRun(namespace, name)
	placeholder := cmp.Or(object.GetAnnotations()[packeys.GitAuthSecret], "{{ git_auth_secret }}")
	spec = bytes.ReplaceAll(spec, []byte(placeholder), []byte(run.Secret.Name))
	return run, json.Unmarshal(spec, &run.PipelineRun.Spec)
}

func (c *Cluster) newRun(namespace, name string) *Run {
	token := TokenPrefix + rand.Text()
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   namespace,
			Name:        "pac-gitauth-" + strings.ToLower(rand.Text()[:8]),
			Labels:      map[string]string{labelManagedBy: managedByPaC, packeys.URLOrg: "team", packeys.URLRepository: "app"},
			Annotations: map[string]string{"pipelinesascode.tekton.dev/url": repositoryURL},
		},
		Type: corev1.SecretTypeOpaque,
		Data: map[string][]byte{
			".gitconfig":         []byte("[credential \"https://git.invalid\"]\nhelper=store\n"),
			".git-credentials":   []byte("https://git:" + token + "@git.invalid/team/app"),
			"git-provider-token": []byte(token),
		},
	}
	pipelineRun := &tektonv1.PipelineRun{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace,
			Name:      name,
			Labels: map[string]string{
				labelManagedBy: managedByPaC, packeys.Repository: Repository, packeys.EventType: "push", labelQueueName: Queue,
			},
			Annotations: map[string]string{
				packeys.Repository: Repository, packeys.GitAuthSecret: secret.Name, packeys.EventType: "push",
				packeys.RepoURL: repositoryURL, packeys.SourceRepoURL: repositoryURL,
			},
		},
		Spec: tektonv1.PipelineRunSpec{Status: tektonv1.PipelineRunSpecStatusPending, ManagedBy: new(kueue.MultiKueueControllerName)},
	}
	return &Run{Hub: c, Namespace: namespace, Name: name, PipelineRun: pipelineRun, Secret: secret, Token: token}
}

// AddPreStep puts the pre-step before the run's tasks, and returns the run.
func (r *Run) AddPreStep(params ...tektonv1.Param) *Run {
	spec := r.PipelineRun.Spec.PipelineSpec
	for i := range spec.Tasks {
		spec.Tasks[i].RunAfter = append(spec.Tasks[i].RunAfter, PreStepTask)
	}
	spec.Tasks = append([]tektonv1.PipelineTask{{Name: PreStepTask, TaskRef: preStepRef(), Params: params}}, spec.Tasks...)
	return r
}

func preStepRef() *tektonv1.TaskRef {
	return &tektonv1.TaskRef{APIVersion: syncer.PreStepAPIVersion, Kind: syncer.PreStepKind}
}

// SetQueue names the run's LocalQueue, such as HeldQueue, and returns the run.
func (r *Run) SetQueue(queue string) *Run {
	r.PipelineRun.Labels[labelQueueName] = queue
	return r
}

// Submit does all that PaC does, in PaC's order: Create, CreateSecret, OwnSecret.
func (r *Run) Submit(ctx context.Context) error {
	return inOrder(ctx, r.Create, r.CreateSecret, r.OwnSecret)
}

// Create creates the PipelineRun on the hub.
func (r *Run) Create(ctx context.Context) error {
	created, err := r.Hub.Tekton.TektonV1().PipelineRuns(r.Namespace).Create(ctx, r.PipelineRun, metav1.CreateOptions{})
	if err == nil {
		r.PipelineRun = created
	}
	return err
}

// CreateSecret creates the git-auth Secret on the hub, with no owner.
func (r *Run) CreateSecret(ctx context.Context) error {
	_, err := r.Hub.Kube.CoreV1().Secrets(r.Namespace).Create(ctx, r.Secret, metav1.CreateOptions{})
	return err
}

// OwnSecret makes the PipelineRun the owner of the git-auth Secret.
func (r *Run) OwnSecret(ctx context.Context) error {
	owner := metav1.NewControllerRef(r.PipelineRun, pipelineRunKind)
	owner.Controller, owner.BlockOwnerDeletion = new(false), new(false)
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"ownerReferences": []any{owner}}})
	if err != nil {
		return err
	}
	_, err = r.Hub.Kube.CoreV1().Secrets(r.Namespace).Patch(ctx, r.Secret.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// SetSpecStatus cancels or stops the run on the hub, as tkn would.
func (r *Run) SetSpecStatus(ctx context.Context, status tektonv1.PipelineRunSpecStatus) error {
	patch := fmt.Appendf(nil, `{"spec": {"status": %q}}`, status)
	_, err := r.Hub.Tekton.TektonV1().PipelineRuns(r.Namespace).Patch(ctx, r.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "tkn"})
	return err
}

// CreateRepository creates the PaC Repository that runs in the namespace name by default.
func (c *Cluster) CreateRepository(ctx context.Context, namespace string, annotations map[string]string) (*pacv1alpha1.Repository, error) {
	return c.PaC.PipelinesascodeV1alpha1().Repositories(namespace).Create(ctx, &pacv1alpha1.Repository{
		ObjectMeta: metav1.ObjectMeta{Name: Repository, Annotations: annotations},
		Spec:       pacv1alpha1.RepositorySpec{URL: repositoryURL},
	}, metav1.CreateOptions{})
}

func inOrder(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}
