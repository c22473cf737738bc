"""What the tests use to drive Kubernetes, its machines and a cache."""
