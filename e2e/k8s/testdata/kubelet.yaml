apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $KUBELET_ADDRESS
authentication:
  x509: {clientCAFile: $DIR/tls.crt}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
podPidsLimit: $PIDS
volumePluginDir: $DIR/plugins

# The node shares a machine, and must ask little of it.
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 50Mi}

# The log of a container that prints much is soon only a window.
containerLogMaxSize: 64Ki
containerLogMaxFiles: 2
containerLogMonitorInterval: 3s
