apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata: {name: work}
spec:
  clusterName: weu
  replicas: 2
  selector: {matchLabels: null}
  strategy:
    rollingUpdate: {maxSurge: 2}
  template:
    spec:
      clusterName: weu
      version: v1.33.2
      nodeDrainTimeout: 5m
      bootstrap:
        configRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfigTemplate, name: work}
      infrastructureRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: AWSMachineTemplate, name: work}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata: {name: work}
spec:
  template:
    spec: {instanceType: m5.large}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata: {name: control-plane}
spec:
  template:
    spec: {instanceType: t3.large}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata: {name: work}
spec:
  template:
    spec:
      preKubeadmCommands: [swapoff -a]
