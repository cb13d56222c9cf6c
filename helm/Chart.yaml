apiVersion: v2
name: tailwater
description: Keeps SQL tables in step with MongoDB, exactly once
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
