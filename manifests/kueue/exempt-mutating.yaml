# A patch for Kueue's webhooks, so that the operator can be replaced and upgraded while Kueue is down.
# docs/install.md has the command. If you install in another namespace, name it here.
webhooks:
- name: mpod.kb.io
  matchConditions:
  - {name: not-kueuebench, expression: "request.namespace != 'kueuebench-system'"}
- name: mdeployment.kb.io
  matchConditions:
  - {name: not-kueuebench, expression: "request.namespace != 'kueuebench-system'"}
