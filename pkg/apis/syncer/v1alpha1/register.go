package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
)

// SchemeGroupVersion is the group and version of the types in this package.
var SchemeGroupVersion = schema.GroupVersion{Group: syncer.GroupName, Version: "v1alpha1"}

// AddToScheme registers the types in this package.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion, &Spoke{}, &SpokeList{}, &RunReport{}, &RunReportList{})
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return nil
}
