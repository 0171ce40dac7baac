"""A Ray cluster of two nodes on loopback, with one CPU each. The second claims a GPU too."""

import json
import os
import signal
import time
from pathlib import Path

from suites.core import storage
from suites.execute import cluster

if __name__ == "__main__":
    os.environ.update(cluster.LOOPBACK, RAY_USAGE_STATS_ENABLED="0")
    from ray.cluster_utils import Cluster

    nodes = Cluster()
    with cluster.without_api_server():
        nodes.add_node(include_dashboard=False, dashboard_agent_listen_port=0)
    second = nodes.add_node(num_gpus=1, dashboard_agent_listen_port=0)
    (raylet,) = second.all_processes["raylet"]
    description = {"address": nodes.address, "second": raylet.process.pid}
    storage.write(Path("cluster.json"), json.dumps(description))
    while all(node["Alive"] for node in nodes.global_state.node_table()):
        time.sleep(0.2)
    Path("lost").touch()
    signal.pause()
