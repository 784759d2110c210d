name: workers
description: A cluster's workers, in a cloud and on bare metal, for nodeplan's sandbox
runtime: python
