"""Each scenario is a function of a Rig that adds rows to its report."""

from . import capture, features, gateway, headline, limits, logins, wide

SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        headline.drain,
        headline.streaming,
        headline.oltp,
        headline.delay,
        capture.capture,
        gateway.gateway,
        gateway.gateway_oltp,
        gateway.gateway_size,
        features.codecs,
        features.tls,
        logins.kerberos,
        features.serializers,
        features.governed,
        features.tuning,
        wide.values,
        wide.transactions,
        wide.connections,
        wide.reconnecting,
        wide.rates,
        wide.statements,
        wide.partitions,
        wide.distance,
        wide.replication,
        limits.stored,
        limits.scheduled,
        limits.huge,
        limits.idle,
    )
}

# These repeat their own measurements, or take too long to repeat.
RUN_ONCE = {
    "drain",
    "streaming",
    "oltp",
    "delay",
    "capture",
    "gateway_oltp",
    "gateway_size",
    "kerberos",
    "reconnecting",
    "rates",
    "partitions",
    "replication",
    "stored",
    "scheduled",
    "huge",
    "idle",
}
