apiVersion: v2
name: trtmon
description: Runs a TensorRT or CUDA worker with trtmon as its sidecar
type: application
version: 0.1.0
appVersion: "0.1.0"
# Native sidecars are on by default from 1.29.
kubeVersion: ">=1.29.0-0"
