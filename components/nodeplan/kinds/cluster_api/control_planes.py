"""The name under which the Azure family imports `predict_versions`."""

from nodeplan.kinds.cluster_api.objects import predict_versions

versions_met = predict_versions
