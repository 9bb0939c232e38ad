"""What GPUs really do, from Prometheus or from the exporters themselves."""
