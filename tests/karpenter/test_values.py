"""The sidecar's values, rendered with Karpenter's own chart."""

import os
import subprocess

import yaml
from harness.processes import REPO


def test_karpenter_calls_the_sidecar_whose_ports_are_its_own():
    module = ["go", "-C", os.environ["KARPENTER_HOME"], "list", "-m", "-f", "{{.Dir}}"]
    source = subprocess.check_output([*module, "github.com/aws/karpenter-provider-aws"], text=True).strip()
    values = ["--set=settings.clusterName=prod", "--values", REPO / "infra/karpenter-values.yaml"]
    rendered = subprocess.check_output(["helm", "template", "karpenter", f"{source}/charts/karpenter", *values])
    (deployment,) = [found for found in yaml.safe_load_all(rendered) if found and found["kind"] == "Deployment"]
    pod = deployment["spec"]["template"]["spec"]
    (sidecar,), (controller,) = pod["initContainers"], pod["containers"]

    flags = dict(argument.split("=") for argument in sidecar["args"])
    assert sidecar["restartPolicy"] == "Always"
    assert {"name": "AWS_ENDPOINT_URL_EC2", "value": f"http://{flags['--listen']}"} in controller["env"]
    taken = {port["containerPort"] for port in controller["ports"]}
    assert taken.isdisjoint(int(flags[flag].rpartition(":")[2]) for flag in ["--listen", "--metrics-listen"])
    assert not pod.get("hostNetwork"), "the whole Node could borrow Karpenter's credentials"
