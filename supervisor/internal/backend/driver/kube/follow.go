package kube

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

const (
	heartbeat   = 2 * time.Second
	callTimeout = 15 * time.Second
)

// Watch implements [driver.Engine].
func (d *Driver) Watch(ctx context.Context, changed func(sandbox string)) {
	d.view.setWatcher(changed)
	defer d.view.setWatcher(nil)
	changed("")
	<-ctx.Done()
}

// follow keeps the view current, or marked as lost. An informer hides an outage and goes
// on serving its cache, so the server gets a heartbeat, and new informers after each outage.
func (d *Driver) follow(ctx context.Context) {
	for ctx.Err() == nil {
		err := d.ping(ctx)
		if err == nil {
			err = d.inform(ctx)
		}
		d.view.setLost(d.failure("watch the cluster", proto.CodeEngineUnreachable, err))
		select {
		case <-time.After(heartbeat):
		case <-ctx.Done():
		}
	}
}

// ping does not ask for /readyz, which fails as soon as a server begins a graceful shutdown, while it still serves.
func (d *Driver) ping(ctx context.Context) error {
	return d.core.Get().AbsPath("/livez").Timeout(callTimeout).MaxRetries(0).Do(ctx).Error()
}

// inform fills the view, and returns when it can no longer be trusted.
func (d *Driver) inform(ctx context.Context) error {
	var informers sync.WaitGroup
	defer informers.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	d.view.reset()
	var synced []cache.InformerSynced
	for resource, kind := range map[string]runtime.Object{
		secrets: &corev1.Secret{}, pods: &corev1.Pod{}, claims: &corev1.PersistentVolumeClaim{},
	} {
		informer, filled, err := d.informer(resource, kind, fail)
		if err != nil {
			return err
		}
		synced = append(synced, filled)
		informers.Go(func() { informer.RunWithContext(ctx) })
	}
	if cache.WaitForCacheSync(ctx.Done(), synced...) {
		d.view.setLost(nil)
	}
	return awaitOutage(ctx, d.ping)
}

// awaitOutage returns the error of the second ping in a row that fails. A single one may have gone to a server that is being replaced.
func awaitOutage(ctx context.Context, ping func(context.Context) error) error {
	for missed := false; ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(heartbeat):
		}
		err := ping(ctx)
		if err != nil && missed {
			return cmp.Or(context.Cause(ctx), err)
		}
		missed = err != nil
	}
}

func (d *Driver) informer(resource string, kind runtime.Object, fail func(error)) (cache.SharedInformer, cache.InformerSynced, error) {
	source := cache.NewFilteredListWatchFromClient(d.core, resource, d.options.KubeNamespace, func(options *metav1.ListOptions) {
		options.LabelSelector = driver.LabelNamespace + "=" + d.options.Namespace
	})
	informer := cache.NewSharedInformer(source, kind, 0)
	apply := func(object any, exists bool) {
		if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = missed.Obj
		}
		if object, ok := object.(metav1.Object); ok {
			d.view.apply(object, exists)
		}
	}
	registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { apply(object, true) },
		UpdateFunc: func(_, object any) { apply(object, true) },
		DeleteFunc: func(object any) { apply(object, false) },
	})
	if err != nil {
		return nil, nil, err
	}
	return informer, registration.HasSynced, errors.Join(
		informer.SetTransform(dropManagedFields),
		informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
			if routine := apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || errors.Is(err, io.EOF); !routine {
				fail(err)
			}
		}),
	)
}

// dropManagedFields keeps the server's bookkeeping out of memory.
func dropManagedFields(object any) (any, error) {
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	return object, nil
}
