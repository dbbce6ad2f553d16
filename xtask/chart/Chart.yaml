apiVersion: v2
name: @NAME@
description: @DESCRIPTION@
type: application
version: @VERSION@
appVersion: "@VERSION@"
kubeVersion: ">=1.30.0-0"
