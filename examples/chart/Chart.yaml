apiVersion: v2
name: shop
description: An application whose pods have ringcache's sidecar
version: 0.1.0
dependencies:
  - name: ringcache-sidecar
    version: 0.1.0
    repository: file://../../charts/ringcache-sidecar
