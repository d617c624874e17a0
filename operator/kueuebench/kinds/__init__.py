"""One module for each workload kind, with an instance of api.workload_kind.WorkloadKind named KIND.

The API's models are built from these modules, so they import the rest of kueuebench only for typing.
"""
