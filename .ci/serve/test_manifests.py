"""The manifests of deploy/, in a dry run on a real API server.

KServe's resource definitions are in no package registry. Set KSERVE_SOURCE to a clone of github.com/kserve/kserve to
try its manifest on the API server too. Its fields are always checked against the types of KServe's Python package.
"""

import os
import re
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import kserve.models
import kubernetes.client
import yaml  # type: ignore[import-untyped]
from programs import KEY, ROOT, TEXT_MODELS, free_port, output_of, running, serving

DEPLOY = ROOT / "deploy"


def documents(name: str) -> list[dict]:
    return list(yaml.safe_load_all((DEPLOY / name).read_text()))


def unknown_fields(value: object, type_name: str, path: str = "") -> list[str]:
    if isinstance(value, list):
        return [field for item in value for field in unknown_fields(item, type_name[len("list[") : -1], path)]
    if not isinstance(value, dict) or type_name.lower().startswith("dict"):
        return []
    model = getattr(kserve.models, type_name, None) or getattr(kubernetes.client, type_name)
    types = {field: model.openapi_types[attribute] for attribute, field in model.attribute_map.items()}
    unknown = [path + field for field in value if field not in types]
    for field in value.keys() & types.keys():
        unknown += unknown_fields(value[field], types[field], f"{path}{field}.")
    return unknown


class Manifests(unittest.TestCase):
    def start_api_server(self) -> list[str]:
        """Returns the start of a kubectl command for it."""
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        etcd = [f"--data-dir={folder}/etcd", f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
        etcd += [f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"]
        self.enterContext(running("etcd", *etcd, f"--initial-cluster=default={peers}"))

        port = free_port()
        output_of("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
        (folder / "tokens.csv").write_text(f"{KEY},tester,1,system:masters\n")
        (folder / "kubeconfig").touch()
        flags = [f"--etcd-servers={store}", f"--cert-dir={folder}", f"--token-auth-file={folder}/tokens.csv"]
        flags += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"]
        flags += ["--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"]
        flags += [f"--service-account-{kind}-file={folder}/accounts.key" for kind in ("key", "signing-key")]
        server = self.enterContext(running("kube-apiserver", *flags, "--service-account-issuer=test"))

        kubectl = ["kubectl", f"--kubeconfig={folder}/kubeconfig", f"--cache-dir={folder}/cache"]
        kubectl += [f"--server=https://127.0.0.1:{port}", f"--token={KEY}", "--insecure-skip-tls-verify"]
        probe = [*kubectl, "get", "namespace", "default"]
        server.wait_until(lambda: subprocess.run(probe, capture_output=True).returncode == 0)
        return kubectl

    def test_dry_run(self) -> None:
        kubectl = self.start_api_server()
        output_of(*kubectl, "label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
        deadline = time.monotonic() + 120
        manifests = {"kubernetes.yaml": "readinessProbe"}
        if source := os.environ.get("KSERVE_SOURCE"):
            for kind in ("servingruntimes", "inferenceservices"):
                output_of(*kubectl, "create", "-f", f"{source}/config/crd/full/serving.kserve.io_{kind}.yaml")
            listing = [*kubectl, "get", "servingruntimes,inferenceservices"]
            while subprocess.run(listing, capture_output=True).returncode:
                self.assertLess(time.monotonic(), deadline)
            manifests["kserve.yaml"] = "storageUri"
        apply = [*kubectl, "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f"]
        for name, field in manifests.items():
            print("\n" + output_of(*apply, DEPLOY / name))
            misspelt = (DEPLOY / name).read_text().replace(f"{field}:", f"{field}s:")
            refusal = subprocess.run([*apply, "-"], input=misspelt, text=True, capture_output=True).stderr
            self.assertIn("unknown field", refusal)

    def test_kserve_knows_each_field(self) -> None:
        runtime, service = documents("kserve.yaml")
        self.assertEqual(unknown_fields(runtime, "V1alpha1ServingRuntime"), [])
        self.assertEqual(unknown_fields(service, "V1beta1InferenceService"), [])
        service["spec"]["predictor"]["model"]["storageURL"] = ""
        self.assertEqual(unknown_fields(service, "V1beta1InferenceService"), ["spec.predictor.model.storageURL"])

    def test_weft_takes_the_arguments(self) -> None:
        pods = [documents("kubernetes.yaml")[0]["spec"]["template"]["spec"], documents("kserve.yaml")[0]["spec"]]
        for pod in pods:
            command, model, *flags = pod["containers"][0]["args"]
            self.assertEqual(command, "serve")
            with serving(re.sub("=.*", f"={TEXT_MODELS}/bert", model), *flags, WEFT_API_KEY=KEY) as server:
                self.assertTrue(server.address.startswith("127.0.0.1:"))
