"""What the controller learns of the control plane while a step runs: metrics, other Workloads and profiles."""
