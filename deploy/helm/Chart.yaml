apiVersion: v2
name: streamjobs
description: The workers of one streamjobs job
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
