package kube

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

func TestShippedRolesGrantExactlyTheRights(t *testing.T) {
	for files, inCluster := range map[string]bool{"rbac.yaml": true, "rbac.yaml outside.yaml": false} {
		var granted, needed []string
		for file := range strings.FieldsSeq(files) {
			granted = append(granted, grants(t, "../../../../packaging/kubernetes/"+file)...)
		}
		for _, r := range slices.Concat(rights(inCluster), updateRights, []right{redirecting}) {
			needed = append(needed, r.Group+" "+r.String())
		}
		slices.Sort(granted)
		slices.Sort(needed)
		if diff := cmp.Diff(needed, granted); diff != "" {
			t.Errorf("%s:\n%s", files, diff)
		}
	}
}

func grants(t *testing.T, file string) (granted []string) {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		var role struct {
			Rules []struct{ APIGroups, Resources, Verbs []string }
		}
		if err := yaml.Unmarshal([]byte(document), &role); err != nil {
			t.Fatal(err)
		}
		for _, rule := range role.Rules {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					granted = append(granted, strings.Join(rule.APIGroups, ",")+" "+verb+" "+resource)
				}
			}
		}
	}
	return granted
}

func TestNamesAreValidAndApart(t *testing.T) {
	seen := map[string]bool{}
	for _, namespace := range []string{"one", "two"} {
		for _, sandbox := range []string{"a-b", "a_b", "A.b", strings.Repeat("x", 62) + "1", strings.Repeat("x", 62) + "2"} {
			stem := Options{Namespace: namespace}.namePrefix(sandbox)
			if problems := validation.IsDNS1123Label(stem + randomSuffix() + randomSuffix()); len(problems) > 0 || seen[stem] {
				t.Errorf("%s of %s gives %s: taken %v, %v", sandbox, namespace, stem, seen[stem], problems)
			}
			seen[stem] = true
		}
	}
}

func TestPolicySelectsOnlyItsOwnPods(t *testing.T) {
	var o Options
	s := driver.Settings{Spec: proto.Spec{Name: "box"}}
	mine, other := o.secret(s), o.secret(s)
	policy := o.policy(mine).Spec
	selects := func(pod *corev1.Pod) bool {
		return pod.Labels[labelContainer] == policy.PodSelector.MatchLabels[labelContainer]
	}
	if !selects(o.pod(mine, s)) || !selects(o.helperPod(mine, s, reading)) || selects(o.pod(other, s)) {
		t.Errorf("the selector is %v", policy.PodSelector)
	}
	if len(policy.Egress) > 0 || len(policy.PolicyTypes) != 2 || len(policy.Ingress) != 1 {
		t.Errorf("the policy lets more through than the supervisor: %+v", policy)
	}
}

func TestDescribe(t *testing.T) {
	at := func(second int64) metav1.Time { return metav1.Unix(second, 0) }
	ended := func(code int32, reason string, changes ...func(*corev1.Pod)) *corev1.Pod {
		pod := &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{{
			Name:  sandboxContainer,
			State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, FinishedAt: at(100)}},
		}}}}
		for _, change := range changes {
			change(pod)
		}
		return pod
	}
	deleted := func(p *corev1.Pod) { p.DeletionTimestamp = new(at(100)) }
	untold := func(p *corev1.Pod) { p.Status.Phase = corev1.PodRunning }
	evicted := func(p *corev1.Pod) { p.Status.Reason = "Evicted" }
	started := map[string]string{annotationStarted: *stamp(time.Unix(1, 0))}
	stopped := map[string]string{annotationStarted: started[annotationStarted], annotationStopped: *stamp(time.Unix(2, 0))}

	for name, c := range map[string]struct {
		annotations map[string]string
		pod, last   *corev1.Pod
		want        string
	}{
		"new":                      {want: "created"},
		"unscheduled":              {started, &corev1.Pod{}, nil, "pending"},
		"being deleted":            {started, ended(0, "", deleted), nil, "stopping"},
		"stopped by us":            {stopped, nil, ended(0, "", deleted), "exited stopped"},
		"deleted":                  {started, nil, ended(0, "", deleted), "exited preempted"},
		"deleted unseen":           {started, nil, nil, "exited preempted"},
		"killed after an old OOM":  {started, nil, ended(137, "OOMKilled", deleted), "exited preempted"},
		"evicted after an old OOM": {started, ended(137, "OOMKilled", evicted), nil, "exited preempted"},
		"crash after an old OOM":   {started, ended(2, "OOMKilled"), nil, "exited"},
		"OOM":                      {started, ended(137, "OOMKilled"), nil, "exited oom"},
		"OOM, then cleared away":   {started, nil, ended(137, "OOMKilled"), "exited oom"},
		"ended, reason to come":    {started, ended(exitStopped, "", untold), nil, "stopping"},
		"node went down":           {started, ended(255, "Unknown"), nil, "exited restarted"},
		"failed with no status":    {started, &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed}}, nil, "exited"},
	} {
		seen := describe(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Annotations: c.annotations}}, c.pod, c.last)
		got := string(seen.State)
		if end := seen.End; end != nil {
			for fact, holds := range map[string]bool{" stopped": end.Stopped, " preempted": end.Preempted, " oom": end.OOM, " restarted": end.EngineRestarted} {
				if holds {
					got += fact
				}
			}
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// Objects in a cluster outlive the release that made them, so these names never change.
func TestObjectsOfTheFirstReleaseAreRecognised(t *testing.T) {
	d := &Driver{options: Options{Namespace: "default"}, view: newView()}
	meta := func(name string, annotations map[string]string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, Annotations: annotations, Labels: map[string]string{"bulkhead.namespace": "default", "bulkhead.sandbox": "My_Box"}}
	}
	const stem, settings = "my-box-7e42c74749", `{"id":"sb-1","run_id":"run-1","spec":{"image":"i","env":{"KEY":"value"}}}`
	data := map[string][]byte{"token": []byte("t"), "settings": []byte(settings), "env-0": []byte("value")}
	const first, second = "2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"
	d.view.apply(&corev1.Secret{Data: data, ObjectMeta: meta(stem+"-aaaaa", map[string]string{"bulkhead.stopped": second, "bulkhead.parked": second})}, true)
	primary := &corev1.Secret{Data: data, ObjectMeta: meta(stem+"-bbbbb", map[string]string{"bulkhead.started": first})}
	d.view.apply(primary, true)
	d.view.apply(&corev1.PersistentVolumeClaim{ObjectMeta: meta(stem+"-workspace", map[string]string{"bulkhead.settings": settings})}, true)

	seen := d.observation("My_Box")
	if seen.Primary == nil || len(seen.Backups) != 1 || seen.Volume == nil {
		t.Fatalf("got %+v", seen)
	}
	pod := d.options.pod(primary, seen.Primary.Settings).Spec.Containers[0]
	got := fmt.Sprint(seen.Primary.Token, " ", seen.Primary.StartedAt.Format(time.RFC3339), " ", seen.Volume.Settings.ID, " ", seen.Backups[0].End.Stopped,
		" ", pod.Env[1].ValueFrom.SecretKeyRef.Key, " ", pod.VolumeMounts[1].SubPath, " ", pod.VolumeMounts[2].SubPath, " ", agentPort)
	if want := "t " + first + " sb-1 true env-0 logs workspace 28471"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
