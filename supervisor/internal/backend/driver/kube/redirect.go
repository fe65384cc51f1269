package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

const (
	redirectContainer    = "redirect"
	ephemeralSubresource = "ephemeralcontainers"
)

// Isolation implements [driver.Redirector]. A pod that nothing restricts can reach the API server.
func (d *Driver) Isolation() (proto.Isolation, string) {
	server, err := url.Parse(d.config.Host)
	if err != nil || server.Hostname() == "localhost" || net.ParseIP(server.Hostname()).IsLoopback() {
		return proto.IsolationPolicy, "" // The agent then tries the address that the kubelet gives it.
	}
	return proto.IsolationPolicy, net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443"))
}

// Redirect implements [driver.Redirector], with an ephemeral container of the agent's own image.
// Pod Security refuses its capability at every level but privileged.
func (d *Driver) Redirect(ctx context.Context, ref driver.Ref) error {
	if err := d.checkRights(ctx, []right{redirecting}); err != nil {
		return err
	}
	security := asRoot()
	security.Capabilities = &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"NET_ADMIN"}}
	var patch struct {
		Spec struct {
			Containers []corev1.EphemeralContainer `json:"ephemeralContainers"`
		} `json:"spec"`
	}
	patch.Spec.Containers = []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon{
		Name: redirectContainer, Image: d.options.AgentImage, Args: []string{driver.RedirectVerb},
		SecurityContext: security, TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}}}
	body, _ := json.Marshal(patch) // Plain data always encodes.
	err := d.inNamespace(d.core.Patch(types.StrategicMergePatchType), pods).Name(ref.ID).SubResource(ephemeralSubresource).Body(body).Timeout(callTimeout).Do(ctx).Error()
	if err != nil {
		return d.failure("add a helper container to the pod", proto.CodeUnsupported, err)
	}
	var failure error
	err = d.waitUntil(ctx, ref.Sandbox, "its helper container to end", func(o *objects) bool {
		pod := o.pods[ref.ID]
		if pod == nil || hasEnded(pod) {
			return true
		}
		for _, status := range pod.Status.EphemeralContainerStatuses {
			if ended := status.State.Terminated; status.Name == redirectContainer && ended != nil {
				if ended.ExitCode != 0 {
					failure = errors.New(cmp.Or(strings.TrimSpace(ended.Message), ended.Reason))
				}
				return true
			}
		}
		return false
	})
	return cmp.Or(err, failure)
}
