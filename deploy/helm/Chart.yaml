apiVersion: v2
name: streamjobs
description: The workers of one streamjobs job
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.27.0-0"
