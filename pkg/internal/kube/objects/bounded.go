package objects

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	metainternalscheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

// ErrTooLarge says that an answer was given up when it passed a limit.
var ErrTooLarge = errors.New("the answer is too large")

// readAtMost makes a request, and stops reading its answer at the limit. The API server
// tells nobody an object's size, so that is the only way to learn it cheaply.
func readAtMost(ctx context.Context, request *rest.Request, limit int64) (runtime.Object, error) {
	body, err := request.Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	encoded, err := io.ReadAll(io.LimitReader(body, limit+1))
	switch {
	case err != nil:
		return nil, err
	case int64(len(encoded)) > limit:
		return nil, ErrTooLarge
	}
	return runtime.Decode(codecs.UniversalDeserializer(), encoded)
}

// GetAtMost reads an object as an informer takes it, unless that takes more bytes than the limit.
func (c Client) GetAtMost(ctx context.Context, key object.Key, limit int64) (informer.Object, error) {
	answer, err := readAtMost(ctx, c.request(http.MethodGet, key.Kind, key.Namespace).Name(key.Name), limit)
	if typed, ok := answer.(informer.Object); ok && err == nil {
		return typed, nil
	}
	return nil, cmp.Or(err, io.ErrUnexpectedEOF)
}

// ListAtMost changes a Source of a kind so that it lists whole objects only until a page takes more bytes than
// the limit, and from that page on only their metadata. With a limit of 0 that is all of them. It watches as before.
func (c Client) ListAtMost(source informer.Source, kind object.Kind, namespace string, limit int64) informer.Source {
	tooLarge := false
	source.List = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		request := func() *rest.Request {
			return c.request(http.MethodGet, kind, namespace).
				SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
		}
		if tooLarge = limit == 0 || tooLarge && options.Continue != ""; !tooLarge {
			page, err := readAtMost(ctx, request(), limit)
			if tooLarge = errors.Is(err, ErrTooLarge); !tooLarge {
				return page, err
			}
		}
		const asMetadata = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
		accept := runtime.ContentTypeProtobuf + asMetadata + "," + runtime.ContentTypeJSON + asMetadata
		result := request().SetHeader("Accept", accept).Do(ctx)
		if err := result.Error(); err != nil {
			return nil, err
		}
		encoded, _ := result.Raw()
		return runtime.Decode(metainternalscheme.Codecs.UniversalDeserializer(), encoded)
	}
	return source
}
