config:
  kubernetes:context: nodeplan-sandbox
  fleet:kubernetesVersion: v1.33.2
  fleet:systemNodes: 2
  fleet:batchVmSize: Standard_D8s_v5
  fleet:batchMin: 2
  fleet:batchMax: 10
  fleet:licensedHosts: 1
  fleet:webCpus: 4
  fleet:webSize: 3
