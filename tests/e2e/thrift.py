"""Makes the sandboxes that the tests start for themselves cheaper, since three of them share 2 cores.

Those that a command starts stay as a user gets them.
"""

from kueuebench.sandbox import components

# The operator reads none of these. They are three quarters of the apiserver's page, which each step scrapes thrice.
UNREAD_METRICS = [
    "apiserver_admission_controller_admission_duration_seconds",
    "apiserver_request_body_size_bytes",
    "apiserver_request_sli_duration_seconds",
    "apiserver_response_sizes",
    "apiserver_watch_cache_read_wait_seconds",
    "apiserver_watch_events_sizes",
    "apiserver_watch_list_duration_seconds",
    "etcd_request_duration_seconds",
    "workqueue_queue_duration_seconds",
    "workqueue_work_duration_seconds",
]
FLAGS = {"apiserver": [f"--disabled-metrics={','.join(UNREAD_METRICS)}"], "etcd": ["--unsafe-no-fsync"]}
# Fewer collections, and no second thread that spins for work. Not for Kueue, whose memory and CPU are measured.
GO_RUNTIME = {"GOGC": "300", "GOMAXPROCS": "1"}
TUNED = ("apiserver", "etcd", "controller-manager")


def apply(monkeypatch):
    command_line, environment = components.command_line, components.environment

    def with_flags(name, folder, state):
        return command_line(name, folder, state) + FLAGS.get(name, [])

    def with_tuned_runtime(name, folder):
        return environment(name, folder) | (GO_RUNTIME if name in TUNED else {})

    monkeypatch.setattr(components, "command_line", with_flags)
    monkeypatch.setattr(components, "environment", with_tuned_runtime)
