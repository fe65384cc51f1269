package docker

import (
	"crypto/rand"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Labels that only this driver sets.
const (
	// labelEnv lists, as JSON, the variables that come from the spec and not from the image.
	labelEnv = "bulkhead.env-names"
	// These three hold what the agent replaced: the first two as JSON, the third as shell text.
	labelEntrypoint  = "bulkhead.image-entrypoint"
	labelCmd         = "bulkhead.image-cmd"
	labelHealthcheck = "bulkhead.image-healthcheck"
	// labelDigest holds the image's name and digest in a registry, if it came from one.
	labelDigest = "bulkhead.image-digest"
	// labelKernel is "gvisor" on a container that has that kernel in place of the host's, and else empty.
	labelKernel = "bulkhead.kernel"
	// labelUpdated names, on an update's volume, the container that was updated.
	labelUpdated = "bulkhead.updated-container"
)

// names makes the names and labels of one namespace's containers and volumes.
type names struct{ namespace string }

func (n names) container(sandbox string) string { return "bulkhead." + n.namespace + "." + sandbox }

func (n names) volume(sandbox, generation string) string {
	return strings.TrimSuffix(n.container(sandbox)+".workspace-"+generation, "-")
}

// updatePrefix, followed by a serial number, names the volume that records an update.
func (n names) updatePrefix(sandbox string) string { return n.container(sandbox) + ".update-" }

// logsPrefix begins the name of a volume for one container's logs, on an engine where that needs a name.
func (n names) logsPrefix(sandbox string) string { return n.container(sandbox) + ".logs-" }

func (n names) newLogVolume(sandbox string) string {
	return n.logsPrefix(sandbox) + strings.ToLower(rand.Text()[:8])
}

func (n names) imageReader(sandbox string) string {
	return "bulkhead-image." + n.namespace + "." + sandbox
}

func (n names) labels(sandbox string) map[string]string {
	return map[string]string{driver.LabelNamespace: n.namespace, driver.LabelSandbox: sandbox}
}

// filter selects by label one sandbox, or all if the name is empty.
func (n names) filter(sandbox string) client.Filters {
	filter := client.Filters{}.Add("label", driver.LabelNamespace+"="+n.namespace)
	if sandbox != "" {
		filter.Add("label", driver.LabelSandbox+"="+sandbox)
	}
	return filter
}

// selects is filter for what came back. Some engines return all that has any one of a filter's labels.
func (n names) selects(sandbox string, labels map[string]string) bool {
	return labels[driver.LabelNamespace] == n.namespace && (sandbox == "" || labels[driver.LabelSandbox] == sandbox)
}

// identify says whose a container is, and when it was parked if it is a backup. Labels alone
// do not make it ours: `docker commit` copies them into images that anyone may run.
func (n names) identify(name string, labels map[string]string) (sandbox string, parkedAt time.Time, ours bool) {
	sandbox = labels[driver.LabelSandbox]
	if sandbox == "" || labels[driver.LabelNamespace] != n.namespace {
		return "", time.Time{}, false
	}
	name, primary := strings.TrimPrefix(name, "/"), n.container(sandbox)
	if name == primary {
		return sandbox, time.Time{}, true
	}
	seconds, err := strconv.ParseInt(name[strings.LastIndex(name, "-")+1:], 10, 64)
	if at := time.Unix(seconds, 0); err == nil && name == driver.BackupName(primary, at) {
		return sandbox, at, true
	}
	return "", time.Time{}, false
}
