"""What a run keeps of its queues and of Kueue's Configuration, and how a change to any of it shows."""

import json

from kueuebench.analysis import differences
from kueuebench.api.schedule import ScheduleRef
from kueuebench.artifacts import history
from kueuebench.artifacts.reader import read_record
from kueuebench.report import comparison, content, trends
from tests.unit.setups.files import configuration, kueue
from tests.unit.setups.test_export import install

ONE = {"type": "control", "counts": [1]}


def change(cluster, plural, name, spec):
    cluster.store.patch(plural, cluster.store.get(plural, None, name), {"spec": spec})


async def test_it_keeps_its_own_specs_and_names_nobody_else(operator, cluster):
    selector = {"matchExpressions": [{"key": "tenant", "operator": "NotIn", "values": ["rival"]}]}
    install(cluster, clientConnection={"qps": 64}, managedJobsNamespaceSelector=selector, metrics={"bindAddress": ":1"})
    change(cluster, "clusterqueues", "bench-team", {"cohortName": "all", "namespaceSelector": selector})
    cluster.add_tenant("rival", cohortName="rivals", fairSharing={"weight": "3"})
    cluster.store.create("cohorts", kueue("Cohort", "rivals", parentName="all", fairSharing={"weight": "5"}))
    cluster.store.create("resourceflavors", kueue("ResourceFlavor", "rival-flavor"))
    run = await operator.run(ONE)
    specs = run.record["specs"]
    assert "rival" not in json.dumps(run.record)
    assert specs["clusterQueues"]["(peer 1)"] == {"fairSharing": {"weight": "3"}}
    assert specs["cohorts"] == {"(cohort 1)": {"fairSharing": {"weight": "5"}}}
    assert {"resourceGroups", "queueingStrategy", "cohortName"} <= specs["clusterQueues"]["bench-team"].keys()
    assert specs["configuration"] == {"clientConnection": {"qps": 64}, "metrics": {}, "featureGates": {"A": True}}
    assert run.status["environment"]["kueueClientQps"] == 64


async def test_compare_and_the_trends_list_every_difference_once(operator, cluster, tmp_path):
    install(cluster, waitForPodsReady={"timeout": "5m"})
    first = await operator.run(ONE, name="first")
    changed = {"fairSharing": {"weight": "2"}, "flavorFungibility": {"whenCanBorrow": "TryNextFlavor"}}
    change(cluster, "clusterqueues", "bench-team", changed | {"queueingStrategy": "StrictFIFO"})
    change(cluster, "resourceflavors", "default", {"tolerations": [{"key": "spot", "operator": "Exists"}]})
    config_map = cluster.store.get("configmaps", "kueue-system", "rel-config")
    text = json.dumps(configuration(waitForPodsReady={"timeout": "1m"}))
    cluster.store.patch("configmaps", config_map, {"data": {"controller_manager_config.yaml": text}})
    runs = [first, await operator.run(ONE, name="second"), await operator.run(ONE, name="third")]
    records = [read_record(run.folder) for run in runs]
    listed = [
        "configuration.waitForPodsReady.timeout went from 5m to 1m",
        "queues.clusterQueues.bench-team.strategy went from BestEffortFIFO to StrictFIFO",
        "specs.clusterQueues.bench-team.fairSharing.weight went from absent to 2",
        "specs.clusterQueues.bench-team.flavorFungibility.whenCanBorrow went from absent to TryNextFlavor",
        "specs.resourceFlavors.default.tolerations[0].key went from absent to spot",
        "specs.resourceFlavors.default.tolerations[0].operator went from absent to Exists",
    ]
    assert sorted(map(str, differences.between(*records[:2]))) == listed

    # Between an edit of the ConfigMap and Kueue's restart, runs have no Configuration.
    records[1].specs.configuration = None
    runs.append(await operator.run(ONE, name="fourth"))
    for run, record in zip(runs, [*records, read_record(runs[-1].folder)], strict=True):
        table = history.append(tmp_path, history.rows_of(ScheduleRef("s", "u"), run.object, record), ())
    assert [text is not None for text in table["setting"].to_pylist()] == [True, True, True, False]
    page = trends.write(tmp_path)[0].read_text()
    assert [page.count(line) for line in listed] == [1] * len(listed)


async def test_a_configuration_that_is_not_known_is_no_difference_and_it_says_why(operator, cluster):
    absent = await operator.run(ONE, name="absent")
    install(cluster, changed_at="2026-01-03T00:00:00Z", clientConnection={"qps": 64})
    stale = await operator.run(ONE, name="stale")
    cluster.apiserver.deny(resource="configmaps")
    forbidden = await operator.run(ONE, name="forbidden")
    operator.configure(limits={"kueueConfiguration": False})
    off = await operator.run(ONE, name="off")
    known = read_record(off.folder)
    known.specs.configuration = {"clientConnection": {"qps": 64}}
    whys = {absent: "has no ConfigMap", stale: "changed since Kueue", forbidden: "is forbidden", off: "limit"}
    for run, why in whys.items():
        assert run.status["verdict"] == "Passed" and "kueueClientQps" not in run.status["environment"]
        compared = comparison.of(read_record(run.folder), known)
        assert compared.changes == []
        assert any("Configuration is not compared" in note and why in note for note in compared.notes)


async def test_a_stand_in_is_told_of_only_where_it_answers(operator, cluster):
    check = kueue("AdmissionCheck", "capacity", controllerName="example.com/capacity")
    check["metadata"]["annotations"] = {"kueuebench.io/stand-in-delay": "30s"}
    cluster.store.create("admissionchecks", check)
    without = await operator.run(ONE, name="without")
    assert content.stand_in(read_record(without.folder).environment) == []
    change(
        cluster, "clusterqueues", "bench-team", {"admissionChecksStrategy": {"admissionChecks": [{"name": "capacity"}]}}
    )
    run = await operator.run(ONE, name="with")
    assert run.status["environment"]["admissionCheckStandInMilliseconds"] == 30_000
    assert "A stand-in answered the admission checks after 30s" in " ".join(content.caveats(read_record(run.folder)))
