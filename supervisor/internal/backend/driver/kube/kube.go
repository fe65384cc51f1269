// Package kube runs sandboxes as pods in one Kubernetes namespace.
//
// A pod cannot be stopped and started again, so what the supervisor calls a container is
// a Secret here. It holds the settings and the agent's token, and its annotations say
// whether it is parked and how it last ran. Each run is a pod of the same name, which the
// Secret owns. A persistent workspace is a claim that nothing owns.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/bulkhead-sandbox/bulkhead/internal/version"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Options set up a Driver.
type Options struct {
	// Namespace is the supervisor's. Several can share one KubeNamespace.
	Namespace string
	// Kubeconfig is a file. The default is kubectl's, and then the pod's service account.
	Kubeconfig string
	// KubeNamespace holds the pods. The default is that of the credentials.
	KubeNamespace string
	// AgentImage has the agent as its entrypoint.
	AgentImage string
	// StorageClass is for workspaces. The default is the cluster's.
	StorageClass string
	// ClaimSize is the size of a workspace whose sandbox has no disk limit. The default is 10 GiB.
	ClaimSize int64
	// PodPIDsLimit is the kubelets' podPidsLimit, which agents cannot read. It is zero if there is none.
	PodPIDsLimit int64
}

// A Driver is a [driver.Driver] for Kubernetes.
type Driver struct {
	options    Options
	config     *rest.Config
	core       *rest.RESTClient
	networking *rest.RESTClient
	// inCluster is true where pods' addresses can be dialled.
	inCluster bool
	view      *view

	stop    context.CancelFunc
	running sync.WaitGroup
}

var _ interface {
	driver.Driver
	driver.Updater
	driver.Redirector
} = (*Driver)(nil)

// Resources of the API.
const (
	pods     = "pods"
	secrets  = "secrets"
	claims   = "persistentvolumeclaims"
	policies = "networkpolicies"
)

// New returns a driver, which follows the cluster until Close. The API server need not be up.
func New(options Options) (*Driver, error) {
	// The library would log each failed call, in its own format. They are all reported as errors.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))

	d := &Driver{options: options, view: newView()}
	if err := d.connect(); err != nil {
		return nil, proto.CodeInvalidRequest.Errorf("cannot load the Kubernetes credentials: %w", err).
			WithHint("set KUBECONFIG, or run the supervisor in a pod with a service account")
	}
	ctx, stop := context.WithCancel(context.Background())
	d.stop = stop
	d.running.Go(func() { d.follow(ctx) })
	return d, nil
}

// connect makes clients for the two API groups in use. The whole clientset would double the program's size.
func (d *Driver) connect() error {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = d.options.Kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	config, err := loader.ClientConfig()
	if err != nil {
		return err
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return err
	}
	d.options.KubeNamespace = cmp.Or(d.options.KubeNamespace, namespace)
	own, err := rest.InClusterConfig()
	d.inCluster = err == nil && own.Host == config.Host

	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), networkingv1.AddToScheme(scheme)); err != nil {
		return err
	}
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType = runtime.ContentTypeProtobuf
	config.UserAgent = "bulkhead-supervisor/" + version.String()
	config.QPS = -1 // The supervisor bounds its operations, and the server has its own fair queues.
	d.config = config

	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	if d.core, err = groupClient(*config, transport, "/api", corev1.SchemeGroupVersion); err != nil {
		return err
	}
	d.networking, err = groupClient(*config, transport, "/apis", networkingv1.SchemeGroupVersion)
	return err
}

func groupClient(config rest.Config, transport *http.Client, path string, group schema.GroupVersion) (*rest.RESTClient, error) {
	config.APIPath, config.GroupVersion = path, &group
	return rest.RESTClientForConfigAndClient(&config, transport)
}

// inNamespace directs a request to a resource of our Kubernetes namespace.
func (d *Driver) inNamespace(request *rest.Request, resource string) *rest.Request {
	return request.Namespace(d.options.KubeNamespace).Resource(resource)
}

// Capabilities implements [driver.Engine].
func (*Driver) Capabilities() driver.Capabilities { return driver.Capabilities{} }

// Close drops the driver's connections. It disturbs no sandbox.
func (d *Driver) Close() error {
	d.stop()
	d.running.Wait()
	return nil
}

// failure gives an error of the API a code. The code is otherwise if no more specific one applies.
func (d *Driver) failure(doing string, otherwise proto.Code, err error) error {
	var refusal apierrors.APIStatus
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled):
		return fmt.Errorf("cannot %s: %w", doing, err)
	case !errors.As(err, &refusal) || refusal.Status().Code >= http.StatusInternalServerError || apierrors.IsTooManyRequests(err):
		return proto.CodeEngineUnreachable.Errorf("cannot reach the Kubernetes API at %s: %w", d.config.Host, err).
			WithHint("see whether it is up: kubectl get --raw /livez")
	case apierrors.IsUnauthorized(err):
		return proto.CodeEngineUnreachable.Errorf("cannot %s: the Kubernetes API does not accept the supervisor's credentials", doing).
			WithHint("renew the token in its kubeconfig")
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), `violates PodSecurity "restricted`):
		return otherwise.Errorf("cannot %s: %w", doing, err).
			WithHint("a sandbox runs as root, and needs the level baseline: kubectl label --overwrite namespace %s pod-security.kubernetes.io/enforce=baseline", d.options.KubeNamespace)
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "RuntimeClass"):
		return otherwise.Errorf("cannot %s: %w", doing, err).WithHint("give --runtime one of: kubectl get runtimeclasses")
	case apierrors.IsForbidden(err):
		return otherwise.Errorf("cannot %s: %w", doing, err).
			WithHint("check the role, quotas and policies of the namespace: kubectl describe namespace %s", d.options.KubeNamespace)
	case apierrors.IsInvalid(err):
		return proto.CodeInvalidRequest.Errorf("cannot %s: %w", doing, err).WithHint("mend that setting and try again")
	}
	return otherwise.Errorf("cannot %s: %w", doing, err)
}
