import prometheus_client as prometheus


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.requests = prometheus.Counter(
            "offramp_requests", "Inference requests", ["model", "status"], registry=registry
        )
        self.seconds = prometheus.Histogram(
            "offramp_request_seconds", "Time to a good answer", ["model"], registry=registry
        )
        self.queued = prometheus.Gauge(
            "offramp_queued_requests", "Requests running or waiting", ["model"], registry=registry
        )
        self.batch_requests = prometheus.Histogram(
            "offramp_batch_requests",
            "Requests in each batch",
            ["model"],
            registry=registry,
            buckets=[2**i for i in range(9)],
        )
