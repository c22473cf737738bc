apiVersion: v2
name: ringcache
description: An operator for sharded, replicated caches that Redis clients can use
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
