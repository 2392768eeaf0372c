"""The ZeroMQ protocol: publisher, request server and client. docs/protocol.md is the reference."""
