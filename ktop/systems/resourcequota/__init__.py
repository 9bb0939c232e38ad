"""ResourceQuota and LimitRange: what the API server refuses as pods are created."""
