apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
clientConnection: {qps: 300, burst: 500}
integrations: {frameworks: [batch/job]}
