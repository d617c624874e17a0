"""Which APIs are served."""

from kueuebench.api import names
from tests.simulation.messages import Reply

KUEUE_API = f"{names.KUEUE_GROUP}/v1beta2"
NOT_SERVED = Reply(404, "404 page not found")
_STANDARD = {
    "v1": "configmaps events limitranges namespaces nodes pods resourcequotas serviceaccounts",
    "authorization.k8s.io/v1": "selfsubjectaccessreviews subjectaccessreviews",
    "batch/v1": "jobs",
    "coordination.k8s.io/v1": "leases",
    "scheduling.k8s.io/v1": "priorityclasses",
    KUEUE_API: "admissionchecks clusterqueues cohorts localqueues resourceflavors topologies "
    "workloadpriorityclasses workloads",
    names.API_VERSION: f"{names.RUNS} {names.SCHEDULES}",
}


class Discovery:
    """Objects are stored by their plural alone, and are not converted between versions."""

    def __init__(self):
        self.served = {api_version: plurals.split() for api_version, plurals in _STANDARD.items()}
        """Plurals by API version. A test adds or removes entries."""

    def serves(self, request):
        return request.plural in self.served.get(request.api_version, ())

    def _groups(self):
        groups = {}
        for api_version in self.served:
            name, _, version = api_version.rpartition("/")
            if name:
                group = groups.setdefault(name, {"name": name, "versions": []})
                group["versions"].append({"groupVersion": api_version, "version": version})
        return groups

    def answer(self, path):
        pages = {
            "/readyz": "ok",
            "/version": {"major": "1", "minor": "34", "gitVersion": "v1.34.0"},
            "/apis": {"groups": list(self._groups().values())},
        }
        for name, group in self._groups().items():
            pages[f"/apis/{name}"] = group
        for api_version, plurals in self.served.items():
            root = "/api" if api_version == "v1" else "/apis"
            resources = [{"name": plural} for plural in plurals]
            pages[f"{root}/{api_version}"] = {"groupVersion": api_version, "resources": resources}
        return Reply(200, pages[path]) if path in pages else NOT_SERVED
