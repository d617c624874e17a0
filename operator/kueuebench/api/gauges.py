"""The operator's own series in a run's metrics table. Their source is `recorder`."""

LAG = "recorder_lag_seconds"
WATCH_DELAY = "watch_delay_seconds"
REACTION = "reaction_seconds"
OTHERS_HOLDING = "other_workloads_holding"
OTHERS_WAITING = "other_workloads_waiting"
SEVERAL_APISERVERS = "several_apiservers"
