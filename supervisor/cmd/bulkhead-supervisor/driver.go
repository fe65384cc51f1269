package main

import (
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/docker"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/kube"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/config"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/daemon"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/doctor"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/service"
)

type engine interface {
	daemon.Driver
	doctor.TrialEngine
}

func openDriver(c *config.Config) (engine, error) {
	if k := c.Kubernetes; c.Driver == config.Kubernetes {
		return kube.New(kube.Options{
			Namespace: c.Sandbox.Namespace, Kubeconfig: k.Kubeconfig, KubeNamespace: k.Namespace,
			AgentImage: k.AgentImage, StorageClass: k.StorageClass, ClaimSize: k.ClaimSize, PodPIDsLimit: k.PodPIDsLimit,
		})
	}
	if err := service.MakeDir(c.RunDir); err != nil {
		return nil, proto.CodePermissionDenied.Errorf("cannot make the run directory: %w", err).
			WithHint("pass --run-dir with a directory that this user may write")
	}
	return docker.New(docker.Options{
		Namespace: c.Sandbox.Namespace, AgentBinary: c.AgentBinary, StateDir: c.StateDir, RunDir: c.RunDir, NoSELinuxLabels: !c.Docker.SELinuxLabels,
	})
}
