# Two equal queues. Kueue tries a StrictFIFO head all the time, and a BestEffortFIFO queue's parked Workloads only a second
# after quota is freed. By then the StrictFIFO queue has taken it.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare]}
clientConnection: {qps: 1000, burst: 1000}
