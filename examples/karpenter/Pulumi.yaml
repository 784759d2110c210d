name: karpenter
description: Two Karpenter pools that share a class, for nodeplan's sandbox
runtime: python
