config:
  kubernetes:context: nodeplan-sandbox
  nodeplan:maxCapacityLoss: 25
  nodeplan:maxPoolsAtOnce: 1
  fleet:kubernetesVersion: v1.33.2
  fleet:systemNodes: 3
  fleet:batchVmSize: Standard_D16s_v5
  fleet:batchMin: 4
  fleet:batchMax: 40
  fleet:licensedHosts: 2
  fleet:webCpus: 8
  fleet:webSize: 6
