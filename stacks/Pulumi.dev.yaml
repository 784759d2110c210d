config:
  kubernetes:context: nodeplan-sandbox
  nodeplan:workloadContexts: {dev/dev-weu: nodeplan-sandbox}
  nodeplan:workloadPolicy: warn
  fleet:kubernetesVersion: v1.33.2
  fleet:systemNodes: 2
  fleet:batchVmSize: Standard_D4s_v5
  fleet:batchMin: 2
  fleet:batchMax: 5
  fleet:licensedHosts: 1
  fleet:webCpus: 4
  fleet:webSize: 2
