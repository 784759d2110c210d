"""Values that every layer shares: manifests, addresses, capacity, diagnostics and the plan."""
