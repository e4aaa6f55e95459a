"""What the config file says about each setting."""

HEADING = """\
# dcenode settings. Check them with `dcenode doctor --config FILE`; a change needs a restart.
# A line such as #port = 11112 shows a default: remove the # to change it. Paths are relative to
# this file. Variables such as DCENODE_PORT and DCENODE_JOBS__TRIES override it."""

NOTES = {
    "data": "The folder for received objects, results and the queue. It holds patient data.",
    "database": "PostgreSQL, for a node on several hosts. Without it, SQLite in the data folder.",
    "roles": "The stages that this process takes.",
    "model": "A file from `dcenode train`. Without one, reports have no probability.",
    "host": "The address to listen on; 0.0.0.0 means all. Any but loopback needs peers.",
    "port": "The DICOM port.",
    "ae_title": "The node's own AE title.",
    "settle_s": "How long a study's images must be quiet, unless their headers declare the "
    "number of phases.",
    "peers": 'Who may send, as "AE@ADDRESS" or "AE@NETWORK", such as "PACS@10.1.2.3". With none, '
    "any program on this machine may.",
    "destinations": 'Where results go, as "AE@HOST:PORT" or a DICOMweb URL. With none, they are '
    "only kept. Each gets the report and the key images, unless it is written like this:\n"
    '{ address = "PACS@10.1.2.3:104", objects = ["report", "kinetic-map", "pdf"] }\n'
    '{ address = "https://archive.example/dicom-web", bearer_token = "..." }',
    "plain_sr": "Write Comprehensive SR, for archives that refuse Comprehensive 3D SR.",
    "limits": "What the node refuses.",
    "limits.associations": "Incoming associations at once.",
    "limits.object_mb": "The largest object.",
    "limits.inflated_mb": "The largest deflated object, once inflated.",
    "limits.decoded_mb": "The most pixel data that one object may decode to.",
    "limits.nesting": "How deep sequences may lie within sequences.",
    "limits.reserve_mb": "With less free disk than this, objects are refused as out of resources.",
    "timeouts": "How long the node waits.",
    "timeouts.connect_s": "To connect to a peer.",
    "timeouts.acse_s": "For an association request, or the answer to one.",
    "timeouts.dimse_s": "For a peer's answer to a request.",
    "timeouts.network_s": "Of silence on an association.",
    "timeouts.process_s": "Before a silent `serve` process counts as dead.",
    "jobs": "Each study has one job.",
    "jobs.deadline_days": "How long an incomplete study waits after its last image or ROI.",
    "jobs.timeout_s": "For one try at a job; then the worker is replaced.",
    "jobs.tries": "Errors, crashes and time-outs before a job fails.",
    "jobs.drain_s": "How long a running job may delay a stop.",
    "outbox": "Deliveries are tried until they succeed.",
    "outbox.first_retry_s": "The pause after a failed delivery. It doubles each time.",
    "outbox.longest_retry_s": "The cap on that pause.",
    "selection": "Which series and ROIs are used. The lists hold regular expressions, searched in "
    "any letter case; `dcenode inspect --config FILE` shows their effect.",
    "selection.lesion_rois": "Names of ROIs that are lesions.",
    "selection.ignore_rois": "Names of ROIs that are never assessed.",
    "selection.prefer_series": "Descriptions of the series to use, when several would fit.",
    "selection.ignore_series": "Descriptions of series that are never used.",
    "selection.breast_signs": "Protocol, coil or description texts that mean a breast study.",
    "selection.max_lesion_cm3": "A larger ROI is not taken for a lesion.",
    "tls": "DICOM TLS, with a certificate on both ends. To switch it on, remove the # from the "
    "heading and the three files.",
    "tls.certificate": "The node's certificate, in PEM format.",
    "tls.key": "Its private key, with no pass phrase.",
    "tls.trusted": "The authorities, or the peers' own certificates. Nothing else is trusted.",
    "tls.incoming": "Whether senders must use TLS.",
    "tls.plain": 'Peers that are called without TLS, as "AE@HOST:PORT".',
    "pull": "Fetch the images of an ROI that arrives alone. To switch it on, remove the # from "
    "the heading and the address.",
    "pull.address": "The archive to query.",
    "pull.method": '"move" needs the archive to know this node by its AE title; "get" does not.',
    "pull.after_s": "How long missing images may take to come unasked.",
    "pull.timeout_s": "For one C-MOVE or C-GET, which fetches at most one series.",
    "pull.first_retry_s": "The pause after a failed try. It doubles each time.",
    "pull.longest_retry_s": "The cap on that pause.",
    "retention": "When the images of finished studies are deleted. ROIs and reports stay.",
    "retention.days": "Days after a job has finished. Without it, nothing is ever deleted.",
    "retention.commitment": "An archive that must confirm by storage commitment before a purge.",
    "retention.first_retry_s": "The pause before that archive is asked again. It doubles.",
    "retention.longest_retry_s": "The cap on that pause.",
    "monitoring": "Prometheus metrics at /metrics, and /health, over HTTP with no login.",
    "monitoring.host": "The address to listen on.",
    "monitoring.port": "Without a port, nothing is served.",
}

# For the settings that have no default.
EXAMPLES = {
    "database": "postgresql://dcenode@db.example/dcenode",
    "model": "breast.dcenode",
    "tls.certificate": "node.crt",
    "tls.key": "node.key",
    "tls.trusted": "authority.crt",
    "pull.address": "PACS@10.1.2.3:104",
    "retention.days": 30,
    "retention.commitment": "PACS@10.1.2.3:104",
    "monitoring.port": 9464,
}
