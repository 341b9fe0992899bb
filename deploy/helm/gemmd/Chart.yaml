apiVersion: v2
name: gemmd
description: A gemmd on every GPU node, and a job that tunes a set across them
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.26.0-0"
