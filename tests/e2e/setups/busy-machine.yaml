# The tests run several sandboxes at once, and each would rightly call the others a busy machine.
apiVersion: kueuebench.io/v1alpha1
kind: Sandbox
spec: {recordCpu: false}
