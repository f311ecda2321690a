apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
clusterDNS: [10.244.0.1]
clusterDomain: cluster.local
resolvConf: ""
volumePluginDir: /var/lib/volume-plugins
protectKernelDefaults: true
oomScoreAdj: 0
maxOpenFiles: 16384
failSwapOn: false
evictionHard: { nodefs.available: 1Gi }
imageGCHighThresholdPercent: 100
