"""What the families that declare Cluster API's deployments or templates share."""
