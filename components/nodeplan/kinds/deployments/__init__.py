"""What the classes and deployments of Gardener and of Cluster API v1alpha1 have in common."""
