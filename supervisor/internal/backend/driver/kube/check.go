package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// A right is a permission, in the shape that an access review takes.
type right struct {
	Namespace   string `json:"namespace"`
	Verb        string `json:"verb"`
	Group       string `json:"group,omitempty"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource,omitempty"`
}

// forwarding is needed only outside the cluster.
var forwarding = right{Verb: "create", Resource: pods, Subresource: "portforward"}

const resizeSubresource = "resize"

// updateRights are needed only by Update. The Role of the first release lacks them.
var updateRights = []right{{Verb: "patch", Resource: pods, Subresource: resizeSubresource}, {Verb: "patch", Resource: claims}}

// redirecting is needed only by Redirect, which a sandbox can do without.
var redirecting = right{Verb: "patch", Resource: pods, Subresource: ephemeralSubresource}

// rights lists all else that the driver asks of the API. A test holds the shipped Role to all of these.
func rights(inCluster bool) []right {
	all := []right{
		{Verb: "patch", Resource: secrets},
		{Verb: "get", Resource: pods, Subresource: "log"},
		{Verb: "create", Group: "networking.k8s.io", Resource: policies},
	}
	for _, resource := range []string{pods, secrets, claims} {
		for _, verb := range []string{"list", "watch", "create", "delete"} {
			all = append(all, right{Verb: verb, Resource: resource})
		}
	}
	if !inCluster {
		all = append(all, forwarding)
	}
	return all
}

func (r right) String() string {
	return r.Verb + " " + strings.TrimSuffix(r.Resource+"/"+r.Subresource, "/")
}

// Check tests what the driver needs of the engine and the host.
func (d *Driver) Check(ctx context.Context) []proto.Check {
	way := "port-forward"
	if d.inCluster {
		way = "pod address"
	}
	if err := d.ping(ctx); err != nil {
		return []proto.Check{driver.Verdict("engine", "", d.failure("ask the API server", proto.CodeEngineUnreachable, err))}
	}
	rbac := driver.Verdict("rbac", "the supervisor has every right that it needs", d.checkRights(ctx, rights(d.inCluster)))
	if rbac.Status == proto.CheckOK {
		if rbac = driver.Verdict(rbac.Name, rbac.Message, d.checkRights(ctx, updateRights)); rbac.Status != proto.CheckOK {
			rbac.Status, rbac.Message = proto.CheckWarning, rbac.Message+", so it cannot update sandboxes"
		}
	}
	checks := []proto.Check{
		driver.Verdict("engine", fmt.Sprintf("Kubernetes at %s, namespace %s, agents by %s", d.config.Host, d.options.KubeNamespace, way), nil),
		rbac,
	}
	if rbac.Status == proto.CheckFailed {
		return checks
	}
	return append(checks, driver.Verdict("admission", "the namespace admits a sandbox's pod", d.dryRunPod(ctx)))
}

// dryRunPod has the cluster's policies judge a sandbox's pod, which is not stored.
func (d *Driver) dryRunPod(ctx context.Context) error {
	s := driver.Settings{Spec: proto.Spec{Name: "doctor", Image: d.options.AgentImage, Limits: proto.Limits{Memory: 128 << 20, CPUs: 0.5}}}
	pod := d.options.pod(d.options.secret(s), s)
	pod.OwnerReferences = nil // The Secret does not exist.
	err := d.inNamespace(d.core.Post(), pods).Param("dryRun", metav1.DryRunAll).Body(pod).Timeout(callTimeout).Do(ctx).Error()
	return d.failure("create a sandbox's pod", proto.CodeStartFailed, err)
}

// TrialImage returns the agent's image, which every sandbox's pod needs anyway.
func (d *Driver) TrialImage(context.Context) (image string, remove func(context.Context) error, err error) {
	return d.options.AgentImage, nil, nil
}

func (d *Driver) checkRights(ctx context.Context, needed []right) error {
	var lacking []string
	manifests := "rbac.yaml"
	for _, r := range needed {
		allowed, err := d.isAllowed(ctx, r)
		if err != nil {
			return d.failure("review the supervisor's rights", proto.CodeInternal, err)
		}
		if allowed {
			continue
		}
		if lacking = append(lacking, r.String()); r == forwarding {
			manifests = "rbac.yaml and outside.yaml"
		}
	}
	if len(lacking) > 0 {
		return proto.CodeForbidden.Errorf("the supervisor may not %s in the namespace %s", strings.Join(lacking, ", "), d.options.KubeNamespace).
			WithHint("apply %s from Bulkhead's Kubernetes manifests", manifests)
	}
	return nil
}

// isAllowed encodes the review as JSON itself, so that the program need not link a third API group.
func (d *Driver) isAllowed(ctx context.Context, r right) (bool, error) {
	var review struct {
		Spec struct {
			Attributes right `json:"resourceAttributes"`
		} `json:"spec"`
		Status struct {
			Allowed bool `json:"allowed"`
		} `json:"status"`
	}
	r.Namespace = d.options.KubeNamespace
	review.Spec.Attributes = r
	body, _ := json.Marshal(review) // Plain data always encodes.
	reply, err := d.core.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews").Timeout(callTimeout).
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).Body(body).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(reply, &review)
	}
	return review.Status.Allowed, err
}
