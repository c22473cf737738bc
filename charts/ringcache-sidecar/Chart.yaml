apiVersion: v2
name: ringcache-sidecar
description: Templates that add ringcache's sidecar to an application's pods
type: library
version: 0.1.0
kubeVersion: ">=1.33.0-0"
