"""What this process has seen that the database does not keep. No label holds a peer's text."""

from prometheus_client import Counter, Gauge

OBJECTS = Counter("dcenode_objects", "C-STORE requests answered, by status.", ["status"])
RECEIVED_BYTES = Counter("dcenode_received_bytes", "Bytes of the objects stored.")
REJECTIONS = Counter("dcenode_rejections", "Connections turned away, by cause.", ["cause"])
ASSOCIATIONS = Gauge("dcenode_associations", "Incoming associations that are open.")
