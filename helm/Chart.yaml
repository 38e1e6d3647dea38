apiVersion: v2
name: xfer
description: Durable handoffs between coding agents, through sender-svc and receiver-svc
type: application
version: 0.2.0
appVersion: "0.2.0"
keywords: [agents, handoff, grpc]
