"""From arguments to manifests, and the checks that need no cluster."""
