package kube

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// A view is the cluster as the informers last saw it.
type view struct {
	mu        sync.Mutex
	sandboxes map[string]*objects
	// known is false until the first attempt to watch the cluster has succeeded or failed.
	known bool
	// lost says why the view is not current.
	lost error
	// changed is closed and replaced at each change.
	changed chan struct{}
	watcher func(sandbox string)
}

// objects are those labelled with one sandbox's name, each by its own name.
type objects struct {
	secrets map[string]*corev1.Secret
	pods    map[string]*corev1.Pod
	claims  map[string]*corev1.PersistentVolumeClaim
	// last has the state that tells how each Secret's latest pod ended, and outlasts the pod.
	last map[string]*corev1.Pod
}

func newView() *view { return &view{sandboxes: map[string]*objects{}, changed: make(chan struct{})} }

func newObjects() *objects {
	return &objects{
		secrets: map[string]*corev1.Secret{}, pods: map[string]*corev1.Pod{},
		claims: map[string]*corev1.PersistentVolumeClaim{}, last: map[string]*corev1.Pod{},
	}
}

// of returns empty objects for a sandbox that has none.
func (v *view) of(sandbox string) *objects {
	if o := v.sandboxes[sandbox]; o != nil {
		return o
	}
	return &objects{}
}

func (v *view) apply(object metav1.Object, exists bool) {
	sandbox, name := object.GetLabels()[driver.LabelSandbox], object.GetName()
	if sandbox == "" {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	o := v.sandboxes[sandbox]
	if o == nil {
		o = newObjects()
		v.sandboxes[sandbox] = o
	}
	switch object := object.(type) {
	case *corev1.Secret:
		put(o.secrets, name, object, exists)
	case *corev1.Pod:
		put(o.pods, name, object, exists)
		if last := o.last[name]; last == nil || last.UID != object.UID || !endedByItself(last) {
			o.last[name] = object
		}
	case *corev1.PersistentVolumeClaim:
		put(o.claims, name, object, exists)
	}
	if o.secrets[name] == nil && o.pods[name] == nil {
		delete(o.last, name)
	}
	if len(o.secrets)+len(o.pods)+len(o.claims) == 0 {
		delete(v.sandboxes, sandbox)
	}
	if v.known && v.lost == nil {
		v.announce(sandbox)
	}
}

func put[T any](all map[string]T, name string, object T, exists bool) {
	if exists {
		all[name] = object
	} else {
		delete(all, name)
	}
}

// reset empties the view after an outage, so that new informers can fill it.
func (v *view) reset() {
	v.mu.Lock()
	defer v.mu.Unlock()
	clear(v.sandboxes)
}

func (v *view) setLost(cause error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	flipped := !v.known || (v.lost == nil) != (cause == nil)
	v.known, v.lost = true, cause
	if flipped {
		v.announce("")
	}
}

func (v *view) announce(sandbox string) {
	close(v.changed)
	v.changed = make(chan struct{})
	if v.watcher != nil {
		v.watcher(sandbox)
	}
}

func (v *view) setWatcher(watcher func(sandbox string)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.watcher = watcher
}

// await calls done, with the view locked and current, at each change until it returns
// true. It fails as soon as the view is lost.
func (v *view) await(ctx context.Context, done func() bool) error {
	for {
		v.mu.Lock()
		lost, changed := v.lost, v.changed
		finished := v.known && (lost != nil || done())
		v.mu.Unlock()
		if finished {
			return lost
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// read calls look once, with the view locked and current.
func (v *view) read(ctx context.Context, look func()) error {
	return v.await(ctx, func() bool { look(); return true })
}
